"""Done-callbacks run in order on a thread of their own, so that one may be slow, or use the pool and wait for it."""

from __future__ import annotations

import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Callable

from forkpool.kernel.retries import start_thread
from forkpool.scheduling.future import Task


class Callbacks:
    def __init__(self, standard: bool) -> None:
        self._standard = standard
        self._due: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.thread: threading.Thread | None = None
        self._tried = False

    def settle(self, task: Task[Any], result: Any, error: BaseException | None) -> None:
        """Give a claimed task its outcome, and have its callbacks run.

        The standard executor does both on one thread, so a brief callback is over before a waiter gets to run.
        Programs have come to count on that.
        """
        if self._standard and task._done_callbacks:
            self._queue(partial(_settle_and_call_back, task, result, error))
        elif task.settle(result, error):
            self.run(task)

    def run(self, task: Task[Any]) -> None:
        self._queue(partial(task.call_back, BaseException))

    def _queue(self, action: Callable[[], object]) -> None:
        if not self._tried:
            self._tried = True
            with suppress(RuntimeError):
                self.thread = start_thread("forkpool-callbacks", self._serve)
        if self.thread is None:  # no thread is to be had
            action()
        else:
            self._due.put(action)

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
        while action := self._due.get():
            action()
            del action  # or its result would live until the next one comes
        self._finish()


def _settle_and_call_back(task: Task[Any], result: Any, error: BaseException | None) -> None:
    task.settle(result, error)
    task.call_back(BaseException)
