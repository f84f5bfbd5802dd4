# futures on CPython 3.15.1
#
#   1. start 1 worker
#   2. submit 1 task that returns 20 kB
#   3. SIGTERM the worker after the task ends, before its write at multiprocessing/connection.py:404 in _send
#   4. exit with no shutdown
#
# The interpreter's exit never returns: every thread waits with no timeout.
#
# It exits with 1 if the bug shows, and with 0 if not. It needs Linux. Written by `forkcheck export`.

import concurrent.futures
import ctypes
import faulthandler
import glob
import linecache
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def fault():
    if os.getpid() != owner() and note("fault armed").exists() and count("fault") == 2:
        signal.raise_signal(signal.SIGTERM)


def task(number):
    count("fault armed")
    return number, bytes(20000)


def scenario():
    global pool  # It is still there at the interpreter's exit.
    # multiprocessing/connection.py:404
    hook('multiprocessing/connection.py', '_send', 'n = write(self._handle, buf)', fault)
    futures = {}
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    for number in range(1):
        futures[number] = pool.submit(task, number)


def shows_bug(child):
    return hangs(child, 4)


# The rest is the same for any bug.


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


def hook(path: str, function: str, line: str, action: Callable[[], None], after: bool = False) -> None:
    """Have each thread call `action` just before it runs this line, or else just after."""

    def on_call(frame: Any, event: str, _: Any) -> Any:
        return on_line if frame.f_code.co_name == function and frame.f_code.co_filename.endswith(path) else None

    def on_line(frame: Any, event: str, _: Any) -> Any:
        if event == "line" and linecache.getline(frame.f_code.co_filename, frame.f_lineno).strip() == line:
            if after:
                return on_next_line
            action()
        return on_line

    def on_next_line(frame: Any, event: str, _: Any) -> Any:
        action()
        return on_line(frame, event, _)

    sys.settrace(on_call)
    threading.settrace(on_call)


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
    # multiprocessing/connection.py:404
    hook('multiprocessing/connection.py', '_send', 'n = write(self._handle, buf)', fault)
