# loky 3.7.0 on CPython 3.15.1
#
#   1. start 1 worker
#   2. submit 1 task that sleeps 0 ms
#   3. shut down without waiting
#   4. shut down and wait
#
# The waiting shutdown returns at 66.6 ms, before task 0 is over.
#
# It exits with 1 if the bug shows, and with 0 if not. It needs Linux. Written by `forkcheck export`.

import ctypes
import glob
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
    time.sleep(0.1)
    if note("shut down").exists():
        count("bug")
    time.sleep(0)
    return number


def scenario():
    global pool  # It is still there at the interpreter's exit.
    futures = {}
    import loky
    settings = dict(context=loky.backend.context.get_context(None), timeout=None)
    pool = loky.get_reusable_executor(1, **settings)
    for number in range(1):
        futures[number] = pool.submit(task, number)
    pool.shutdown(wait=False)
    pool.shutdown()
    count("shut down")


def shows_bug(child):
    return within(8, note("bug").exists, child)


# The rest is the same for any bug.


def note(name: str) -> Path:
    """A file by which the processes tell each other that something has happened."""
    return Path(os.environ["POOL_NOTES"], f"{name}.note")


def count(name: str) -> int:
    """Counts one more, across all processes."""
    with note(name).open("ab", buffering=0) as file:
        file.write(b"+")
        return file.tell()


def read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def children(pid: int) -> list[int]:
    return [int(child) for path in glob.glob(f"/proc/{pid}/task/*/children") for child in read(path).split()]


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
    play(scenario)
