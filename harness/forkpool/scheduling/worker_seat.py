"""What the owner knows about one worker, and how it settles accounts with that worker's batch."""

from __future__ import annotations

from forkpool.scheduling.batch import Batch
from forkpool.supervision.seats import Seat
from forkpool.transport.channel import Channel


class Worker(Seat):
    channel: Channel
    batch: Batch | None = None
    allowance = 0  # tasks until it retires
    overdue = False  # its lease has run out, and its deadline is now its task's time limit
    express = False  # its batch came by the express lane, so no DONE will follow
    verdict: BaseException | None = None  # why we are killing it

    def collect(self, batch: Batch) -> int:
        """Deliver the results that are ready, and return how many there were."""
        values = self.channel.collect()
        if values:
            self.allowance -= len(values)
            self.setbacks = 0
            batch.weigh(self.channel)
            batch.deliver(values)
        return len(values)

    def recall(self, batch: Batch) -> int:
        """Leave the worker with at most the one task that it is on. Returns how many it had finished."""
        batch.give_back(len(batch) - self.channel.take_back(len(batch) - 1))
        return self.collect(batch)

    def salvage(self, batch: Batch) -> bool:
        """Deliver what a dead worker finished, and give back what it did not start. True if a task is left."""
        if self.verdict is None:  # a task that we killed the worker for ends here, whether it had started or not
            batch.give_back(len(batch) - self.channel.take_back(len(batch)))
        self.collect(batch)
        return len(batch) > 0
