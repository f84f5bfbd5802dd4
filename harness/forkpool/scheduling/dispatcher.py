"""The owner's one thread for a pool: it hands batches to idle workers and turns what comes back into outcomes.

All of the pool's state belongs to this thread. Other threads only append to a deque or set a flag, and then wake it;
or they use the express lane while it sleeps. They hold no lock of the pool's, so a signal handler or a finaliser may
call the pool at any moment, and a KeyboardInterrupt cannot leave anything half done.

A worker holds a batch on a short lease. When that runs out, the results so far are delivered and the tasks that have
not started are taken back. So nothing waits behind a slow task, and a worker that is on one needs no polling.
"""

from __future__ import annotations

import weakref
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import count
from time import monotonic
from typing import Any, Callable

from forkpool.errors import BrokenPool, TaskStopped, TaskTimeout, WorkerLost
from forkpool.kernel import events
from forkpool.options import UNLIMITED, Options
from forkpool.scheduling.backlog import Backlog, Calls
from forkpool.scheduling.express import Lane
from forkpool.scheduling.future import Task
from forkpool.scheduling.stream import Stream
from forkpool.scheduling.worker_seat import Worker
from forkpool.supervision import keeper
from forkpool.supervision.seats import NEVER, SeatManager
from forkpool.transport import worker
from forkpool.transport.channel import BATCH, LEAVE, Channel
from forkpool.transport.pickling import Codec, Failure

_LEASE_SECONDS = 0.005
_TRIM_SECONDS = 1.0
_HOLDING_SECONDS = 0.005
_LEAVING_SECONDS = 5.0  # for an idle worker to flush its output, or a new one to finish its initializer


class Dispatcher(SeatManager[Worker]):
    def __init__(self, size: int, options: Options) -> None:
        self.size = size
        self.backlog = Backlog()
        self._streams: set[weakref.ref[Stream]] = set()  # unlike a WeakSet, it can be copied while others add
        self._requests: deque[Callable[[], None]] = deque()
        self.refusal: Callable[[], BaseException] | None = None  # set once the pool takes no more work
        self.asleep: list[bool] = []  # not empty while it must be woken
        self._options = options
        self._codec = Codec()
        self._idle: list[Worker] = []
        self._numbers = count()
        self._cancelling = self._terminated = self._leaving = False
        self._broken: BrokenPool | None = None
        began = monotonic()
        super().__init__(partial(worker.serve, options, self._codec), options.spawn)
        self.lane = Lane(self._codec, self.link.wake)
        self._lends = options.task_timeout is None and options.task_allowance == UNLIMITED
        # Forks are most of a short life. So one worker goes ahead, and the others come when there is work for them
        # or a few forks' time has passed. An initializer may be slow, and then they had better all begin at once.
        self._held_back = [] if options.initializer else [Worker(next(self._numbers)) for _ in range(size - 1)]
        for seat in self._held_back:
            self.add(seat, _HOLDING_SECONDS + 4 * (monotonic() - began))
        self.resize(size)

    # For any thread.

    def wake(self) -> None:
        if sleep := self.asleep:
            self.link.wake()
            sleep.clear()  # only now, as we might have been interrupted; and only this sleep, not the next

    def open_stream(self, style: int, function: Any) -> Stream:
        stream = Stream(style, function, self.backlog.entries, self.wake)
        self._streams.add(weakref.ref(stream, self._streams.discard))
        if self.refusal is not None:  # looked at last, so that a stream is either refused or told of the pool's end
            raise self.refusal()
        return stream

    def request(self, action: Callable[[], None]) -> None:
        self._requests.append(action)
        self.wake()

    def close(self, cancel: bool = False, terminate: bool = False) -> None:
        if cancel or terminate:
            self._cancelling = True
        if self.refusal is None:
            self.refusal = partial(RuntimeError, "cannot schedule new futures after shutdown")
        if terminate:
            self._terminated = True
            self.link.abort()
        self.request(self._recall_all)

    # The thread.

    def run(self) -> None:
        crash = None
        try:
            while not self.link.gone:
                self._turn()
        except BaseException as error:
            crash = BrokenPool(f"the pool's dispatcher failed: {error!r}")
            crash.__cause__ = Failure.caught(error).error
        try:
            ending = self.end_keeper()
            self._conclude(crash or ending)
        finally:
            self.release()

    def _turn(self) -> None:
        closing = self.refusal is not None  # read first: whatever was accepted before is in the backlog by now
        entries, requests, idle = self.backlog.entries, self._requests, self._idle
        while requests:
            requests.popleft()()
        if closing:
            self._wind_down()
        while idle and entries:
            self._dispatch()
        if self._held_back and entries and (len(entries) > 1 or self._busy()):
            self._start_held_back()
        if closing and not entries:
            self._wind_down()
        lending = idle and self._lends and not closing
        if lending:
            self.lane.lend(idle[-1].channel)
        self.asleep = [True]
        try:
            happened = self.link.wait(0 if requests or (idle and entries) else self.patience())
        finally:
            self.asleep = []
            if lending:
                self._end_loan(idle[-1])
        for event in happened:
            self.handle(*event)
        self.meet_deadlines()

    def _busy(self) -> bool:
        return any(seat.batch is not None for seat in self.seats.values())

    def _start_held_back(self) -> None:
        while self._held_back:
            seat = self._held_back.pop()
            if not seat.filled:
                self.set_deadline(seat, 0)

    def _end_loan(self, seat: Worker) -> None:
        task = self.lane.take_back()
        if self.lane.used:
            seat.setbacks = 0
        if task is not None:
            task.watch = None
            self._idle.pop()
            seat.batch, seat.express, seat.deadline = Calls(self.backlog, [task]), True, NEVER
            seat.channel.begin_collecting()
            self.on_event(seat, events.ANSWERED, 0)

    def _dispatch(self) -> None:
        seat = self._idle[-1]  # the one that worked last is the warmest
        batch = self.backlog.take(seat.allowance, len(self._idle))
        if batch is None:
            return
        try:
            loaded = seat.channel.load(worker.head(self._codec, batch.style, batch.function), batch.items())
        except BaseException as error:
            batch.give_back(1)
            batch.deliver([Failure.caught(error)])
            batch.pace.size = 1
            return
        seat.channel.ring(BATCH)
        self._idle.pop()
        seat.batch, seat.overdue, seat.express = batch, False, False
        if loaded < len(batch):
            batch.give_back(loaded)
            batch.pace.size = loaded
        if loaded > 1 or self._options.task_timeout or batch.time_limit():
            self.set_deadline(seat, _LEASE_SECONDS)
        else:
            seat.deadline = NEVER

    def _recall_all(self) -> None:
        for seat in self.seats.values():
            if self._cancelling and seat.batch is not None:
                seat.recall(seat.batch)

    def _rest(self, seat: Worker) -> None:
        """Find the next thing for a worker that has no batch."""
        if seat.dismissed:
            return
        if not seat.allowance:  # it leaves by itself
            self.dismiss(seat, _LEAVING_SECONDS)
        elif len(self.seats) > self.size and self._staying() > self.size:
            self._send_away(seat)
        else:
            self._idle.append(seat)
            if seat.channel.swollen:
                self.set_deadline(seat, _TRIM_SECONDS)
            else:
                seat.deadline = NEVER

    def _staying(self) -> int:
        return sum(not seat.dismissed for seat in self.seats.values())

    def _send_away(self, seat: Worker) -> None:
        if seat in self._idle:
            self._idle.remove(seat)
        if seat.filled:
            seat.channel.ring(LEAVE)
        self.dismiss(seat, _LEAVING_SECONDS)

    def _kill(self, seat: Worker, verdict: BaseException) -> None:
        if seat.verdict is None:
            seat.verdict = verdict
            self.dismiss(seat, 0)

    def _wind_down(self) -> None:
        if self._broken is not None:
            self.backlog.fail_all(self._broken)
        elif self._cancelling:
            self.backlog.cancel_all()
        if self._leaving or self.backlog.entries or self._busy():
            return
        self._leaving = True
        self.resize(0)
        try:
            self.link.command(keeper.FINISH)
        except OSError:
            self.link.abort()

    def _conclude(self, ending: BrokenPool) -> None:
        """The workers are dead. Give an outcome to everything that has none."""
        error: BaseException = self._broken or ending
        if self._terminated:
            error = TaskStopped("the pool was terminated")
        elif not self._leaving:
            self.refusal = partial(_again, ending)
        for seat in self.seats.values():
            if seat.batch is not None and seat.salvage(seat.batch):
                seat.batch.deliver([Failure(seat.verdict or error)] * len(seat.batch))
        if self._cancelling or (self._leaving and self._broken is None):
            self.backlog.cancel_all()
        self.backlog.fail_all(error)
        assert self.refusal is not None
        for stream in self._streams.copy():
            if living := stream():
                living.end(self.refusal())
        self._idle.clear()
        self._requests.clear()

    # Requests.

    def resize(self, size: int) -> None:
        self.size = 0 if self._leaving else size
        spare = [seat for seat in self.seats.values() if seat.batch is None and not seat.dismissed]
        spare.sort(key=lambda seat: (seat.filled, seat.ready))
        for seat in spare[: max(0, self._staying() - self.size)]:
            self._send_away(seat)
        for _ in range(self.size - len(self.seats)):
            self.add(Worker(next(self._numbers)))

    def stop(self, task: Task[Any]) -> None:
        stopped = TaskStopped("the task was stopped")
        for seat in self.seats.values():
            if seat.batch is not None and seat.batch.holds(task):
                seat.recall(seat.batch)
                if seat.batch.holds(task):
                    self._kill(seat, stopped)
                    return
        if not self.backlog.cancel(task) and not task.done() and task in self.backlog.entries:  # it awaits a retry
            self.backlog.entries.remove(task)
            Calls(self.backlog, [task]).deliver([Failure(stopped)])

    # What the seat manager asks of us.

    def equip(self, seat: Worker) -> int:
        seat.channel = Channel(self._codec)
        seat.allowance = self._options.task_allowance
        return seat.channel.descriptor

    def unequip(self, seat: Worker) -> None:
        seat.batch = seat.verdict = None
        if channel := vars(seat).pop("channel", None):
            channel.close()

    def on_event(self, seat: Worker, kind: int, value: int) -> None:
        batch = seat.batch
        if kind == events.ANSWERED:
            if batch is None or not seat.express:
                return
            seat.collect(batch)
            if batch:
                return
        elif batch is not None:
            finished = seat.collect(batch)
            if not seat.overdue:
                batch.pace.observe(finished, value)
            if batch:  # the worker ended the batch early, because its results were large
                batch.give_back(0)
                batch.pace.size = max(finished, 1)
        seat.batch = None
        self._rest(seat)

    def on_deadline(self, seat: Worker) -> None:
        batch = seat.batch
        if batch is None:
            seat.channel.trim()
        elif not seat.overdue:
            batch.pace.size = max(1, seat.recall(batch) // 4)
            seat.overdue = True
            if batch and (limit := batch.time_limit() or self._options.task_timeout):
                self.set_deadline(seat, limit)
        elif not seat.collect(batch) and batch:
            limit = batch.time_limit() or self._options.task_timeout
            self._kill(seat, TaskTimeout(f"the task ran for more than {limit:g} s"))

    def on_exit(self, seat: Worker, exitcode: int) -> bool:
        batch = seat.batch
        if seat in self._idle:
            self._idle.remove(seat)
        elif batch is not None:
            if seat.salvage(batch):
                deaths = batch.count_death()
                if seat.verdict is None and deaths <= self._options.retries:
                    batch.give_back(0)
                else:
                    batch.deliver([Failure(seat.verdict or WorkerLost(seat.pid, exitcode, deaths))])
        elif not seat.ready and (failure := seat.channel.read_note()):
            error = BrokenPool(f"the initializer raised {failure.error!r}")
            error.__cause__ = failure.error
            self.on_broken(error)
        return self._broken is None and len(self.seats) <= self.size

    def on_broken(self, error: BrokenPool) -> None:
        """Tasks that are running may finish. All others fail."""
        if self._broken is None:
            self._broken = error
            self.refusal = partial(_again, error)
            self.size = 0
            for seat in [seat for seat in self.seats.values() if not seat.filled]:
                self.dismiss(seat, 0)
            self._requests.append(self._wind_down)

    def disown(self) -> None:
        self.refusal = partial(RuntimeError, "a pool can be used only by the process that made it")
        self.asleep = []
        super().disown()
        with suppress(AttributeError):  # the fork came in the midst of our own start
            self.lane.abandon()


def _again(error: BrokenPool) -> BrokenPool:
    """A copy to raise, so that tracebacks do not pile up on the original."""
    copy = BrokenPool(*error.args)
    copy.__cause__ = error.__cause__
    return copy
