"""Running a child of the keeper as a `multiprocessing.Process`.

`Process.start` would make it the owner's own child, so only the other half is used: `_bootstrap`, which every child of
`multiprocessing` runs. It gives the child its name and its parent, takes its stdin away and revives inherited queues
and locks, and at the end it joins threads and processes and flushes queues. Tools such as coverage.py hook it too.
"""

from __future__ import annotations

import atexit
import os
import sys
from contextlib import suppress
from multiprocessing import popen_fork, util
from typing import Any

from forkpool.supervision.child import Child, ChildMain, flush_output

FORKS_RUN_EXIT_HOOKS = hasattr(popen_fork, "atexit")  # whether those of this Python's `multiprocessing` do

_real_stdin: list[Any] = []


def forget_exit_hooks() -> None:
    """In a fork: the inherited ones are another process's to run."""
    atexit._clear()
    atexit.register(util._exit_function)  # type: ignore[attr-defined]


def detach_stdin() -> Any:
    """Spare many forks `_bootstrap`'s dearest step. Returns the empty stdin that `run_as` is to be given.

    The real one is not closed, which would wait for ever if a thread of the owner was reading it at the fork.
    """
    if sys.stdin is None:
        return None
    _real_stdin.append(sys.stdin)
    sys.stdin = None
    with suppress(OSError):
        return open(os.open(os.devnull, os.O_RDONLY), encoding="utf-8", closefd=False)
    return None


def run_as(process: Any, main: ChildMain, child: Child, stdin: Any = None) -> int:
    process._target, process._args, process._kwargs = _run, (main, child, stdin), {}
    # The event pipe reports an error once the owner has gone, which makes it a sentinel for `parent_process()`.
    status: int = process._bootstrap(parent_sentinel=child.pipe.writer)
    return status


def run_exit_hooks() -> None:
    """For a fork, which leaves without the interpreter's own ending."""
    atexit._run_exitfuncs()
    flush_output()


def _run(main: ChildMain, child: Child, stdin: Any) -> None:
    if stdin is not None:
        sys.stdin = stdin
    try:
        status = main(child)
    except KeyboardInterrupt:  # between tasks; the owner's traceback is enough
        status = 1
    if status:
        sys.exit(status)
