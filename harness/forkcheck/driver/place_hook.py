"""Calls a function at each place where CPython may switch threads or run a signal handler.

Every version does so as a function starts, after a call of anything but a Python function, and where a loop jumps back,
and the newer ones nowhere else. So those are the places. The start of a function that is not watched counts as a place
of its watched caller. Before 3.12 there is no event for a loop, nor for a call of a class.

Exported scripts get a copy of these definitions, so they use nothing else of forkcheck.
"""

import _thread
import functools
import signal
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any


@functools.cache
def lines_of(path: str) -> list[str]:
    try:
        return [line.decode(errors="replace").strip() for line in Path(path).read_bytes().splitlines()]
    except OSError:
        return []


def function_of(frame: Any) -> tuple[str, str]:
    """Its module and its name."""
    return str(frame.f_globals.get("__name__")), frame.f_code.co_name


def line_of(frame: Any) -> tuple[str, int]:
    """Its text, and how many lines of the function before it have the same."""
    code = frame.f_code
    lines = lines_of(code.co_filename)[code.co_firstlineno - 1 : frame.f_lineno or code.co_firstlineno] or [""]
    return lines[-1], lines.count(lines[-1]) - 1


def ctrl_c(at_once: bool) -> object:
    """What a hook returns to have SIGINT's handler run where the interpreter next looks, and not within the hook."""
    is_blocked = signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, [])
    if at_once or is_blocked or not callable(signal.getsignal(signal.SIGINT)):
        signal.raise_signal(signal.SIGINT)
        return None
    return type("Pending", (), {"__del__": _thread.interrupt_main})()


def watch_places(is_watched: Callable[[Any], bool], arrive: Callable[[Any, str], object]) -> None:
    """`arrive` gets a frame that `is_watched`, and what happens there. If it returns a true value, Ctrl-C follows."""
    known: dict[int, tuple[Any, bool]] = {}
    is_finalizing, frame_at, monitoring = sys.is_finalizing, sys._getframe, getattr(sys, "monitoring", None)
    tool = 4  # Debuggers, coverage and profilers have theirs.
    resumable = 0x2A0  # The flags of generators and coroutines.
    has_looked = sys.version_info >= (3, 13)  # For signals, before it tells of a start or a loop.

    def watches(frame: Any) -> bool:
        if id(code := frame.f_code) not in known:
            known[id(code)] = code, is_watched(frame)
            if monitoring and known[id(code)][1]:
                monitoring.set_local_events(tool, code, monitoring.events.CALL | monitoring.events.JUMP)
        return known[id(code)][1]

    def start(frame: Any) -> object:
        code, caller = frame.f_code, frame.f_back
        # A generator is also entered where the interpreter does not look.
        if watches(frame):
            return ctrl_c(has_looked) if not code.co_flags & resumable and arrive(frame, "start") else None
        if caller and watches(caller) and not code.co_flags & resumable and not code.co_filename.startswith("<"):
            return ctrl_c(has_looked) if arrive(caller, f"before {code.co_name}") else None
        return None

    def after(frame: Any, callee: Any) -> object:
        # To ask any other object for its name might run the pool's code.
        is_named = issubclass(type(callee), type) or type(callee).__module__ == "builtins"
        name = getattr(callee, "__name__", "") if is_named else type(callee).__name__
        is_python = type(callee) is types.FunctionType
        # Most versions take care not to look between `__enter__` and its block.
        return ctrl_c(False) if name != "__enter__" and not is_python and arrive(frame, f"after {name}") else None

    def on_jump(code: Any, origin: int, destination: int) -> object:
        if destination > origin or is_finalizing():
            return monitoring and monitoring.DISABLE
        return ctrl_c(has_looked) if arrive(frame_at(1), "loop") else None

    def on_profile(frame: Any, event: str, callee: Any) -> object:
        if event not in ("call", "c_return") or is_finalizing():
            return None
        return start(frame) if event == "call" else after(frame, callee) if watches(frame) else None

    if not monitoring:
        threading.setprofile(on_profile)
        sys.setprofile(on_profile)
        return
    events = monitoring.events
    monitoring.use_tool_id(tool, "places")
    monitoring.register_callback(tool, events.PY_START, lambda *_: is_finalizing() or start(frame_at(1)))
    monitoring.register_callback(tool, events.C_RETURN, lambda *call: is_finalizing() or after(frame_at(1), call[2]))
    monitoring.register_callback(tool, events.JUMP, on_jump)
    monitoring.set_events(tool, events.PY_START)
