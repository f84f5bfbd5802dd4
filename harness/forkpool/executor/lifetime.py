"""Starting a pool and its thread, and waiting for it to end: at shutdown, on Ctrl-C and when the program exits."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
from concurrent.futures import TimeoutError
from contextlib import suppress
from multiprocessing import parent_process, util

from forkpool.errors import RemoteTraceback
from forkpool.kernel.retries import start_thread
from forkpool.scheduling.dispatcher import Dispatcher
from forkpool.scheduling.future import Task
from forkpool.scheduling.workers import GRACE_SECONDS
from forkpool.transport import worker

_KILLING_SECONDS = 2.0  # the keeper does the killing, so the user's code cannot hold Ctrl-C up for longer
_BEFORE_QUEUES_CLOSE = 100  # a priority among `multiprocessing`'s finalisers

_unfinished: set[Lifetime] = set()
_exiting: list[bool] = []


def is_ctrl_c(error: BaseException | None) -> bool:
    """Not if a task raised it."""
    return isinstance(error, KeyboardInterrupt) and not isinstance(error.__cause__, RemoteTraceback)


class Lifetime:
    def __init__(self, dispatcher: Dispatcher, standard: bool) -> None:
        self.unstarted = [True]  # whoever pops this starts the pool, or ends it without a start
        self.standard = standard
        self._dispatcher = dispatcher
        self._owner = os.getpid()
        self._thread: threading.Thread | None = None
        self._ended: Task[None] = Task(None, None)  # unlike `Thread.join`, waiting on this is safe to interrupt
        self._finalizer: util.Finalize | None = None

    def _is_first(self) -> bool:
        try:
            return self.unstarted.pop()
        except IndexError:
            return False

    def start(self) -> None:
        if self.standard and _exiting:
            raise RuntimeError("cannot schedule new futures after interpreter shutdown")
        if not self._is_first():
            return
        try:
            self._owner = os.getpid()
            _unfinished.add(self)
            if parent_process() is not None:  # such a process may end without any `atexit`
                self._finalizer = util.Finalize(None, self.at_exit, exitpriority=_BEFORE_QUEUES_CLOSE)
            self._dispatcher.start()
        except BaseException as error:
            self._abandon(error)
            raise
        try:
            self._thread = start_thread("forkpool-dispatcher", self._run)
        except RuntimeError as error:
            self._abandon(error)
            raise
        except BaseException:  # from a signal handler, and the thread is most likely running
            self._dispatcher.terminate(signal.SIGKILL)
            self._ended.settle(None, None)
            raise

    def _abandon(self, error: BaseException) -> None:
        try:
            self._dispatcher.abandon(error)
        finally:
            self._end()

    def _run(self) -> None:
        self._thread = threading.current_thread()
        try:
            self._dispatcher.run()
        finally:
            self._end()

    def _end(self) -> None:
        self._dispatcher.backlog.callbacks.close(then=self._forget)
        if not self._ended.done():
            self._ended.settle(None, None)

    def _forget(self) -> None:
        _unfinished.discard(self)
        if self._finalizer is not None:
            self._finalizer.cancel()

    def close(self, cancel: bool = False) -> None:
        self._dispatcher.close(cancel)
        if self._is_first():
            self._ended.settle(None, None)

    def join(self) -> None:
        try:
            self._wait(None)
        except KeyboardInterrupt:
            self.interrupt()
            raise

    def terminate(self, number: int) -> None:
        self._signal(number)
        self.join()

    def interrupt(self) -> None:
        """After Ctrl-C. A second one cuts the grace short."""
        try:
            self._signal(worker.INTERRUPT if self.standard else signal.SIGINT)
        finally:
            self._signal(signal.SIGKILL)
            self._wait(_KILLING_SECONDS)
            self._forget()

    def _signal(self, number: int) -> None:
        if os.getpid() != self._owner and not self.unstarted:
            return
        self._dispatcher.terminate(number)
        self.close()
        if number != signal.SIGKILL and threading.current_thread() is not self._thread:
            try:
                self._ended.result(GRACE_SECONDS)
            except TimeoutError:  # the dispatcher may be held up, by a value that is slow to unpickle
                self._dispatcher.terminate(signal.SIGKILL)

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
        """Finish the accepted tasks, as the standard executor does, unless Ctrl-C is why the program is ending."""
        if is_ctrl_c(getattr(sys, "last_value", None)):
            self.interrupt()
        else:
            self.close()
            self.join()


@atexit.register
def _finish_all() -> None:
    for lifetime in list(_unfinished):
        lifetime.at_exit()


def _main_thread_ends() -> None:
    """The standard executor ends here. A `Pool` serves the other threads until they have ended too."""
    _exiting.append(True)
    if _unfinished:
        atexit.register(_finish_all)  # again, because the last to be registered is the first to run
        for lifetime in list(_unfinished):
            if lifetime.standard:
                lifetime.at_exit()


with suppress(RuntimeError):  # it has ended already
    threading._register_atexit(_main_thread_ends)  # type: ignore[attr-defined]
os.register_at_fork(after_in_child=_unfinished.clear)
os.register_at_fork(after_in_child=_exiting.clear)
