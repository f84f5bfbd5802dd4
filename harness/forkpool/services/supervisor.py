"""Producers and exactly N consumers, kept alive and counted apart. The queue between them is the user's."""

from __future__ import annotations

from time import monotonic
from typing import Any, Callable

from forkpool.options import check_callable, check_count, usable_processors
from forkpool.services.service import Incident, JobManager, JobSeat, Report, Service, entry_point, one_or_more, run_job
from forkpool.supervision.child import Child

_CONSUMER = -1  # its role; a producer's is its index
_ASKING_MILLISECONDS = 20
_BRIEF_SECONDS = 0.004


class Supervisor(Service):
    """Each job is a function of no arguments, or an object with `run()`, and has a process of its own.

    A producer that returns is done. One that crashes is started again. A consumer is replaced however it ends.

    drained: tells whether the queue is empty. It is asked once the producers are done, and then ends the run.
    grace: the seconds that each stage of a stop may take: the producers' return, the draining, the consumers' return.
    max_crashes: the crashes of one job in a row, each within a second of its start, that end the run with `BrokenPool`.
    on_incident: called with each `Incident`, instead of logging it.
    """

    def __init__(
        self,
        producers: Any,
        consumer: Any,
        *,
        consumers: int | None = None,
        drained: Callable[[], object] | None = None,
        grace: float = 10.0,
        max_crashes: int | None = 10,
        on_incident: Callable[[Incident], object] | None = None,
    ) -> None:
        super().__init__(grace, max_crashes, on_incident)
        self._jobs = [*one_or_more(producers), consumer]
        self._bodies = [entry_point("a producer", job) for job in self._jobs[:-1]] + [entry_point("consumer", consumer)]
        self._consumers = usable_processors() if consumers is None else check_count("consumers", consumers)
        if drained is not None:
            check_callable("drained", drained)
        self._drained = drained

    def _make_manager(self) -> _Manager:
        seats = [JobSeat(index, index, f"producer {index}") for index in range(len(self._jobs) - 1)]
        seats += [JobSeat(len(seats) + index, _CONSUMER, f"consumer {index}") for index in range(self._consumers)]
        return _Manager(self, seats)

    def _work(self, child: Child) -> int:
        return run_job(child, self._jobs[child.role], self._bodies[child.role])


def supervise(producers: Any, consumer: Any, **options: Any) -> Report:
    """Run a `Supervisor`, which describes the options."""
    return Supervisor(producers, consumer, **options).run()


class _Manager(JobManager[JobSeat]):
    def __init__(self, supervisor: Supervisor, seats: list[JobSeat]) -> None:
        self._seats = seats
        self._drained = supervisor._drained
        super().__init__(supervisor, supervisor._work)

    def serve(self) -> None:
        for seat in self._seats:
            self.add(seat)
        while (producers := self._producers()) and not self.link.gone:
            if self.draining:
                self.ask_to_stop(producers)
            if self._producers():
                self.step()
        self._await_empty_queue()
        self.ask_to_stop(list(self.seats.values()))
        while self.seats and not self.link.gone:
            self.step()

    def _producers(self) -> list[JobSeat]:
        return [seat for seat in self.seats.values() if seat.role != _CONSUMER]

    def _await_empty_queue(self) -> None:
        if self._drained is None:
            while not self.draining:
                self.step()
            return
        latest = None
        while self.seats and not self.link.gone and not self._drained():
            if self.draining:
                latest = latest or monotonic() + self.service.grace
                if monotonic() > latest:
                    return
            self.step(_ASKING_MILLISECONDS)

    def equip(self, seat: JobSeat) -> list[int]:
        return []

    def unequip(self, seat: JobSeat) -> None:
        return None

    def on_exit(self, seat: JobSeat, exitcode: int) -> bool:
        if not self.survives(seat, exitcode) or seat.dismissed:
            return False
        if exitcode == 0:
            # A consumer that does one job and returns is replaced at once. One that finds nothing to do must not spin.
            seat.setbacks = 2 if monotonic() - seat.began < _BRIEF_SECONDS else 0
            return seat.role == _CONSUMER
        return True
