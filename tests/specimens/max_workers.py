"""Pools that have more than N workers alive."""

from __future__ import annotations

import os

import jobs
from jobs import Job
from resident import Replenishing, Resident, Worker


class OffByOne(Resident):
    """Has room for one more when it is full."""

    def has_room(self) -> bool:
        return len(self.workers) <= self.size


class TrialFork(Resident):
    """Once full, tries whether it could still fork. The extra worker exits the moment it is born."""

    def spawn(self) -> Worker:
        worker = super().spawn()
        if not self.has_room():
            os.waitpid(jobs.fork(lambda: os._exit(0)), 0)
        return worker


class EarlyReplacement(Replenishing):
    """Forks a retiring worker's successor first, to hide the time that it takes to start."""

    def retire(self, worker: Worker) -> None:
        try:
            self.spawn()
        except OSError:
            return
        self.dismiss(worker)


class _Counting(Resident):
    """Sound, with a counter of its workers."""

    alive = 0

    def has_room(self) -> bool:
        return self.alive < self.size

    def spawn(self) -> Worker:
        worker = super().spawn()
        self.alive += 1
        return worker

    def reap(self, worker: Worker) -> None:
        super().reap(worker)
        self.alive -= 1


class UncountsFailedFork(_Counting):
    """Takes a worker that could not be forked off the count, though it was never on it."""

    def spawn_failed(self, job: Job, error: OSError) -> None:
        self.alive -= 1
        super().spawn_failed(job, error)


class UncountsTwice(_Counting):
    """A worker that dies as its task is sent is taken off the count there, and again when it is reaped."""

    def send_failed(self, worker: Worker) -> None:
        self.alive -= 1
        super().send_failed(worker)
