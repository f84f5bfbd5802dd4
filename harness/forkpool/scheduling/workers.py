"""A pool's workers: when they start, which batch each holds, and what becomes of it if one is slow or dies.

A worker holds a batch on a short lease. When that runs out, the results so far are delivered and the tasks that have
not started are taken back. So nothing waits behind a slow task, and a worker that is on one needs no polling.

All of this runs on the dispatcher's thread.
"""

from __future__ import annotations

import signal
from contextlib import suppress
from functools import partial
from itertools import count
from time import monotonic
from typing import Any, Callable, Protocol

from forkpool.errors import BrokenPool, ExecutorTaskStopped, ExecutorWorkerLost, TaskStopped, TaskTimeout, WorkerLost
from forkpool.kernel import events, parcels
from forkpool.options import UNLIMITED, Options
from forkpool.scheduling.backlog import Backlog, Calls
from forkpool.scheduling.future import Task
from forkpool.scheduling.worker_seat import Worker
from forkpool.supervision import keeper
from forkpool.supervision.process_handle import ProcessHandle
from forkpool.supervision.seats import NEVER, SeatManager
from forkpool.supervision.starters import ForkStarter, Starter
from forkpool.transport import worker
from forkpool.transport.channel import LEAVE
from forkpool.transport.failures import Failure

GRACE_SECONDS = 2.0  # for a task that is told to stop to clean up, before its worker is killed
_LEASE_SECONDS = 0.005
_TRIM_SECONDS = 1.0
_HOLDING_SECONDS = 0.005


class Controls(Protocol):
    """What the workers ask of their dispatcher."""

    def request(self, action: Callable[[], None]) -> None: ...

    def terminate(self, number: int) -> None: ...

    def on_broken(self, error: BrokenPool) -> None: ...

    def disown(self) -> None: ...


class Workers(SeatManager[Worker]):
    _controls: Controls
    _starter: Starter

    def __init__(self, size: int, context: Any, options: Options, backlog: Backlog) -> None:
        super().__init__()
        self.size = size
        self.idle: list[Worker] = []
        self.terminated = False
        self._backlog = backlog
        self._codec = backlog.codec
        self._context = context
        self._options = options
        self._held_back: list[Worker] = []
        self._numbers = count()
        self._forks = context.get_start_method() == "fork"
        self.on_demand = options.standard and not self._forks
        self._closers: dict[int, set[int]] = {}  # by descriptor: the seats whose initializer has closed it

    # Starting.

    def start(self, controls: Controls) -> None:
        """Start the keeper and the first workers, which see the program as it is now."""
        options, began = self._options, monotonic()
        self._codec.survey_main(self._forks)
        reports_closing = options.standard and self._forks and options.task_allowance == UNLIMITED
        main, isolated = partial(worker.serve, options, self._codec, reports_closing), not options.standard
        self._controls = controls
        if self._forks:
            self._starter = ForkStarter(self._context, main, isolated)
        else:
            from forkpool.supervision.fresh_start import FreshStarter  # most programs need none of its imports

            first = 1 if self.on_demand else self.size
            self._starter = FreshStarter(self._context, main, isolated, first, self._codec.dumps)
        self.start_keeper(self._starter.start_keeper)
        # Forks are most of a short life. So one worker goes ahead, and the others come when there is work for them
        # or a few forks' time has passed. An initializer may be slow, and then they had better all begin at once.
        if self._forks and not options.standard and options.initializer is None:
            self._held_back = [Worker(next(self._numbers)) for _ in range(self.size - 1)]
            for seat in self._held_back:
                self.add(seat, _HOLDING_SECONDS + 4 * (monotonic() - began))
        self._grow(1 if self.on_demand else self.size)

    def expect(self, workers: int) -> None:
        """For any thread: this many more may soon start, and are to see the program as it is now."""
        if starter := getattr(self, "_starter", None):
            with suppress(OSError):  # they may never be needed, and if they are, their start tries again
                starter.expect(workers)

    def meet_demand(self) -> None:
        """For a backlog that no idle worker is left to take."""
        if self.on_demand and len(self.seats) < self.size:
            self._grow(self._backlog.waiting(self.size) + sum(seat.ready for seat in self.seats.values()))
        if self._held_back and (len(self._backlog.entries) > 1 or self.busy()):
            for seat in self._held_back:
                if not seat.filled:
                    self.set_deadline(seat, 0)
            self._held_back.clear()

    def resize(self, size: int) -> None:
        self.size = size
        spare = [seat for seat in self.seats.values() if seat.batch is None and not seat.dismissed]
        spare.sort(key=lambda seat: (seat.filled, seat.ready))
        for seat in spare[: max(0, self._staying() - self.size)]:
            self._send_away(seat)
        if not self.on_demand:
            self._grow(self.size)

    def _grow(self, wanted: int) -> None:
        for _ in range(min(wanted, self.size) - len(self.seats)):
            self.add(Worker(next(self._numbers)))

    def processes(self) -> dict[int, Any]:
        """The workers' `Process` objects by pid, if they are listed among the program's children."""
        handles = [seat.handle for seat in list(self.seats.values())]
        return {handle.pid: process for handle in handles if handle and (process := handle.process) and handle.pid}

    def _note_closing(self, seat: Worker, descriptor: int) -> None:
        """The standard executor has no keeper, whose copy would hold back an end of file or keep a port bound."""
        closers = self._closers.setdefault(descriptor, set())
        closers.add(seat.number)
        if closers >= self.seats.keys():
            with suppress(OSError):
                self.link.command(keeper.LET_GO, value=descriptor)

    # Working.

    def busy(self) -> bool:
        return any(seat.batch is not None for seat in self.seats.values())

    def dispatch(self) -> None:
        """Give an idle worker a batch from the front of the backlog."""
        seat = self.idle[-1]  # the one that worked last is the warmest
        batch = self._backlog.take(min(seat.allowance, seat.channel.most_tasks), len(self.idle))
        if batch is None:
            return
        loaded = seat.assign(batch)
        if not loaded:
            return
        self.idle.pop()
        if loaded > 1 or self._options.task_timeout or batch.time_limit():
            self.set_deadline(seat, _LEASE_SECONDS)
        else:
            seat.deadline = NEVER

    def take_over(self, task: Task[Any]) -> None:
        """The task that the express lane gave to the worker that was lent."""
        seat = self.idle.pop()
        seat.batch, seat.express, seat.deadline = Calls(self._backlog, [task]), True, NEVER
        seat.channel.begin_collecting()
        self.on_event(seat, events.ANSWERED, 0)

    def recall_all(self) -> None:
        for seat in self.seats.values():
            if seat.batch is not None:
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
            self.idle.append(seat)
            if seat.channel.swollen:
                self.set_deadline(seat, _TRIM_SECONDS)
            else:
                seat.deadline = NEVER

    def _staying(self) -> int:
        return sum(not seat.dismissed for seat in self.seats.values())

    def _send_away(self, seat: Worker) -> None:
        if seat in self.idle:
            self.idle.remove(seat)
        if seat.filled:
            seat.channel.ring(LEAVE)
        self.dismiss(seat, NEVER)

    # Stopping.

    def stop(self, task: Task[Any]) -> None:
        stopped = TaskStopped("the task was stopped")
        for seat in self.seats.values():
            if seat.batch is not None and seat.batch.holds(task):
                seat.recall(seat.batch)
                if seat.batch.holds(task):
                    self._kill(seat, stopped)
                    return
        if not self._backlog.cancel(task) and not task.done() and task in self._backlog.entries:  # it is committed
            self._backlog.entries.remove(task)
            self._backlog.fail(task, stopped)

    def stop_all(self, number: int) -> None:
        """Signal the running tasks, and give every worker the grace to leave."""
        self.size = 0
        self.idle.clear()
        for seat in list(self.seats.values()):
            if seat.batch is not None:
                seat.recall(seat.batch)
                if number == worker.TERMINATE:
                    seat.interruption = self.stopped()
            if seat.batch or (seat.filled and not seat.ready):
                self.send_signal(seat, number, keeper.SIGNAL_GROUP if number == signal.SIGINT else keeper.SIGNAL)
            elif seat.filled:
                seat.channel.ring(LEAVE)
            self.dismiss(seat, min(GRACE_SECONDS, seat.deadline - monotonic()) if seat.dismissed else GRACE_SECONDS)

    def stopped(self) -> TaskStopped:
        return (ExecutorTaskStopped if self._options.standard else TaskStopped)("the pool was terminated")

    def start_no_more(self) -> None:
        self.size = 0
        for seat in [seat for seat in self.seats.values() if not seat.filled]:
            self.dismiss(seat, 0)

    def fail_running(self, error: BaseException) -> None:
        """The workers are dead."""
        for seat in self.seats.values():
            if seat.batch is not None and seat.salvage(seat.batch):
                seat.batch.deliver([Failure(seat.verdict or error)] * len(seat.batch))

    def _kill(self, seat: Worker, verdict: BaseException) -> None:
        if seat.verdict is None:
            seat.verdict = verdict
            self.dismiss(seat, 0)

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
            request = self._controls.request
            seat.handle = ProcessHandle(process, lambda *call: request(partial(self._signal_worker, *call)))
        if successor:  # it will start in no time, so let it find its first batch waiting
            seat.early = True
            self.idle.insert(0, seat)
        return descriptors + more

    def unequip(self, seat: Worker) -> None:
        if seat in self.idle:
            self.idle.remove(seat)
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
        elif kind == events.CLOSED:
            self._note_closing(seat, value)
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
        if batch is not None:
            if seat.salvage(batch):
                deaths = batch.count_death()
                verdict = seat.verdict or (self.stopped() if self.terminated else None)
                if verdict is None and deaths <= self._options.retries:
                    seat.give_back(batch, 0, retry=True)
                else:
                    lost = ExecutorWorkerLost if self._options.standard else WorkerLost
                    batch.deliver([Failure(verdict or lost(seat.pid, exitcode, deaths))])
        elif not (seat.ready or seat.early) and (failure := seat.channel.read_note()):
            error = BrokenPool(f"the initializer raised {failure.error!r}")
            error.__cause__ = failure.error
            self.on_broken(error)
        if seat.ended_by_owner and not seat.dismissed:  # the way to end the standard executor's tasks
            self.on_broken(BrokenPool(f"the program ended worker {seat.pid} through its Process object"))
            self._controls.terminate(worker.TERMINATE)
        refill = len(self.seats) <= self.size
        seat.exited(exitcode, refill)
        return refill

    def on_broken(self, error: BrokenPool) -> None:
        self._controls.on_broken(error)

    def release(self, forked: bool = False) -> None:
        super().release(forked)
        if starter := vars(self).pop("_starter", None):
            starter.close()
        vars(self).pop("_controls", None)
        self._options = self._options._replace(initializer=None, initargs=())  # a queue there holds semaphores

    def disown(self) -> None:
        self._controls.disown()
        for seat in self.seats.values():
            seat.disown()
        super().disown()
