"""The owner's one thread for a pool: it hands batches to idle workers and turns what comes back into outcomes.

All of the pool's state belongs to this thread. Other threads only append to a deque or set a flag, and then wake it;
or they use the express lane while it sleeps. They hold no lock of the pool's, so a signal handler or a finaliser may
call the pool at any moment, and a KeyboardInterrupt cannot leave anything half done.

A worker holds a batch on a short lease. When that runs out, the results so far are delivered and the tasks that have
not started are taken back. So nothing waits behind a slow task, and a worker that is on one needs no polling.
"""

from __future__ import annotations

import signal
import weakref
from collections import deque
from functools import partial
from itertools import count
from time import monotonic
from typing import Any, Callable

from forkpool.errors import BrokenPool, ExecutorTaskStopped, ExecutorWorkerLost, TaskStopped, TaskTimeout, WorkerLost
from forkpool.kernel import events, parcels
from forkpool.options import UNLIMITED, Options
from forkpool.scheduling.backlog import Backlog, Calls
from forkpool.scheduling.express import Lane
from forkpool.scheduling.future import Task
from forkpool.scheduling.stream import Stream
from forkpool.scheduling.worker_seat import Worker
from forkpool.supervision import keeper
from forkpool.supervision.process_handle import ProcessHandle
from forkpool.supervision.seats import NEVER, SeatManager
from forkpool.supervision.starters import ForkStarter, Starter
from forkpool.transport import worker
from forkpool.transport.channel import LEAVE
from forkpool.transport.failures import Failure
from forkpool.transport.pickling import Codec

GRACE_SECONDS = 2.0  # for a task that is told to stop to clean up, before its worker is killed
_LEASE_SECONDS = 0.005
_TRIM_SECONDS = 1.0
_HOLDING_SECONDS = 0.005
_TERMINATED = "the pool was terminated"


class Dispatcher(SeatManager[Worker]):
    def __init__(self, size: int, context: Any, options: Options) -> None:
        super().__init__()
        self.size = size
        self._codec = Codec()
        self.backlog = Backlog(self._codec, options.standard)
        self._streams: set[weakref.ref[Stream]] = set()  # unlike a WeakSet, it can be copied while others add
        self._requests: deque[Callable[[], None]] = deque()
        self.refusal: Callable[[], BaseException] | None = None  # set once the pool takes no more work
        self.asleep: list[bool] = []  # not empty while it must be woken
        self.broken: BrokenPool | None = None
        self._context = context
        self._options = options
        self._idle: list[Worker] = []
        self._held_back: list[Worker] = []
        self._numbers = count()
        self._cancelling = self._terminated = self._killing = self._leaving = False
        self._forks = context.get_start_method() == "fork"
        self._on_demand = options.standard and not self._forks
        self._lends = options.task_timeout is None and options.task_allowance == UNLIMITED
        self._stopped = ExecutorTaskStopped if options.standard else TaskStopped
        self._lost = ExecutorWorkerLost if options.standard else WorkerLost

    def start(self) -> None:
        """Start the keeper and the first workers, which see the program as it is now."""
        options, began = self._options, monotonic()
        self._codec.survey_main(self._forks)
        main, isolated = partial(worker.serve, options, self._codec), not options.standard
        self._starter: Starter
        if self._forks:
            self._starter = ForkStarter(self._context, main, isolated)
        else:
            from forkpool.supervision.fresh_start import FreshStarter  # most programs need none of its imports

            self._starter = FreshStarter(self._context, main, isolated, self.size, self._codec.dumps)
        self.start_keeper(self._starter.start_keeper)
        self.lane = Lane(self._codec, self.link.wake)
        # Forks are most of a short life. So one worker goes ahead, and the others come when there is work for them
        # or a few forks' time has passed. An initializer may be slow, and then they had better all begin at once.
        if self._forks and not options.standard and options.initializer is None:
            self._held_back = [Worker(next(self._numbers)) for _ in range(self.size - 1)]
            for seat in self._held_back:
                self.add(seat, _HOLDING_SECONDS + 4 * (monotonic() - began))
        self._grow(1 if self._on_demand else self.size)

    # For any thread.

    def wake(self) -> None:
        if sleep := self.asleep:
            self.link.wake()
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
        self.request(self._recall_all)

    def terminate(self, number: int) -> None:
        """Cancel what has not started. Tell the running tasks to stop with one of the worker's signals, or SIGKILL."""
        self._terminated = True
        if number == signal.SIGKILL:
            self._killing = True
        else:
            self._requests.append(partial(self._stop_all, number))
        self.close(cancel=True)
        if self._killing and hasattr(self, "link"):  # at once, in case our thread is held up
            self.link.abort()

    def processes(self) -> dict[int, Any]:
        """The workers' `Process` objects by pid, if they are listed among the program's children."""
        handles = [seat.handle for seat in list(self.seats.values())]
        return {handle.pid: process for handle in handles if handle and (process := handle.process) and handle.pid}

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

    def abandon(self, error: BaseException) -> None:
        """In place of `run`, for a pool that could not start, or was closed before it had to."""
        broken = BrokenPool(f"the pool could not start: {error!r}")
        try:
            if hasattr(self, "link"):
                self.end_keeper()
            self._conclude(broken)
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
        if entries:
            self.backlog.capture_ahead(2 * self.size + 1)
            self._commit_ahead()
            if self._on_demand and len(self.seats) < self.size:
                self._grow(self.backlog.waiting(self.size) + sum(seat.ready for seat in self.seats.values()))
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

    def _commit_ahead(self) -> None:
        if self._options.standard and not self._terminated:
            self.backlog.commit_ahead(self.size + 1)

    def _busy(self) -> bool:
        return any(seat.batch is not None for seat in self.seats.values())

    def _grow(self, wanted: int) -> None:
        for _ in range(min(wanted, self.size) - len(self.seats)):
            self.add(Worker(next(self._numbers)))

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
            task._watch = None
            self._idle.pop()
            seat.batch, seat.express, seat.deadline = Calls(self.backlog, [task]), True, NEVER
            seat.channel.begin_collecting()
            self.on_event(seat, events.ANSWERED, 0)

    def _dispatch(self) -> None:
        seat = self._idle[-1]  # the one that worked last is the warmest
        batch = self.backlog.take(min(seat.allowance, seat.channel.most_tasks), len(self._idle))
        if batch is None:
            return
        loaded = seat.assign(batch)
        if not loaded:
            return
        self._idle.pop()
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
            seat.channel.ring(LEAVE)
        elif not seat.allowance:  # it leaves by itself
            self.dismiss(seat, NEVER)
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
        self.dismiss(seat, NEVER)

    def _kill(self, seat: Worker, verdict: BaseException) -> None:
        if seat.verdict is None:
            seat.verdict = verdict
            self.dismiss(seat, 0)

    def _stop_all(self, number: int) -> None:
        self.size = 0
        self._idle.clear()
        for seat in list(self.seats.values()):
            if seat.batch is not None:
                seat.recall(seat.batch)
                if number == worker.TERMINATE:
                    seat.interruption = self._stopped(_TERMINATED)
            if seat.batch or (seat.filled and not seat.ready):
                self.send_signal(seat, number, keeper.SIGNAL_GROUP if number == signal.SIGINT else keeper.SIGNAL)
            elif seat.filled:
                seat.channel.ring(LEAVE)
            self.dismiss(seat, min(GRACE_SECONDS, seat.deadline - monotonic()) if seat.dismissed else GRACE_SECONDS)

    def _wind_down(self) -> None:
        if self.broken is not None:
            self.backlog.fail_all(self.broken)
        elif self._cancelling:
            self._commit_ahead()
            self.backlog.cancel_all()
        if self._terminated:
            self.backlog.fail_all(self._stopped(_TERMINATED))
            if self._killing or not self.seats:
                self.link.abort()
        if self._terminated or self._leaving or self.backlog.entries or self._busy():
            return
        self._leaving = True
        self.resize(0)
        try:
            self.link.command(keeper.FINISH)
        except OSError:
            self.link.abort()

    def _conclude(self, ending: BrokenPool) -> None:
        """The workers are dead. Give an outcome to everything that has none."""
        error: BaseException = self.broken or ending
        if self._terminated:
            error = self._stopped(_TERMINATED)
        elif not self._leaving:
            self.refusal = partial(_again, ending)
        for seat in self.seats.values():
            if seat.batch is not None and seat.salvage(seat.batch):
                seat.batch.deliver([Failure(seat.verdict or error)] * len(seat.batch))
        if self._cancelling or (self._leaving and self.broken is None):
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
        self.size = 0 if self._leaving or self._terminated else size
        spare = [seat for seat in self.seats.values() if seat.batch is None and not seat.dismissed]
        spare.sort(key=lambda seat: (seat.filled, seat.ready))
        for seat in spare[: max(0, self._staying() - self.size)]:
            self._send_away(seat)
        if not self._on_demand:
            self._grow(self.size)

    def stop(self, task: Task[Any]) -> None:
        stopped = TaskStopped("the task was stopped")
        for seat in self.seats.values():
            if seat.batch is not None and seat.batch.holds(task):
                seat.recall(seat.batch)
                if seat.batch.holds(task):
                    self._kill(seat, stopped)
                    return
        if not self.backlog.cancel(task) and not task.done() and task in self.backlog.entries:  # it is committed
            self.backlog.entries.remove(task)
            self.backlog.fail(task, stopped)

    def _signal_worker(self, handle: ProcessHandle, number: int) -> None:
        for seat in self.seats.values():
            if seat.handle is handle:
                seat.ended_by_owner |= number != signal.SIGINT
                self.send_signal(seat, number)

    # What the seat manager asks of us.

    def equip(self, seat: Worker) -> list[int]:
        options = self._options
        seat.allowance = options.task_allowance
        successor = seat.has_channel() and self._forks and options.initializer is None
        descriptors = seat.connect(self._codec, options.standard)
        try:
            process, seat.role, more = self._starter.launch()
        except BaseException:
            parcels.close_all(descriptors)
            raise
        if options.standard:
            seat.handle = ProcessHandle(process, lambda *call: self.request(partial(self._signal_worker, *call)))
        if successor:  # it will start in no time, so let it find its first batch waiting
            seat.early = True
            self._idle.insert(0, seat)
        return descriptors + more

    def unequip(self, seat: Worker) -> None:
        if seat in self._idle:
            self._idle.remove(seat)
        elif seat.early and seat.batch is not None and not seat.ready:  # it was never forked
            seat.give_back(seat.batch, 0)
        seat.vacate()

    def on_event(self, seat: Worker, kind: int, value: int) -> None:
        batch = seat.batch
        if kind in (events.BORN, events.READY):
            if seat.handle is not None:
                seat.handle.born(value)
            if kind == events.BORN or seat.early:
                return
        elif kind == events.ANSWERED:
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
                seat.give_back(batch, 0)
                batch.pace.size = max(finished, 1)
        seat.batch = None
        self._rest(seat)

    def on_deadline(self, seat: Worker) -> None:
        batch = seat.batch
        if batch is None:
            seat.channel.trim()
        elif not seat.ready:  # its task's time has not begun
            seat.recall(batch)
            self.set_deadline(seat, _LEASE_SECONDS)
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
                verdict = seat.verdict or (self._stopped(_TERMINATED) if self._terminated else None)
                if verdict is None and deaths <= self._options.retries:
                    seat.give_back(batch, 0, retry=True)
                else:
                    batch.deliver([Failure(verdict or self._lost(seat.pid, exitcode, deaths))])
        elif not seat.ready and (failure := seat.channel.read_note()):
            error = BrokenPool(f"the initializer raised {failure.error!r}")
            error.__cause__ = failure.error
            self.on_broken(error)
        if seat.ended_by_owner and not self._terminated:  # the way to end the standard executor's tasks
            self.on_broken(BrokenPool(f"the program ended worker {seat.pid} through its Process object"))
            self.terminate(worker.TERMINATE)
        refill = self.broken is None and len(self.seats) <= self.size
        seat.exited(exitcode, refill)
        return refill

    def on_broken(self, error: BrokenPool) -> None:
        """Tasks that are running may finish. All others fail."""
        if self.broken is None:
            self.broken = error
            self.refusal = partial(_again, error)
            self.size = 0
            for seat in [seat for seat in self.seats.values() if not seat.filled]:
                self.dismiss(seat, 0)
            self._requests.append(self._wind_down)

    def release(self, forked: bool = False) -> None:
        if starter := vars(self).pop("_starter", None):
            starter.close()
        self._options = self._options._replace(initializer=None, initargs=())  # a queue there holds semaphores
        super().release(forked)

    def disown(self) -> None:
        self.refusal = partial(RuntimeError, "a pool can be used only by the process that made it")
        self.asleep = []
        for seat in self.seats.values():
            seat.disown()
        super().disown()
        if hasattr(self, "lane"):
            self.lane.abandon()


def _again(error: BrokenPool) -> BrokenPool:
    """A copy to raise, so that tracebacks do not pile up on the original."""
    copy = BrokenPool(*error.args)
    copy.__cause__ = error.__cause__
    return copy
