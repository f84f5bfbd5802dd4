"""Pools that a fault leaves smaller, or refusing work. Each keeps its last worker, so that none of them hangs."""

from __future__ import annotations

from jobs import Job
from resident import Resident, Worker


class NeverReplaces(Resident):
    """Carries on with the workers that are left."""

    def bury(self, worker: Worker) -> None:
        self.size = max(self.size - 1, 1)
        super().bury(worker)


class ShrinksOnFailedFork(Resident):
    """Takes one EAGAIN for the machine's limit, and never tries that size again."""

    def spawn_failed(self, job: Job, error: OSError) -> None:
        self.size = max(len(self.workers), 1)
        super().spawn_failed(job, error)


class ShrinksOnBrokenPipe(Resident):
    """Sets aside the place of a worker that could not be reached, and never gives it back."""

    def send_failed(self, worker: Worker) -> None:
        self.size = max(self.size - 1, 1)
        super().send_failed(worker)


class ClosesOnFailedFork(Resident):
    """Shuts itself down over one passing shortage, and then blames the caller for submitting."""

    def spawn_failed(self, job: Job, error: OSError) -> None:
        self.announce_closing()
        super().spawn_failed(job, error)
