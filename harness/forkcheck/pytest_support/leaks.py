"""Fails a test that leaves a process behind, names the process, and ends it."""

import gc
import inspect
import multiprocessing.pool
import os
import textwrap
import threading
import time
from collections.abc import Generator
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from itertools import takewhile
from typing import Any

import psutil
import pytest

from forkcheck.pytest_support import lineage
from forkcheck.pytest_support.holders import pids_held
from forkcheck.report.text import printable

_GRACE_SECONDS = 2
"""For a process that has been told to end, on a busy machine."""
_MOST_NAMED = 20
_MOST_ROUNDS = 100
_INERT = {f"_pytest.{name}" for name in ("cacheprovider", "capture", "logging", "monkeypatch", "recwarn", "tmpdir")}
"""The modules whose fixtures end no process."""


class _Watch:
    """One test, from its set-up to the end of its own fixtures."""

    def __init__(self, wider_values: dict[object, object]) -> None:
        self.tag = lineage.new_tag()
        self.has_teardown = False
        self.not_ours = lineage.served()
        self._wider_values = wider_values

    def _left(self) -> set[psutil.Process]:
        left = lineage.bearers(self.tag) | lineage.served()
        if left:
            left = lineage.with_descendants(left - set(lineage.helpers())) - lineage.with_descendants(self.not_ours)
        if left:
            held = pids_held(self._wider_values.values()) - {os.getpid(), os.getppid()}
            left = {process for process in left if held.isdisjoint(_line_of(process))}
        return left

    def check(self) -> None:
        if not self._left():
            return
        # A pool that was dropped may end its workers when it is collected.
        gc.collect()
        deadline = time.monotonic() + _GRACE_SECONDS
        while (left := self._left()) and time.monotonic() < deadline:
            time.sleep(0.02)
        lines = list(filter(None, map(_describe, sorted(left, key=lambda process: process.pid))))
        if lines:
            fate = "which could not all be ended" if self._end(left) else "now ended"
            more = [f"and {len(lines) - _MOST_NAMED} more"] if len(lines) > _MOST_NAMED else []
            title = f"The test left {len(lines)} process{'es' if len(lines) > 1 else ''} behind, {fate}:"
            pytest.fail(printable("\n  ".join([title, *lines[:_MOST_NAMED], *more])), pytrace=False)

    def _end(self, left: set[psutil.Process]) -> set[psutil.Process]:
        _stop_pools({process.pid for process in left})
        for _ in range(_MOST_ROUNDS):
            if not (left := self._left()):
                break
            for process in left:
                with suppress(psutil.Error):
                    process.kill()
            time.sleep(0.01)
            for process in left:
                with suppress(ChildProcessError):
                    os.waitpid(process.pid, os.WNOHANG)
        return left


class Leaks:
    def __init__(self) -> None:
        self._watch: _Watch | None = None
        self._exits = ExitStack()
        self._wider_values: dict[object, object] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with self._exits:
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        if not _is_wanted(item):
            return (yield)
        if obstacle := lineage.obstacle():
            pytest.fail(f"forkcheck cannot check for leaked processes: {obstacle}", pytrace=False)
        watch = self._watch = _Watch(self._wider_values)
        self._exits.callback(setattr, self, "_watch", None)
        self._exits.enter_context(lineage.tagged(watch.tag))

        def finish() -> None:
            with self._exits:
                watch.check()

        def setup() -> None:
            # The first finalizer runs last: after the test's own fixtures, and before any of a wider scope.
            del item.setup
            item.addfinalizer(finish)
            item.setup()

        vars(item)["setup"] = setup
        try:
            return (yield)
        finally:
            vars(item).pop("setup", None)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        watch = self._watch
        if fixturedef.scope == "function":
            is_parameter = getattr(fixturedef.func, "__name__", "") == "get_direct_param_fixture_func"
            if watch and not is_parameter and fixturedef.func.__module__ not in _INERT:
                watch.has_teardown = True
            return (yield)
        with ExitStack() as exits:
            if watch:
                earlier = lineage.served()
                exits.enter_context(lineage.tagged())
                exits.callback(lambda: watch.not_ours.update(lineage.served() - earlier))
            value = self._wider_values[fixturedef] = yield
            return value

    def pytest_fixture_post_finalizer(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        self._wider_values.pop(fixturedef, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """Where no teardown can help, the leak is a failure of the test itself, and not an error after a pass."""
        yield
        function = getattr(item, "function", None)
        is_final = inspect.isfunction(function) and "request" not in inspect.signature(function).parameters
        if self._watch and not self._watch.has_teardown and is_final and not item.get_closest_marker("xfail"):
            self._watch.check()


def _is_wanted(item: pytest.Item) -> bool:
    if marker := item.get_closest_marker("forkcheck_leaks"):
        return bool(marker.args[0] if marker.args else marker.kwargs.get("on", True))
    return bool(item.config.getoption("forkcheck_leaks"))


def _line_of(process: psutil.Process) -> list[int]:
    """The process and its ancestors below pytest."""
    line = [process.pid]
    with suppress(psutil.Error):
        line += takewhile(lambda pid: pid not in (1, os.getpid()), (parent.pid for parent in process.parents()))
    return line


def _describe(process: psutil.Process) -> str:
    try:
        kind = "child" if process.ppid() == os.getpid() else "orphan"
        if kind == "orphan" and psutil.Process() in process.parents():
            kind = "descendant"
        if process.status() == psutil.STATUS_ZOMBIE:
            kind = "zombie"
    except psutil.Error:
        return ""
    command = lineage.command_of(process)
    is_fork = command == lineage.command_of(psutil.Process())
    return f"{kind} {process.pid}: {'a fork of pytest' if is_fork else textwrap.shorten(command, 200)}"


def _stop_pools(pids: set[int]) -> None:
    """A pool that was left open would answer a kill with new workers, or hang at the interpreter's exit."""
    pools = [each for each in gc.get_objects() if {multiprocessing.pool.Pool, Executor} & set(type(each).__mro__)]
    for pool in pools:
        if not pids.isdisjoint(pids_held([pool])):
            thread = threading.Thread(target=_stop_pool, args=[pool], daemon=True)
            thread.start()
            thread.join(_GRACE_SECONDS)


def _stop_pool(pool: Any) -> None:
    # Whatever goes wrong here, its workers are killed next.
    with suppress(Exception):
        pool.shutdown(cancel_futures=True) if isinstance(pool, Executor) else pool.terminate()
