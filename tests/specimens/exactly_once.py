"""Pools that lose a task, run it twice, or give it an outcome that is not its own."""

from __future__ import annotations

import os
import signal
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import InvalidStateError
from contextlib import suppress
from typing import Any, Callable

from channel import HEADER, Truncated
from jobs import Job, WorkerLost
from resident import Resident, Retrying, Worker


class SilentRetry(Resident):
    """Gives a dead worker's task a second chance, though it declares no retries."""

    retries = 1


class MiscountsRetries(Retrying):
    """Counts the first attempt as a retry, and so never makes the one that it declares."""

    def lose(self, job: Job) -> None:
        job.attempts += 1
        super().lose(job)


class AnswersInOrder(Resident):
    """Takes each reply to be for the oldest task that is under way."""

    def prepare(self) -> None:
        self.under_way: deque[Job] = deque()

    def assign(self, worker: Worker, job: Job, request: bytes) -> None:
        self.under_way.append(job)
        super().assign(worker, job, request)

    def deliver(self, job: Job, reply: bytes) -> None:
        super().deliver(self.under_way.popleft(), reply)

    def lose(self, job: Job) -> None:
        super().lose(self.under_way.popleft())


class DropsLastChunk(Resident):
    """Rounds the number of chunks down."""

    def map(
        self, fn: Callable[..., Any], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[Any]:
        columns = [list(items) for items in iterables]
        return super().map(fn, *(items[: len(items) // chunksize * chunksize] for items in columns), timeout=timeout)


class FailsTheBacklog(Resident):
    """A death fails every queued task too, while the pool goes on as if it had cost only one."""

    def lose(self, job: Job) -> None:
        super().lose(job)
        while self.backlog:
            if self.claim(queued := self.backlog.popleft()):
                queued.future.set_exception(WorkerLost())


class ClaimsAfterSending(Resident):
    """Marks a task as running only once it is sent, so a cancel in between succeeds and the task runs."""

    def claim(self, job: Job) -> bool:
        return not job.future.cancelled() or super().claim(job)

    def assign(self, worker: Worker, job: Job, request: bytes) -> None:
        super().assign(worker, job, request)
        if not job.future.done() or job.future.cancelled():
            super().claim(job)

    def deliver(self, job: Job, reply: bytes) -> None:
        with suppress(InvalidStateError):
            super().deliver(job, reply)

    def lose(self, job: Job) -> None:
        with suppress(InvalidStateError):
            super().lose(job)


class ResendsOnHalfReply(Resident):
    """Takes half a reply for a fault of the connection, and sends the task again though it has run."""

    def hung_up(self, worker: Worker, error: EOFError) -> None:
        if isinstance(error, Truncated) and worker.job:
            self.backlog.appendleft(worker.job)
            worker.job = None
        self.bury(worker)


class FailsAllOnFailedFork(Resident):
    """Takes one failed fork to mean that no task can run, even those that other workers are running."""

    def spawn_failed(self, job: Job, error: OSError) -> None:
        for worker in self.workers.copy():
            os.kill(worker.pid, signal.SIGKILL)
            self.bury(worker)
        super().spawn_failed(job, error)


class KeepsHalfReply(Resident):
    """Reads all replies through one buffer, and leaves a dead worker's header there for the next reply."""

    def prepare(self) -> None:
        self.leftover = b""

    def hung_up(self, worker: Worker, error: EOFError) -> None:
        if isinstance(error, Truncated):
            self.leftover = HEADER.pack(0)
        super().hung_up(worker, error)

    def deliver(self, job: Job, reply: bytes) -> None:
        leftover, self.leftover = self.leftover, b""
        super().deliver(job, leftover + reply)


class LooksThenClaims(Resident):
    """Asks whether a task is cancelled, and takes the answer to hold still when it marks the task as running."""

    def claim(self, job: Job) -> bool:
        is_wanted = not job.future.cancelled()
        job.future.set_running_or_notify_cancel()
        return is_wanted
