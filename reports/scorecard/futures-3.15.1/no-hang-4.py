# futures on CPython 3.15.1
#
#   1. start 1 worker
#   2. submit 3 tasks, each of which returns at once
#   3. shut down, cancel what is queued, and wait
#   4. take the results by as_completed()
#
# as_completed() never returns: every thread waits with no timeout.
#
# It exits with 1 if the bug shows, and with 0 if not. It needs Linux. Written by `forkcheck export`.

import concurrent.futures
import ctypes
import faulthandler
import glob
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def task(number):
    return number


def scenario():
    global pool  # It is still there at the interpreter's exit.
    futures = {}
    pool = concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
    for number in range(3):
        futures[number] = pool.submit(task, number)
    pool.shutdown(cancel_futures=True)
    list(concurrent.futures.as_completed(futures.values()))
    for number, future in futures.items():
        outcome(future.result)


def shows_bug(child):
    return hangs(child, 4)


# The rest is the same for any bug.


def outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    """What it returns or raises."""
    try:
        return function(*arguments)
    except (Exception, SystemExit, concurrent.futures.CancelledError) as error:
        return error


def note(name: str) -> Path:
    """A file by which the processes tell each other that something has happened."""
    return Path(os.environ["POOL_NOTES"], f"{name}.note")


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
    play(scenario)
