"""The exceptions that the pool itself raises."""

from __future__ import annotations

import pickle
import signal
from concurrent.futures import TimeoutError
from concurrent.futures.process import BrokenProcessPool


def describe_exit(exitcode: int) -> str:
    """Say how a process ended. A negative code is a signal, as in `subprocess`."""
    if exitcode >= 0:
        return f"exited with status {exitcode}"
    try:
        return f"was killed by {signal.Signals(-exitcode).name}"
    except ValueError:
        return f"was killed by signal {-exitcode}"


class WorkerLost(RuntimeError):
    """The worker died during this task, and no retry is left. The pool goes on."""

    def __init__(self, pid: int, exitcode: int, attempts: int = 1) -> None:
        super().__init__(pid, exitcode, attempts)
        self.pid = pid
        self.exitcode = exitcode
        self.attempts = attempts

    @property
    def signal(self) -> int | None:
        """The signal that killed the worker, or None if it exited."""
        return -self.exitcode if self.exitcode < 0 else None

    def __str__(self) -> str:
        attempt = f" (attempt {self.attempts})" if self.attempts > 1 else ""
        return f"worker {self.pid} {describe_exit(self.exitcode)} during this task{attempt}"


class TaskTimeout(TimeoutError):
    """The task ran past its time limit, so its worker was killed."""


class TaskStopped(RuntimeError):
    """The task was running when it was stopped, or its pool was terminated."""


class BrokenPool(BrokenProcessPool):
    """The pool cannot go on: its workers cannot start, or its keeper died."""


# Where the standard executor would break, `ProcessPoolExecutor` fails one task with an error that the same `except`
# clause catches. `Pool` does not, because code that sees a `BrokenExecutor` takes the pool for dead.


class ExecutorWorkerLost(WorkerLost, BrokenProcessPool):
    pass


class ExecutorTaskStopped(TaskStopped, BrokenProcessPool):
    pass


class ExecutorUnpicklingError(pickle.UnpicklingError, BrokenProcessPool):
    pass


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from another process: its traceback there, as text."""

    @property
    def tb(self) -> str:
        """The name under which the standard executor's has it."""
        return str(self)

    def __str__(self) -> str:
        return f'\n"""\n{self.args[0]}"""'
