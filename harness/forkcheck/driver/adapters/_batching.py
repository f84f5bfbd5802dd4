"""A base for pools that take work only as a whole map."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any

from forkcheck.driver.adapter import Adapter, Done, Function


class MapAdapter(Adapter):
    """Submitted tasks are held back, and run as one map when a result or the shutdown is asked for.

    A subclass gives `open`, `run_map` and `close`. Exceptions travel as values, so that one does not end its map.
    """

    offers = frozenset({"map"})

    def __init__(self) -> None:
        self._held: list[tuple[Future[object], Function, object]] = []

    def run_map(self, via: str, function: Function, items: list[Any], chunk: int | None) -> Iterable[Any]:
        raise NotImplementedError

    def close(self, mode: str) -> None:
        raise NotImplementedError

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        self._held.append((future := Future[object](), function, argument))
        return future

    def result(self, handle: Any, timeout: float | None = None) -> object:
        self._release()
        return handle.result()

    def map(self, via: str, function: Function, items: list[Any], chunk: int | None) -> Iterable[object]:
        # The map is read to its end first: the pool may not cope with one that is left half read.
        calls = [functools.partial(function, item) for item in items]
        for value, error in list(self.run_map(via, _attempt, calls, chunk)):
            if error:
                raise error
            yield value

    def shutdown(self, mode: str) -> None:
        self._release()
        self.close(mode)

    def _release(self) -> None:
        held, self._held = self._held, []
        if not held:
            return
        calls = [functools.partial(function, argument) for _, function, argument in held]
        try:
            outcomes = list(self.run_map("map", _attempt, calls, 1))
        except Exception as failure:
            outcomes = [(None, failure)] * len(held)
        outcomes += [(None, LookupError("the map gave no result for it"))] * (len(held) - len(outcomes))
        for (future, _, _), (value, error) in zip(held, outcomes):
            if error:
                future.set_exception(error)
            else:
                future.set_result(value)


def _attempt(call: Any) -> tuple[object, Exception | None]:
    try:
        return call(), None
    except Exception as error:
        return None, error
