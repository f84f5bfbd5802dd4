"""Tells the supervisor when a thread passes a place in the pool's code: any in a survey, else those of a plan's faults.

At a fault's place the thread waits at a gate, without the GIL. The two gates after that one hold the answer.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from forkcheck.driver.fresh_interpreters import load_driver_at_start
from forkcheck.driver.journal import Journal
from forkcheck.driver.own_files import is_own
from forkcheck.driver.place_hook import function_of, line_of, watch_places

INTERRUPTED, SPENT = 1, 2
"""Past the gate: that the thread is to have Ctrl-C, and that no fault is left for this place."""

_SETTINGS = "FORKCHECK_PLACES"
_MOST_PASSES = 24
"""Of one place by one process, in a survey."""
_MOST_FRAMES = 60
_IS_FUNCTION = 1
"""`inspect.CO_OPTIMIZED`. A spawned worker need not wait for that module."""


def watch(job: dict[str, Any]) -> None:
    """In the owner, in its forks, and in each interpreter that they start."""
    places = [point["place"] for fault in job["plan"]["faults"] if (point := fault["point"]) and point["place"]]
    if places or job["surveys"]:
        os.environ[_SETTINGS] = json.dumps([job["events"], places])
        load_driver_at_start()
        watch_as_told()


def watch_as_told() -> None:
    if _SETTINGS not in os.environ:
        return
    events, places = json.loads(os.environ[_SETTINGS])
    watcher = _Ambush(events, places) if places else _Survey(events)
    watch_places(watcher.is_watched, watcher.arrive)


class _Survey:
    def __init__(self, events: str) -> None:
        self._events = events
        self._passes: Counter[object] = Counter()
        os.register_at_fork(after_in_child=self._passes.clear)

    @staticmethod
    def is_watched(frame: Any) -> bool:
        return bool(frame.f_code.co_flags & _IS_FUNCTION) and is_own(frame.f_code.co_filename)

    def arrive(self, frame: Any, event: str) -> None:
        key = (id(frame.f_code), frame.f_lineno, event)
        self._passes[key] += 1
        if self._passes[key] <= _MOST_PASSES and not _is_importing(frame):
            _tell(self._events, _place_of(frame, event), [], gate=0)


class _Ambush:
    def __init__(self, events: str, places: list[dict[str, Any]]) -> None:
        self._events = events
        self._places = {frozenset(place.items()) for place in places}
        self._functions = {(place["module"], place["function"]) for place in places}

    def is_watched(self, frame: Any) -> bool:
        return function_of(frame) in self._functions

    def arrive(self, frame: Any, event: str) -> bool:
        place = _place_of(frame, event)
        if (key := frozenset(place.items())) not in self._places or _is_importing(frame):
            return False
        frames = [f"{each.f_code.co_filename}:{each.f_lineno or 0} in {each.f_code.co_name}" for each in _stack(frame)]
        # A gate never shuts again, so each is used once.
        answers = _tell(self._events, place, frames[:_MOST_FRAMES], gate=1 << 60 | _random(7) << 2)
        if SPENT in answers:
            self._places.discard(key)
        return INTERRUPTED in answers


def _random(size: int) -> int:
    return int.from_bytes(os.urandom(size), "little")


def _place_of(frame: Any, event: str) -> dict[str, Any]:
    (module, function), (line, repeat) = function_of(frame), line_of(frame)
    return {"module": module, "function": function, "line": line, "event": event, "repeat": repeat}


def _stack(frame: Any) -> Iterator[Any]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_importing(frame: Any) -> bool:
    return any(each.f_code.co_filename.startswith("<frozen importlib") for each in _stack(frame))


def _tell(events: str, place: dict[str, Any], frames: list[str], gate: int) -> list[int]:
    """The file is opened each time, since a place may lie just after the pool has closed all that it inherited."""
    try:
        journal = Journal(events)
    except OSError:
        return []
    try:
        journal.place({"place": place, "frames": frames, "gate": gate}, mark=bool(gate))
        if not gate:
            return []
        journal.wait_at(gate)
        return [answer for answer in (INTERRUPTED, SPENT) if journal.is_open(gate + answer)]
    finally:
        journal.close()
