"""Marks the pool's lines in the supervisor's map as they run, in the template, the owners and the workers.

From Python 3.12 on, only the pool's own code is monitored, and only while it has a line that has yet to run. Older
versions need a trace function, so they record only the runs that the supervisor picks.
"""

from __future__ import annotations

import functools
import gc
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from forkcheck.driver.fresh_interpreters import load_driver_at_start
from forkcheck.driver.line_map import TEMPLATE, VARIABLE, LineMap
from forkcheck.driver.own_files import is_own

_TOOL = 5
"""Python sets it aside for optimizers. Debuggers, coverage.py, profilers and faults at places have others."""


class Recorder:
    """This one records nothing."""

    def watch_import(self, spec: ModuleSpec) -> None:
        """For a module that is about to be run."""

    def before_run(self) -> None:
        """In the template."""

    def in_run(self) -> None:
        """In a new owner."""


class _Monitor(Recorder):
    def __init__(self, lines: LineMap, monitoring: Any) -> None:
        self._lines, self._monitoring = lines, monitoring
        self._slot_of = slot_of = functools.cache(lines.slot_of)
        self._unfinished: dict[int, list[tuple[CodeType, set[int]]]] = {}
        done = monitoring.DISABLE

        # The cache is written in C. So a line that is known runs no Python code, in which a signal handler could
        # raise or another thread take over, at a place where the pool's own code allows neither.
        @functools.cache
        def on_line(code: CodeType, line: int) -> object:
            if (slot := slot_of(code.co_filename)) is not None:
                lines.mark(slot, line)
            return done

        self._on_line = on_line
        monitoring.use_tool_id(_TOOL, "forkcheck lines")
        monitoring.register_callback(_TOOL, monitoring.events.LINE, on_line)
        for function in gc.get_objects():
            if type(function) is FunctionType:
                self.watch(function.__code__)
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                self.watch_import(spec)
                return spec
        return None

    def watch_import(self, spec: ModuleSpec) -> None:
        if type(spec.loader) is SourceFileLoader and _is_own(spec.loader.path):
            spec.loader = _WatchingLoader(spec.loader.name, spec.loader.path)

    def watch(self, outer: CodeType) -> None:
        if not _is_own(outer.co_filename) or (slot := self._slot_of(outer.co_filename)) is None:
            return
        for code in _with_inner(outer):
            if self._settle(slot, code, unseen := {line for _, _, line in code.co_lines() if line}):
                self._monitoring.set_local_events(_TOOL, code, self._monitoring.events.LINE)
                self._unfinished.setdefault(slot, []).append((code, unseen))

    def before_run(self) -> None:
        for slot in self._lines.news(TEMPLATE):
            for code, unseen in self._unfinished.get(slot, ()):
                if unseen and not self._settle(slot, code, unseen):
                    self._monitoring.set_local_events(_TOOL, code, 0)

    def in_run(self) -> None:
        if self._lines.is_thorough:
            load_driver_at_start()

    def _settle(self, slot: int, code: CodeType, unseen: set[int]) -> bool:
        """Take the lines that have run out of `unseen`, and into the cache. Returns whether any are left."""
        seen = {line for line in unseen if self._lines.has(slot, line)}
        unseen -= seen
        for line in seen if unseen else ():
            self._on_line(code, line)
        return bool(unseen)


class _WatchingLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        if (code := super().get_code(fullname)) and isinstance(recorder, _Monitor):
            recorder.watch(code)
        return code


class _Tracer(Recorder):
    def __init__(self, lines: LineMap) -> None:
        self._lines = lines
        lines.needs_tracing = True
        slot_of = functools.cache(lambda file: lines.slot_of(file) if is_own(file) else None)
        is_finalizing = sys.is_finalizing

        def trace(frame: FrameType, event: str, _: object) -> Any:
            # Python empties the globals of modules as it exits.
            if is_finalizing() or (slot := slot_of(frame.f_code.co_filename)) is None:
                return None
            if event == "line":
                lines.mark(slot, frame.f_lineno)
            return trace

        self._trace: Any = trace
        self._begin()
        # A fresh worker is by now inside the pool's loop.
        frame = sys._getframe() if sys.gettrace() is trace else None
        while frame:
            frame.f_trace, frame = self._trace, frame.f_back

    def before_run(self) -> None:
        if sys.gettrace() is self._trace:
            sys.settrace(None)
            threading.settrace(None)

    def in_run(self) -> None:
        if self._lines.is_thorough:
            load_driver_at_start()
        self._begin()

    def _begin(self) -> None:
        # There is only one trace function, and the user's own coverage.py or debugger comes first.
        if self._lines.is_thorough and sys.gettrace() is None:
            threading.settrace(self._trace)
            sys.settrace(self._trace)


_is_own = functools.cache(is_own)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _start() -> Recorder:
    # A worker may have given up the right to open the map, and another tool may have taken our number.
    with suppress(KeyError, OSError, ValueError):
        lines = LineMap(os.environ[VARIABLE])
        return _Monitor(lines, monitoring) if (monitoring := getattr(sys, "monitoring", None)) else _Tracer(lines)
    return Recorder()


recorder = _start()
