"""The user's own job: its function and inputs, and the stand-in for a pool that runs it in one process."""

from __future__ import annotations

import functools
import itertools
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from forkcheck.driver.adapter import Adapter, Done, Function
from forkcheck.driver.journal import Journal, describe
from forkcheck.driver.loader import LoadError, find
from forkcheck.driver.tasks import Order

_MOST_INPUTS = 10_000_000
_NO_TASK = -1


def load_job(step: dict[str, Any], journal: Journal) -> None:
    """Records how many inputs there are, or else what is wrong, and then ends the owner."""
    sys.path.append(os.getcwd())
    name = step["job"]
    try:
        if not callable(find(name)):
            raise LoadError("it is not a function")
        name = step["inputs"]
        journal.event("gauge", values={"inputs": len(_inputs(name))})
    except BaseException as error:
        reason = str(error) if isinstance(error, LoadError) else describe(error)
        journal.event("remark", task=_NO_TASK, text=f"cannot load {name}: {reason}")
        raise SystemExit(1) from None


@functools.cache
def _inputs(name: str) -> Sequence[Any]:
    found = find(name)
    items = found() if callable(found) else found
    if isinstance(items, (str, bytes)) or not isinstance(items, Iterable):
        raise LoadError(f"it gives a {type(items).__name__}, not a list or another iterable of inputs")
    inputs = items if isinstance(items, (list, tuple, range)) else list(itertools.islice(items, _MOST_INPUTS))
    if not inputs:
        raise LoadError("it has no inputs")
    return inputs


def with_items(step: dict[str, Any], orders: Iterator[Order]) -> Iterator[Order]:
    """Gives each order its share of the sample."""
    inputs = _inputs(step["inputs"])
    total = len(inputs)
    size = min(step["sample"] or total, total)
    for first, order in zip(range(0, size, step["items"]), orders):
        places = range(first, min(first + step["items"], size))
        yield order._replace(extra=(step["job"], [inputs[place * total // size] for place in places]))


class Serial(Adapter):
    """With `rehearse`, each task's argument and result are pickled, as a pool would have to."""

    offers = frozenset({"callback"})

    def open(self, workers: int, rehearse: bool = False, **options: Any) -> None:
        self._carry: Function = _round_trip if rehearse else lambda value: value

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> None:
        assert done
        done(lambda: self._carry(function(self._carry(argument))))

    def shutdown(self, mode: str) -> None:
        pass


def _round_trip(value: object) -> object:
    try:
        return pickle.loads(pickle.dumps(value))
    except Exception as error:
        raise pickle.PicklingError(f"an input or a result cannot go to another process ({describe(error)})") from None
