"""Helpers for exported scripts. A script gets a copy of those that it names, so they use only the standard library."""

import concurrent.futures
import ctypes
import functools
import glob
import itertools
import linecache
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import types
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from forkcheck.driver.callers import Errand
from forkcheck.driver.place_hook import function_of, line_of, watch_places


class TaskError(Exception):
    pass


class Unpicklable:
    def __init__(self, error: type[Exception]) -> None:
        self.error = error

    def __reduce__(self) -> Any:
        raise self.error("this value cannot be pickled")


class Unloadable:
    def __reduce__(self) -> Any:
        return len, (None,)  # Unpickling it raises TypeError.


class SlowToPickle:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __reduce__(self) -> Any:
        time.sleep(self.seconds)
        return time.sleep, (self.seconds,)


def burn(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def outcome(function: Callable[..., Any], *arguments: Any) -> Any:
    """What it returns or raises."""
    try:
        return function(*arguments)
    except (Exception, SystemExit, concurrent.futures.CancelledError) as error:
        return error


def from_threads(threads: int, numbers: range, submit: Callable[[int], object]) -> None:
    with concurrent.futures.ThreadPoolExecutor(threads) as callers:
        callers.map(submit, numbers)


def in_callback(call: Callable[[], object], errands: list[Errand]) -> None:
    """Has the next callback make the call. If none comes, it is made here."""
    errands.append(errand := Errand(call))
    within(1, lambda: not errands)
    errand.run()
    errand.wait()


def feeding_back(results: Any, answered: threading.Event) -> Any:
    """Tells the input when there is a result."""
    try:
        for result in results:
            answered.set()
            yield result
    finally:
        answered.set()


class Batches:
    """Holds tasks back until a result is asked for, and then gives them all to one call of joblib's."""

    def __init__(self, joblib: Any, **keywords: Any) -> None:
        self.joblib, self.keywords = joblib, keywords
        self.held: list[tuple[concurrent.futures.Future[Any], Any]] = []
        self.timeout: float | None = None

    def map(self, task: Any, arguments: Any, **keywords: Any) -> Any:
        return self.joblib.Parallel(**self.keywords, **keywords)(map(self.joblib.delayed(task), arguments))

    def submit(self, task: Any, argument: Any, timeout: float | None = None) -> Any:
        if timeout != self.timeout:
            self.shutdown()
            self.timeout = timeout
        self.held.append((future := concurrent.futures.Future[Any](), functools.partial(task, argument)))
        return types.SimpleNamespace(result=lambda: (self.shutdown(), future.result())[1])  # type: ignore[func-returns-value]

    def shutdown(self) -> None:
        held, self.held = self.held, []
        calls = [call for _, call in held]
        values = held and outcome(lambda: self.map(outcome, calls, batch_size=1, timeout=self.timeout))
        for number, (future, _) in enumerate(held):
            future.set_result(values[number] if isinstance(values, list) else values)


def take_a_second(_: object) -> tuple[float, float]:
    began = time.monotonic()
    time.sleep(1)
    return began, time.monotonic()


def overlap(spans: Any) -> bool:
    """Whether these are the results of tasks that all ran at one moment."""
    return isinstance(spans, list) and max(began for began, _ in spans) < min(ended for _, ended in spans)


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


def storm(pids: list[int], signals: list[int], rate: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.cycle(signals)):
        send(pids, number)
        time.sleep(1 / rate)


def send(pids: list[int], number: int) -> None:
    for pid in sorted(pids, key=lambda pid: pid == os.getpid()):
        with suppress(ProcessLookupError):
            os.kill(pid, number)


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


def workers(of: int) -> list[int]:
    """A process that is exiting has no command, and a fork server's children have the server's."""
    commands = {pid: read(f"/proc/{pid}/cmdline") for pid in descendants(of) if not descendants(pid)}
    servers = [pid for pid in children(of) if "multiprocessing.forkserver" in commands.get(pid, "")]
    return [pid for pid, line in commands.items() if line and "resource_tracker" not in line and pid not in servers]


def holdings() -> tuple[int, ...]:
    """Descriptors, threads and shared mappings."""
    return len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")), read("/proc/self/maps").count("rw-s")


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
