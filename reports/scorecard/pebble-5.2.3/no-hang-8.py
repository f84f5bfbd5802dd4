# pebble 5.2.3 on CPython 3.15.1
#
#   1. start 1 worker
#   2. submit 1 task that returns at once
#   3. pause a background thread of the owner as it calls __enter__(), at concurrent/futures/_base.py:541 in
#      set_result, while the next calls go ahead
#   4. let the pool come to rest
#   5. stop the tasks, from the newest back
#   6. submit 1 task that returns at once
#   7. take the results
#
# result() of task 1 does not return: nothing has happened for 5.5 s.
#
# It exits with 1 if the bug shows, and with 0 if not. It needs Linux. Written by `forkcheck export`.

import _thread
import code
import concurrent.futures
import ctypes
import faulthandler
import functools
import glob
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any


def at_place_1():
    if os.getpid() == owner() and threading.get_native_id() != os.getpid() and note("at_place_1 armed").exists() and count("at_place_1") == 1:
        time.sleep(0.5)


def task_0(number):
    return number


def task_1(number):
    return number


def scenario():
    global pool  # It is still there at the interpreter's exit.
    at_places(
        # concurrent/futures/_base.py:541
        (('concurrent.futures._base', 'set_result', 'with self._condition:', 0, 'before __enter__'), at_place_1),
    )
    futures = {}
    import pebble
    pebble.CONSTS.sleep_unit = 0.01
    pebble.CONSTS.term_timeout = 0.2
    pebble.CONSTS.channel_lock_timeout = 1
    pool = pebble.ProcessPool(1, context=multiprocessing.get_context("fork"))
    count("at_place_1 armed")
    for number in range(1):
        futures[number] = pool.schedule(task_0, (number,), timeout=None)
    time.sleep(0.3)
    for future in list(futures.values())[::-1]:
        future.cancel()
    for number in range(1, 2):
        futures[number] = pool.schedule(task_1, (number,), timeout=None)
    for number, future in futures.items():
        outcome(future.result)
    futures.clear()


def shows_bug(child):
    return hangs(child, 10)


# The rest is the same for any bug.


def outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    """What it returns or raises."""
    try:
        return function(*arguments)
    except (Exception, SystemExit, concurrent.futures.CancelledError) as error:
        return error


def owner() -> int:
    """The process that made the pool."""
    return int(os.environ["POOL_OWNER"])


def note(name: str) -> Path:
    """A file by which the processes tell each other that something has happened."""
    return Path(os.environ["POOL_NOTES"], f"{name}.note")


def count(name: str) -> int:
    """Counts one more, across all processes."""
    with note(name).open("ab", buffering=0) as file:
        file.write(b"+")
        return file.tell()


def at_places(*faults: tuple[tuple[object, ...], Callable[[], object]]) -> None:
    """Have each thread call each fault at its place. A fault that returns a true value is Ctrl-C."""

    def arrive(frame: Any, event: str) -> bool:
        here = (*function_of(frame), *line_of(frame), event)
        return any(fault() for place, fault in faults if place == here)

    watch_places(lambda frame: any(place[:2] == function_of(frame) for place, _ in faults), arrive)


def hook_fresh_interpreters() -> None:
    """Have each Python that the pool starts import this script first, under the name that sets its hook."""
    folder = os.environ["POOL_NOTES"]
    Path(folder, "sitecustomize.py").symlink_to(os.path.abspath(__file__))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))


def read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def state(stat: str) -> str:
    return read(stat).rpartition(") ")[2][:1]


def children(pid: int) -> list[int]:
    return [int(child) for path in glob.glob(f"/proc/{pid}/task/*/children") for child in read(path).split()]


def descendants(pid: int, zombies: bool = False) -> list[int]:
    """Those that live, or else those that are dead and not reaped."""
    found = [each for child in children(pid) for each in (child, *descendants(child, zombies))]
    states = {each: state(f"/proc/{each}/stat") for each in found}
    return [each for each in found if states[each] and (states[each] == "Z") == zombies]


def is_tracker(pid: int) -> bool:
    return "resource_tracker" in read(f"/proc/{pid}/cmdline")


def within(seconds: float, condition: Callable[[], object], child: Any = None) -> bool:
    """Whether the condition comes to hold in time, and before the child ends."""
    end = time.monotonic() + seconds
    while time.monotonic() < end and not (child and child.poll() is not None):
        if condition():
            return True
        time.sleep(0.002)
    return bool(condition())


def is_busy() -> bool:
    threads = [path for pid in descendants(os.getpid()) for path in glob.glob(f"/proc/{pid}/task/*/stat")]
    return any(state(path) in ("R", "D") for path in threads)


def hangs(child: Any, seconds: float) -> bool:
    """A child that still has work to do, as on a busy machine, gets more time. One that hangs prints its stacks."""
    within(seconds, lambda: False, child)
    within(2 * seconds, lambda: not within(0.5, is_busy), child)
    if child.poll() is not None:
        return False
    child.send_signal(signal.SIGUSR1)
    time.sleep(0.2)
    return True


def play(scenario: Callable[[], None]) -> None:
    try:
        scenario()
    except Exception:
        if "pool" not in globals() and not glob.glob(str(note("*"))):
            note("broken").touch()
        raise


def run_and_check(shows_bug: Callable[[Any], bool]) -> bool:
    """Runs this script again as a child, and then ends all that the child has left."""
    ctypes.CDLL(None).prctl(36, 1)  # PR_SET_CHILD_SUBREAPER: orphans become our children.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["POOL_NOTES"] = os.environ["TMPDIR"] = folder
        try:
            shown = shows_bug(subprocess.Popen([sys.executable, __file__], start_new_session=True))
            if not shown and note("broken").exists():
                print("The pool does not start, so nothing is known.")
                sys.exit(125)  # For `git bisect run`, a commit to skip.
            return shown
        finally:
            while left := sorted(children(os.getpid()), key=is_tracker):
                time.sleep(0.3 * is_tracker(left[0]))  # It removes the pool's semaphores once it is alone.
                os.kill(left[0], signal.SIGKILL)
                os.waitpid(left[0], 0)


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


if __name__ == "__main__" and "POOL_NOTES" not in os.environ:
    shown = run_and_check(shows_bug)
    print("The bug shows." if shown else "The bug does not show.")
    sys.exit(shown)
if __name__ == "__main__":
    os.environ["POOL_OWNER"] = str(os.getpid())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.register(signal.SIGUSR1)
    hook_fresh_interpreters()
    play(scenario)
if __name__ == "sitecustomize":
    at_places(
        # concurrent/futures/_base.py:541
        (('concurrent.futures._base', 'set_result', 'with self._condition:', 0, 'before __enter__'), at_place_1),
    )
