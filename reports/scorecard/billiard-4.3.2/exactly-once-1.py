# billiard 4.3.2 on CPython 3.15.1
#
#   1. start 1 worker
#   2. imap() over 1 task that returns at once, from a generator that raises in place of the last
#   3. exit with no shutdown
#
# The map ends without a result for task 0.
#
# It exits with 1 if the bug shows, and with 0 if not. It needs Linux. Written by `forkcheck export`.

import concurrent.futures
import ctypes
import glob
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def task(number):
    return number


def scenario():
    global pool  # It is still there at the interpreter's exit.
    futures, results = {}, {}
    import billiard.pool
    pool = billiard.pool.Pool(1, context=billiard.get_context(None), lost_worker_timeout=0.5)
    answered = threading.Event()
    values = outcome(lambda: list(pool.imap(task, generate(range(1), 'raising', answered))))
    if isinstance(values, list):
        results.update(itertools.zip_longest(range(1), values))
    values = {number: value for number, value in results.items() if not isinstance(value, BaseException)}
    if any((value[0] if isinstance(value, tuple) else value) != number for number, value in values.items()):
        count("bug")


def shows_bug(child):
    return within(10, note("bug").exists, child)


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


class InputError(Exception):
    """What the input of a map raises."""


def generate(items: list[Any], manner: str, answered: threading.Event) -> Iterator[Any]:
    """The input of a map. Whatever is special about it comes before its last item."""
    yield from items[:-1]
    if manner == "blocking":
        time.sleep(0.01)
    elif manner == "feedback" and len(items) > 1:
        answered.wait()
    elif manner == "raising":
        answered.set()
        raise InputError("the input fails on purpose")
    yield items[-1]


if __name__ == "__main__" and "POOL_NOTES" not in os.environ:
    shown = run_and_check(shows_bug)
    print("The bug shows." if shown else "The bug does not show.")
    sys.exit(shown)
if __name__ == "__main__":
    os.environ["POOL_OWNER"] = str(os.getpid())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    play(scenario)
