"""What `supervise` and `pipeline` share: long-lived jobs that are restarted when they crash, until told to stop."""

from __future__ import annotations

import logging
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing import process, util
from time import monotonic
from typing import Any, Callable, NamedTuple, TypeVar

from forkpool.errors import BrokenPool, describe_exit
from forkpool.kernel import events, linux
from forkpool.options import UNLIMITED, check_callable, check_count, check_seconds
from forkpool.supervision.child import Child, ChildMain, flush_output, reseed
from forkpool.supervision.seats import Seat, SeatManager
from forkpool.supervision.starters import fork_keeper

STOPPED = 128 + signal.SIGTERM  # the status of a job that returned because it was asked to
_SETTLED_SECONDS = 1.0  # a crash after this long is not part of a crash loop
_KEPT_INCIDENTS = 1000

_asked_to_stop: list[bool] = []


def stopping() -> bool:
    """In a producer or consumer: whether it has been asked to finish what it is doing and return."""
    linux.run_pending_handlers()
    return bool(_asked_to_stop)


class Incident(NamedTuple):
    """Something that went wrong, though the service went on."""

    kind: str  # "crash", "gap", "failed" or "lost"
    message: str
    item: Any = None
    error: BaseException | None = None


class Report:
    """What happened in one run. The counts of items are 0 where the queue is the user's."""

    def __init__(self) -> None:
        self.produced = 0
        self.consumed = 0
        self.counts = {"crash": 0, "gap": 0, "failed": 0, "lost": 0}
        self.incidents: deque[Incident] = deque(maxlen=_KEPT_INCIDENTS)
        self.stopped = False  # by `stop` or SIGTERM, rather than by running out of work

    def __repr__(self) -> str:
        return f"<Report produced={self.produced} consumed={self.consumed} stopped={self.stopped} {self.counts}>"


def entry_point(name: str, job: Any) -> Callable[..., Any]:
    """A job is a plain function, or an object with `run()`."""
    run: Callable[..., Any] = getattr(job, "run", job)
    if not callable(run) or (isinstance(job, type) and run is not job):
        raise TypeError(f"{name} must be a function or an object with run(), not {job!r}")
    return run


def one_or_more(producers: Any) -> list[Any]:
    listed = list(producers) if type(producers) in (list, tuple) else [producers]
    if not listed:
        raise ValueError("producers must not be empty")
    return listed


def heed_sigterm(job: Any) -> None:
    """From now on SIGTERM sets `stopping()`, and calls the job's `stop()` if it has one."""

    def handle(*_: object) -> None:
        _asked_to_stop.append(True)
        if callable(stop := getattr(job, "stop", None)):
            stop()

    _asked_to_stop.clear()
    signal.signal(signal.SIGTERM, handle)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])


def forget_owners_handlers() -> None:
    """The owner's way of stopping is wrong for a job. Other handlers are inherited."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _job_process(child: Child) -> Iterator[None]:
    """Keeps inherited queues, locks and managers working. Unlike a pool's worker, a job may read the program's stdin,
    and one that has crashed is not kept from its restart by a thread that it started."""
    forget_owners_handlers()
    child.accept_signals()
    reseed()
    process._children = set()  # type: ignore[attr-defined]
    util._finalizer_registry.clear()  # type: ignore[attr-defined]
    util._run_after_forkers()  # type: ignore[attr-defined]
    try:
        yield
    finally:
        util._run_finalizers()  # type: ignore[attr-defined]  # a queue's last items are with its feeder thread
        flush_output()


def run_job(child: Child, job: Any, body: Callable[[], object]) -> int:
    """The life of a supervised process. Status 0 means that the job ran to its natural end."""
    with _job_process(child):
        heed_sigterm(job)
        child.announce(events.READY)
        try:
            body()
        except SystemExit as exit:
            if not isinstance(exit.code, (int, type(None))):
                raise  # a message, to be printed
            if exit.code:
                return exit.code
    return STOPPED if stopping() else 0


class JobSeat(Seat):
    """The seat of one job."""

    def __init__(self, number: int, role: int, name: str) -> None:
        super().__init__(number, role)
        self.name = name
        self.began = 0.0
        self.crashes = 0  # in a row


class Service:
    """The settings and the controls of one run."""

    def __init__(self, grace: float, max_crashes: int | None, on_incident: Callable[[Incident], object] | None) -> None:
        if on_incident is not None:
            check_callable("on_incident", on_incident)
        self.grace = check_seconds("grace", grace)
        self.max_crashes = UNLIMITED if max_crashes is None else check_count("max_crashes", max_crashes)
        self.report = Report()
        self._on_incident = on_incident
        self._manager: JobManager[Any] | None = None
        self._started = False

    def run(self) -> Report:
        """Run until the work is done, `stop` is called or, in the main thread, SIGTERM comes."""
        if self._started:
            raise RuntimeError("a service runs only once")
        self._started = True
        with self._stopped_by_sigterm():
            self._manager = manager = self._make_manager()
            try:
                manager.serve()
            finally:
                manager.close()
        if manager.failure is not None:
            raise manager.failure
        return self.report

    def stop(self) -> None:
        """Begin to drain. Safe in any thread or signal handler."""
        self.report.stopped = True
        if self._manager is not None:
            self._manager.link.wake()

    def note(self, incident: Incident) -> None:
        self.report.counts[incident.kind] += 1
        self.report.incidents.append(incident)
        if self._on_incident is None:
            logging.getLogger("forkpool").warning("%s", incident.message, exc_info=incident.error)
        else:
            self._on_incident(incident)

    def _make_manager(self) -> JobManager[Any]:
        raise NotImplementedError

    @contextmanager
    def _stopped_by_sigterm(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield
            return
        previous = signal.signal(signal.SIGTERM, lambda *_: self.stop())
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL if previous is None else previous)


_P = TypeVar("_P", bound=JobSeat)


class JobManager(SeatManager[_P]):
    """The processes of a service, driven by the thread that called `run`."""

    def __init__(self, service: Service, main: ChildMain) -> None:
        self.service = service
        self.failure: BaseException | None = None
        self._keeper_ended = False
        super().__init__()
        self.start_keeper(partial(fork_keeper, lambda: main, True))

    @property
    def draining(self) -> bool:
        return self.service.report.stopped or self.failure is not None

    def serve(self) -> None:
        raise NotImplementedError

    def step(self, longest_milliseconds: float | None = None) -> None:
        limits = [limit for limit in (self.patience(), longest_milliseconds) if limit is not None]
        for event in self.link.wait(min(limits, default=None)):
            self.handle(*event)
        self.meet_deadlines()
        if self.link.gone:
            self._keeper_ended = True
            self.on_broken(self.end_keeper())

    def close(self) -> None:
        if not self._keeper_ended:
            self.end_keeper()
        self.release()

    def ask_to_stop(self, seats: list[_P]) -> None:
        for seat in seats:
            if not seat.dismissed:
                if seat.filled:
                    self.send_signal(seat, signal.SIGTERM)
                self.dismiss(seat, self.service.grace)

    def survives(self, seat: _P, exitcode: int) -> bool:
        """Account for a job's end. False if it has crashed too often to be started again."""
        if seat.ready and monotonic() - seat.began >= _SETTLED_SECONDS:
            seat.setbacks = seat.crashes = 0
        if exitcode in (0, STOPPED) or (seat.dismissed and exitcode == -signal.SIGTERM):
            seat.crashes = 0
            return True
        seat.crashes += 1
        self.service.note(Incident("crash", f"{seat.name} {describe_exit(exitcode)}"))
        if seat.crashes < self.service.max_crashes or seat.dismissed:
            return True
        message = f"{seat.name} crashed {seat.crashes} times in a row; the last time it {describe_exit(exitcode)}"
        self.on_broken(BrokenPool(message))
        return False

    def on_event(self, seat: _P, kind: int, value: int) -> None:
        seat.began = monotonic()

    def on_deadline(self, seat: _P) -> None:
        """Only a dismissed job has a deadline, and the seat manager meets that itself."""

    def on_broken(self, error: BrokenPool) -> None:
        self.failure = self.failure or error
