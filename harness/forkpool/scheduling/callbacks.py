"""Done-callbacks run in order on a thread of their own, so that one may be slow, or use the pool and wait for it."""

from __future__ import annotations

import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Callable

from forkpool.kernel.retries import start_thread
from forkpool.scheduling.future import Task


class Callbacks:
    def __init__(self) -> None:
        self._due: SimpleQueue[Task[Any] | None] = SimpleQueue()
        self.thread: threading.Thread | None = None
        self._tried = False

    def run(self, task: Task[Any]) -> None:
        if not self._tried:
            self._tried = True
            with suppress(RuntimeError):
                self.thread = start_thread("forkpool-callbacks", self._serve)
        if self.thread is None:  # no thread is to be had
            task.call_back(BaseException)
        else:
            self._due.put(task)

    def close(self, then: Callable[[], None]) -> None:
        """Call `then` once every callback has run."""
        self._then = then
        if self.thread is None:
            self._finish()
        else:
            self._due.put(None)

    def _finish(self) -> None:
        vars(self).pop("_then")()

    def _serve(self) -> None:
        while task := self._due.get():
            task.call_back(BaseException)
            del task  # or its result would live until the next one comes
        self._finish()
