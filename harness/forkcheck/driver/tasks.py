"""The tasks and initializers that plans give to a pool. A spawned worker imports this module to run them."""

from __future__ import annotations

import builtins
import os
import pickle
import re
import signal
import sys
import threading
import time
import zlib
from typing import Any, NamedTuple, NoReturn

from forkcheck.driver.callers import fork_child
from forkcheck.driver.journal import NEVER, Journal

_CRASH_STATUS = 7
"""Pools give meanings of their own to lower ones."""
_SLOW_START_SECONDS = 0.12
"""Longer than the tenth of a second at which many pools look after their workers."""
_LONG_LINE_BYTES = 300_000
"""More than a pipe or a socket holds."""

NESTING = ("nested", "nested-kept")
_kept_pools: dict[int, Any] = {}


class Order(NamedTuple):
    """A task's one argument."""

    number: int
    kind: str
    seconds: float
    result_bytes: int
    always: bool
    error: str
    gate: int
    mark_start: bool
    mark_end: bool
    events: str
    pool: str
    payload: bytes
    extra: Any
    """An awkward value or, for a task that opens a pool, that pool's options."""


class TaskError(Exception):
    """A task's own exception."""

    @property
    def number(self) -> int:
        """Pools may add a traceback to the message, so the number is looked for in it."""
        found = re.search(r"task (\d+) fails on purpose", str(self.args[:1]))
        return int(found[1]) if found else -1


class Escape(BaseException):
    pass


def _refuse() -> NoReturn:
    raise TypeError("this value cannot be unpickled")


class Unpicklable:
    def __init__(self, error: str) -> None:
        self.error: type[Exception] = pickle.PicklingError if error == "PicklingError" else getattr(builtins, error)

    def __reduce__(self) -> NoReturn:
        raise self.error("this value cannot be pickled")


class Unloadable:
    def __reduce__(self) -> tuple[Any, ...]:
        return _refuse, ()


class SlowToPickle:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __reduce__(self) -> tuple[Any, ...]:
        time.sleep(self.seconds)
        return time.sleep, (self.seconds,)


def extra_for(kind: str, part: str, seconds: float, error: str) -> object:
    """What a task of this kind adds to its argument, result or exception."""
    if kind == "slow-pickle":
        return SlowToPickle(seconds)
    if kind == f"unpicklable-{part}":
        return Unpicklable(error)
    return Unloadable() if kind == f"unloadable-{part}" else None


def payload_for(number: int, size: int) -> bytes:
    """A period of 11 bytes divides no buffer's size, so a lost or repeated block shows."""
    return (b"%010d;" % number * (size // 11 + 1))[:size]


def right_value(order: Order) -> tuple[int, int, bytes]:
    return order.number, zlib.crc32(order.payload), payload_for(order.number, order.result_bytes)


def perform(order: Order) -> tuple[object, ...]:
    journal = Journal.at(order.events)
    if order.kind in ("stubborn", "ignore-term") and threading.current_thread() is threading.main_thread():
        earlier = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            return perform(order._replace(kind="block" if order.kind == "stubborn" else "sleep"))
        finally:
            signal.signal(signal.SIGTERM, earlier)
    journal.task("started", order.number, mark=order.mark_start)
    try:
        if order.kind != "return":
            _act(order, journal)
        return (*right_value(order), extra_for(order.kind, "result", order.seconds, order.error))
    finally:
        journal.task("done", order.number, mark=order.mark_end)


def _act(order: Order, journal: Journal) -> None:
    kind = order.kind
    if kind == "sleep":
        time.sleep(order.seconds)
    elif kind == "burn":
        end = time.monotonic() + order.seconds
        while time.monotonic() < end:
            pass
    elif kind in ("meet", "block", "stubborn"):
        journal.wait_at(order.gate if kind == "meet" else NEVER)
    elif kind == "failing-cleanup":
        try:
            journal.wait_at(NEVER)
        finally:
            raise TaskError(f"task {order.number} fails on purpose")
    elif kind in _CRASHES and (order.always or journal.starts_of(order.number) == 1):
        journal.event("crashed", task=order.number, kind=kind)
        _CRASHES[kind]()
    elif kind in ("raise", "unpicklable-exception", "unloadable-exception"):
        raise TaskError(f"task {order.number} fails on purpose", extra_for(kind, "exception", 0, order.error))
    elif kind == "log":
        print("." * _LONG_LINE_BYTES, file=sys.stderr, flush=True)
    elif kind == "subprocess":
        _run_shell(f"sleep {order.seconds:.3f}")
    elif kind == "daemon":
        _run_shell("sleep 600 &", start_new_session=True)
    elif kind in ("fork", "forked-daemon"):
        fork_child(order.seconds if kind == "fork" else 600, waits=kind == "fork")
    elif kind in NESTING:
        _nest(order.pool, order.extra, keeps=kind == "nested-kept")


def _run_shell(script: str, start_new_session: bool = False) -> None:
    import subprocess

    subprocess.run(["/bin/sh", "-c", script], start_new_session=start_new_session, check=False)


def _nest(pool: str, options: dict[str, Any], *, keeps: bool) -> None:
    from multiprocessing import current_process

    from forkcheck.driver.adapters import BUILT_IN
    from forkcheck.driver.loader import load_adapter

    # An executor may well have daemonic workers, and those can have no children.
    if pool not in BUILT_IN and current_process().daemon:
        return
    if not (adapter := _kept_pools.pop(os.getpid(), None)):
        adapter = load_adapter(pool)()
        # A user's pool may not start without its options.
        adapter.open(adapter.fewest_workers, **({} if pool in BUILT_IN else options))
    try:
        adapter.result(adapter.submit(abs, -1))
    finally:
        if keeps:
            _kept_pools[os.getpid()] = adapter
        else:
            adapter.shutdown("wait")


def _escape() -> NoReturn:
    raise Escape


_CRASHES: dict[str, Any] = {
    "sigkill": lambda: signal.raise_signal(signal.SIGKILL),
    "sigsegv": lambda: signal.raise_signal(signal.SIGSEGV),
    "abort": os.abort,
    "os-exit": lambda: os._exit(_CRASH_STATUS),
    "sys-exit": lambda: sys.exit(_CRASH_STATUS),
    "base-exception": _escape,
}


def initialize(kind: str) -> None:
    if kind == "slow":
        time.sleep(_SLOW_START_SECONDS)
    elif kind == "raises":
        raise RuntimeError("the initializer fails on purpose")
    elif kind == "dies":
        os._exit(_CRASH_STATUS)
