"""The owner's one thread for a pool: it keeps idle workers supplied from the backlog, and sees the pool to its end.

All of the pool's state belongs to this thread. Other threads only append to a deque or set a flag, and then wake it;
or they use the express lane while it sleeps. They hold no lock of the pool's, so a signal handler or a finaliser may
call the pool at any moment, and a KeyboardInterrupt cannot leave anything half done.
"""

from __future__ import annotations

import signal
import weakref
from collections import deque
from functools import partial
from typing import Any, Callable

from forkpool.errors import BrokenPool
from forkpool.options import UNLIMITED, Options
from forkpool.scheduling.backlog import Backlog
from forkpool.scheduling.express import Lane
from forkpool.scheduling.stream import Stream
from forkpool.scheduling.workers import Workers
from forkpool.supervision import keeper
from forkpool.transport.failures import Failure
from forkpool.transport.pickling import Codec


class Dispatcher:
    def __init__(self, size: int, context: Any, options: Options) -> None:
        self._codec = Codec()
        self.backlog = Backlog(self._codec, options.standard)
        self.workers = Workers(size, context, options, self.backlog)
        self._streams: set[weakref.ref[Stream]] = set()  # unlike a WeakSet, it can be copied while others add
        self._requests: deque[Callable[[], None]] = deque()
        self.refusal: Callable[[], BaseException] | None = None  # set once the pool takes no more work
        self.asleep: list[bool] = []  # not empty while it must be woken
        self.broken: BrokenPool | None = None
        self._standard = options.standard
        self._cancelling = self._killing = self._leaving = False
        self._lends = options.task_timeout is None and options.task_allowance == UNLIMITED

    def start(self) -> None:
        self.workers.start(self)
        self.lane = Lane(self._codec, self.workers.link.wake)

    # For any thread.

    def wake(self) -> None:
        if sleep := self.asleep:
            self.workers.link.wake()
            sleep.clear()  # only now, as we might have been interrupted; and only this sleep, not the next

    def open_stream(self, style: int, function: Any) -> Stream:
        stream = Stream(style, function, self._codec, self.backlog.entries, self.wake)
        self._streams.add(weakref.ref(stream, self._streams.discard))
        if self.refusal is not None:  # looked at last, so that a stream is either refused or told of the pool's end
            raise self.refusal()
        return stream

    def request(self, action: Callable[[], None]) -> None:
        self._requests.append(action)
        self.wake()

    def close(self, cancel: bool = False) -> None:
        if cancel:
            self._cancelling = True
        if self.refusal is None:
            self.refusal = partial(RuntimeError, "cannot schedule new futures after shutdown")
        self.request(self.workers.recall_all if self._cancelling else _nothing)

    def terminate(self, number: int) -> None:
        """Cancel what has not started. Tell the running tasks to stop with one of the worker's signals, or SIGKILL."""
        self.workers.terminated = True
        if number == signal.SIGKILL:
            self._killing = True
        else:
            self._requests.append(partial(self.workers.stop_all, number))
        self.close(cancel=True)
        if self._killing and hasattr(self.workers, "link"):  # at once, in case our thread is held up
            self.workers.link.abort()

    def resize(self, size: int) -> None:
        self.request(partial(self._resize, size))

    # The thread.

    def run(self) -> None:
        crash = None
        try:
            while not self.workers.link.gone:
                self._turn()
        except BaseException as error:
            crash = BrokenPool(f"the pool's dispatcher failed: {error!r}")
            crash.__cause__ = Failure.caught(error).error
        try:
            ending = self.workers.end_keeper()
            self._conclude(crash or ending)
        finally:
            self.workers.release()

    def abandon(self, error: BaseException) -> None:
        """In place of `run`, for a pool that could not start."""
        broken = BrokenPool(f"the pool could not start: {error!r}")
        try:
            if hasattr(self.workers, "link"):
                self.workers.end_keeper()
            self._conclude(broken)
        finally:
            self.workers.release()

    def _turn(self) -> None:
        closing = self.refusal is not None  # read first: whatever was accepted before is in the backlog by now
        workers = self.workers
        entries, requests, idle = self.backlog.entries, self._requests, workers.idle
        while requests:
            requests.popleft()()
        if closing:
            self._wind_down()
        while idle and entries:
            workers.dispatch()
        if entries:
            self.backlog.capture_ahead(2 * workers.size + 1)
            self._commit_ahead()
            workers.meet_demand()
        if closing and not entries:
            self._wind_down()
        lending = idle and self._lends and not closing
        if lending:
            self.lane.lend(idle[-1].channel)
        self.asleep = [True]
        try:
            happened = workers.link.wait(0 if requests or (idle and entries) else workers.patience())
        finally:
            self.asleep = []
            if lending:
                self._end_loan()
        for event in happened:
            workers.handle(*event)
        workers.meet_deadlines()

    def _end_loan(self) -> None:
        task = self.lane.take_back()
        if self.lane.used:
            self.workers.idle[-1].setbacks = 0
        if task is not None:
            task._watch = None
            self.workers.take_over(task)

    def _resize(self, size: int) -> None:
        if not (self._leaving or self.workers.terminated or self.broken):
            self.workers.resize(size)

    def _commit_ahead(self) -> None:
        if self._standard and not self.workers.terminated:
            self.backlog.commit_ahead(self.workers.size + 1)

    def _wind_down(self) -> None:
        if self.broken is not None:
            self.backlog.fail_all(self.broken)
        elif self._cancelling:
            self._commit_ahead()
            self.backlog.cancel_all()
        if self.workers.terminated:
            self.backlog.fail_all(self.workers.stopped())
            if self._killing or not self.workers.seats:
                self.workers.link.abort()
        if self.workers.terminated or self._leaving or self.backlog.entries or self.workers.busy():
            return
        self._leaving = True
        self.workers.resize(0)
        try:
            self.workers.link.command(keeper.FINISH)
        except OSError:
            self.workers.link.abort()

    def _conclude(self, ending: BrokenPool) -> None:
        """The workers are dead. Give an outcome to everything that has none."""
        error: BaseException = self.broken or ending
        if self.workers.terminated:
            error = self.workers.stopped()
        elif not self._leaving:
            self.refusal = partial(_again, ending)
        self.workers.fail_running(error)
        if self._cancelling or (self._leaving and self.broken is None):
            self.backlog.cancel_all()
        self.backlog.fail_all(error)
        assert self.refusal is not None
        for stream in self._streams.copy():
            if living := stream():
                living.end(self.refusal())
        self._requests.clear()

    def on_broken(self, error: BrokenPool) -> None:
        """Tasks that are running may finish. All others fail."""
        if self.broken is None:
            self.broken = error
            self.refusal = partial(_again, error)
            self.workers.start_no_more()
            self._requests.append(self._wind_down)

    def disown(self) -> None:
        """In a fork of the owner."""
        self.refusal = partial(RuntimeError, "a pool can be used only by the process that made it")
        self.asleep = []
        if hasattr(self, "lane"):
            self.lane.abandon()


def _nothing() -> None:
    """A request that only keeps the thread from its sleep."""


def _again(error: BrokenPool) -> BrokenPool:
    """A copy to raise, so that tracebacks do not pile up on the original."""
    copy = BrokenPool(*error.args)
    copy.__cause__ = error.__cause__
    return copy
