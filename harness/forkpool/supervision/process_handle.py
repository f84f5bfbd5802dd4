"""A worker as the owner's `multiprocessing.active_children()` shows it: a `Process` that can be ended and joined."""

from __future__ import annotations

import os
import signal
import threading
import weakref
from multiprocessing import process as processes
from typing import Any, Callable

from forkpool.kernel import linux


class ProcessHandle:
    """Takes the place of the `Popen` within a `Process`. The keeper is the real parent, so it does the signalling."""

    def __init__(self, process: Any, send_signal: Callable[[ProcessHandle, int], None]) -> None:
        self.process = process
        self.returncode: int | None = None
        self._send_signal = send_signal
        self._pid: int | None = None
        self._sentinel: int | None = None
        self._born, self._ended = threading.Event(), threading.Event()
        process._popen = process._sentinel = self
        _children().add(process)

    # For the pool.

    def born(self, pid: int) -> None:
        self._pid = pid
        self._born.set()

    def ended(self, exitcode: int) -> None:
        self.returncode = exitcode
        self.forget()
        self._born.set()
        self._ended.set()

    def forget(self) -> None:
        _children().discard(self.process)
        self.process = None

    # For `Process`.

    @property
    def pid(self) -> int | None:
        self._born.wait()
        return self._pid

    def fileno(self) -> int:
        """As a sentinel: readable once the worker has ended."""
        if self._sentinel is None:
            try:
                if self.pid is None or self.returncode is not None:
                    raise ProcessLookupError
                self._sentinel = linux.process_descriptor(self.pid)
            except ProcessLookupError:
                self._sentinel = os.open(os.devnull, os.O_RDONLY)
            weakref.finalize(self, os.close, self._sentinel)
        return self._sentinel

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int | None:
        self._ended.wait(timeout)
        return self.returncode

    def interrupt(self) -> None:
        self._send_signal(self, signal.SIGINT)

    def terminate(self) -> None:
        self._send_signal(self, signal.SIGTERM)

    def kill(self) -> None:
        self._send_signal(self, signal.SIGKILL)

    def close(self) -> None:
        """The sentinel goes with the last reference."""


def _children() -> set[Any]:
    return processes._children  # type: ignore[attr-defined, no-any-return]
