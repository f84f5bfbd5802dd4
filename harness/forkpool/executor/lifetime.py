"""Starting a pool's thread, and waiting for the pool to end: at shutdown, on Ctrl-C and when the interpreter exits."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from concurrent.futures import TimeoutError
from contextlib import suppress

from forkpool.kernel.retries import start_thread
from forkpool.scheduling.dispatcher import Dispatcher
from forkpool.scheduling.future import Task

_INTERRUPTED_WAIT_SECONDS = 2.0  # the keeper does the killing, so the user's code cannot hold Ctrl-C up for longer

_unfinished: set[Lifetime] = set()


class Lifetime:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._owner = os.getpid()
        self._ended: Task[None] = Task(None, None)  # unlike `Thread.join`, waiting on this is safe to interrupt
        _unfinished.add(self)
        try:
            self._thread = start_thread("forkpool-dispatcher", self._run)
        except BaseException as error:
            _unfinished.discard(self)
            dispatcher.close(terminate=True)
            if isinstance(error, RuntimeError):  # there is no thread to clean up
                dispatcher.end_keeper()
                dispatcher.release()
            raise

    def _run(self) -> None:
        try:
            self._dispatcher.run()
        finally:
            self._dispatcher.backlog.callbacks.close(then=lambda: _unfinished.discard(self))
            self._ended.settle(None, None)

    def join(self) -> None:
        try:
            self._wait(None)
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def interrupt(self) -> None:
        self._dispatcher.close(terminate=True)
        self._wait(_INTERRUPTED_WAIT_SECONDS)
        _unfinished.discard(self)

    def _wait(self, timeout: float | None) -> None:
        current = threading.current_thread()
        if os.getpid() != self._owner or current is self._thread:
            return
        with suppress(TimeoutError):
            self._ended.result(timeout)
            for thread in (self._thread, self._dispatcher.backlog.callbacks.thread):
                if thread is not None and thread is not current:
                    thread.join(timeout)

    def at_exit(self) -> None:
        """Finish the accepted tasks, as `ProcessPoolExecutor` does, unless Ctrl-C is why the program is ending."""
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self.interrupt()
        else:
            self._dispatcher.close()
            self.join()


@atexit.register
def _finish_all() -> None:
    for lifetime in list(_unfinished):
        lifetime.at_exit()


os.register_at_fork(after_in_child=_unfinished.clear)
