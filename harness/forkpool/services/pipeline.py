"""Producers and consumers with our own bounded queue between them.

The producers are supervised jobs. The consumers are the workers of a pool, and the queue is one endless stream of
that pool, so an item is a task, with the same batching and the same cost of a death. Items stay pickled in the owner.
"""

from __future__ import annotations

import multiprocessing
import pickle
import time
from functools import partial
from typing import Any, Callable

from forkpool.errors import BrokenPool, TaskTimeout, WorkerLost
from forkpool.executor.pool import Pool
from forkpool.options import check_count, check_seconds, usable_processors
from forkpool.scheduling.stream import POOL_ENDED
from forkpool.services.producer import ProducerSeat, Resumable, produce
from forkpool.services.service import (
    STOPPED,
    Incident,
    JobManager,
    Report,
    Service,
    entry_point,
    forget_owners_handlers,
    heed_sigterm,
    one_or_more,
)
from forkpool.supervision.child import Child
from forkpool.transport import styles
from forkpool.transport.failures import Failure
from forkpool.transport.pickling import Codec

_GATHERING_SECONDS = 0.0001  # while items pour in: waking us for each would cost its producer more than sending it

_consumer: Callable[[Any], object]  # in a consumer's process


def _become_consumer(job: Any) -> None:
    global _consumer
    _consumer = entry_point("consumer", job)
    forget_owners_handlers()
    heed_sigterm(None)  # a service manager may send it to every process, and the queue is still to be drained


def _consume(pickled: bytes) -> None:
    _consumer(pickle.loads(pickled))


class Pipeline(Service):
    """Each producer returns an iterable of items, most simply by being a generator. The consumer takes one item.

    queue_size: how many items of each producer may wait, beyond one for each consumer. Then that producer waits.
    retries, max_tasks, task_timeout: as for `Pool`, with an item as the task.
    grace: the seconds that a producer has to return once it is asked to stop.
    max_crashes, on_incident: as for `Supervisor`.
    """

    def __init__(
        self,
        producers: Any,
        consumer: Any,
        *,
        consumers: int | None = None,
        queue_size: int = 1024,
        retries: int = 0,
        max_tasks: int | None = None,
        task_timeout: float | None = None,
        grace: float = 10.0,
        max_crashes: int | None = 10,
        on_incident: Callable[[Incident], object] | None = None,
    ) -> None:
        super().__init__(grace, max_crashes, on_incident)
        self._producers = one_or_more(producers)
        for job in self._producers:
            if not isinstance(job, Resumable):
                entry_point("a producer", job)
        entry_point("consumer", consumer)
        size = usable_processors() if consumers is None else check_count("consumers", consumers)
        self._allowance = check_count("queue_size", queue_size, least=0) + size
        self._start_pool = partial(
            Pool,
            size,
            multiprocessing.get_context("fork"),
            initializer=_become_consumer,
            initargs=(consumer,),
            retries=check_count("retries", retries, least=0),
            max_tasks=None if max_tasks is None else check_count("max_tasks", max_tasks),
            task_timeout=None if task_timeout is None else check_seconds("task_timeout", task_timeout),
        )

    def _make_manager(self) -> _Manager:
        return _Manager(self)

    def _produce(self, codec: Codec, child: Child) -> int:
        return produce(self._producers[child.role], codec, child)


def pipeline(producers: Any, consumer: Any, **options: Any) -> Report:
    """Run a `Pipeline`, which describes the options."""
    return Pipeline(producers, consumer, **options).run()


class _Manager(JobManager[ProducerSeat]):
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._held: dict[int, tuple[ProducerSeat, bytes]] = {}  # every unfinished item, by its index in the stream
        self._queued = 0
        self._woken = self._pool_ended = False
        codec = Codec()
        codec.survey_main(forks=True)
        super().__init__(pipeline, partial(pipeline._produce, codec))

    def serve(self) -> None:
        pool = self._pipeline._start_pool()
        try:
            self._stream = pool._dispatcher.open_stream(styles.ONE, _consume)
            self._stream.notify = self._wake_once
            self._flow()
        except BaseException:
            pool.terminate()
            raise
        pool.shutdown()

    def _flow(self) -> None:
        for index, job in enumerate(self._pipeline._producers):
            self.add(ProducerSeat(index, isinstance(job, Resumable), self._pipeline._allowance))
        outbox = self._stream.outbox
        while not self.link.gone:
            self._woken = False
            while not outbox.empty():
                self._account(*outbox.get())
            queued = self._queued
            for seat in self.seats.values():
                self._admit(seat)
                seat.grant()
            if self._queued > queued + 1:
                time.sleep(_GATHERING_SECONDS)
            if self.draining:
                self.ask_to_stop(list(self.seats.values()))
            if not self.seats:
                break
            self.step()
        for seat in self.seats.values():  # any that died with their keeper
            self._admit(seat)
        while self._held:
            self._account(*outbox.get())

    def _wake_once(self) -> None:
        if not self._woken:
            self._woken = True
            self.link.wake()

    def _admit(self, seat: ProducerSeat) -> None:
        stream, report = self._stream, self.service.report
        for whole, pickled in seat.receive():
            report.produced += 1
            if not whole:
                error = pickle.loads(pickled).error
                self.service.note(Incident("failed", f"an item of {seat.name} cannot be pickled", None, error))
            elif self._pool_ended:
                self._note_failure(pickled, self.failure)
            else:
                seat.unfinished += 1
                self._held[self._queued] = seat, pickled
                self._queued += 1
                stream.inbox.append(pickled)
        if stream.inbox and not stream.listed:
            stream.announce()

    def _account(self, start: int, payload: Any) -> None:
        if start == POOL_ENDED:
            self._pool_ended = True
            self.on_broken(payload)
            outcomes: Any = [(index, Failure(payload)) for index in self._held]
        else:
            outcomes = enumerate(payload, start)
        for index, outcome in outcomes:
            seat, pickled = self._held.pop(index)
            seat.unfinished -= 1
            if outcome is None:
                self.service.report.consumed += 1
            else:
                self._note_failure(pickled, outcome.error)

    def _note_failure(self, pickled: bytes, error: BaseException | None) -> None:
        try:
            item = pickle.loads(pickled)
        except Exception:
            item = pickled
        if isinstance(error, (WorkerLost, TaskTimeout, BrokenPool)):
            self.service.note(Incident("lost", f"item {item!r:.200} was lost", item, error))
        else:
            self.service.note(Incident("failed", f"item {item!r:.200} failed", item, error))

    def equip(self, seat: ProducerSeat) -> list[int]:
        descriptor = seat.connect()
        assert seat.connection is not None
        self.link.watch(seat.connection.fileno())
        return [descriptor]

    def unequip(self, seat: ProducerSeat) -> None:
        if seat.connection is not None:
            self.link.unwatch(seat.connection.fileno())
        seat.disconnect()

    def on_exit(self, seat: ProducerSeat, exitcode: int) -> bool:
        self._admit(seat)
        if exitcode == 0:
            return False
        again = self.survives(seat, exitcode) and not seat.dismissed
        if seat.ready and not seat.resumable and (again or exitcode != STOPPED):
            message = f"{seat.name} has no cursor and did not finish: items may be missing or repeated"
            self.service.note(Incident("gap", message))
        return again
