"""Reads from the shared map which lines of the pool each run was the first to reach."""

import functools
import os

from forkcheck.driver.line_map import SIZE, SUPERVISOR, LineMap
from forkcheck.model.history import Fired, History
from forkcheck.model.lines import Lines, Reach
from forkcheck.model.verdict import Result
from forkcheck.supervisor.journal import MemoryFile

_UNCATCHABLE = {"SIGKILL", "SIGSTOP"}


class Coverage:
    def __init__(self) -> None:
        self._file = MemoryFile("lines")
        os.ftruncate(self._file.descriptor, SIZE)
        self.path = self._file.path
        self._map = LineMap(self.path)
        self._map.is_thorough = True
        self._told: Lines = {}
        self._bystanders: set[str] = set()
        # Another interpreter gets some packages through links that go with the supervisor.
        self._real = functools.cache(os.path.realpath)

    def imported(self, bystanders: list[str]) -> None:
        """A file that no run uses is left out, and so are `bystanders`, which were there before the pool."""
        self._bystanders = set(map(self._real, bystanders))
        self._map.news(SUPERVISOR)

    def begin(self, *, may_slow: bool) -> None:
        self._map.is_thorough = may_slow

    def add_to(self, result: Result, history: History) -> None:
        is_traced = self._map.needs_tracing and self._map.is_thorough
        reach = result.reach = Reach(is_partial=self._map.needs_tracing and not is_traced)
        for slot in self._map.news(SUPERVISOR):
            file, lines = self._real(self._map.file_of(slot)), self._map.lines_of(slot)
            if file in self._bystanders:
                continue
            told = self._told.setdefault(file, set())
            reach.ran[file] = lines - told
            told |= lines
        for fired in history.all(Fired):
            if frame := next((frame for frame in fired.frames if self._real(frame.file) in self._told), None):
                reach.attacked.setdefault(self._real(frame.file), set()).add(frame.line)
        may_raise = any(not _UNCATCHABLE.issuperset(fault.signals) for fault in history.plan.faults)
        result.is_disturbed = is_traced or (may_raise and bool(reach.ran))
