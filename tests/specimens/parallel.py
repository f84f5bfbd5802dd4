"""Pools that cannot run N tasks at once."""

from __future__ import annotations

from jobs import Job
from resident import Resident, Worker


class AwaitsEachReply(Resident):
    """Sends a task and reads its reply in one go."""

    def assign(self, worker: Worker, job: Job, request: bytes) -> None:
        super().assign(worker, job, request)
        if worker in self.workers:
            self.hear(worker)


class OneTaskForEachRing(Resident):
    """Starts one task each time it wakes, though several rings can make one waking."""

    def dispatch(self) -> None:
        while self.backlog and (self.idle_worker() or self.has_room()):
            if self.claim(job := self.backlog.popleft()):
                self.start(job)
                if any(worker.job for worker in self.workers):
                    return
