"""What the owner knows about one worker, and how it settles accounts with that worker's batch."""

from __future__ import annotations

from functools import partial

from forkpool.scheduling.batch import Batch
from forkpool.supervision.process_handle import ProcessHandle
from forkpool.supervision.seats import Seat
from forkpool.transport.channel import BATCH
from forkpool.transport.failures import Failure
from forkpool.transport.owner_end import OwnerEnd
from forkpool.transport.pickling import SCALARS, Captured, Codec


class Worker(Seat):
    channel: OwnerEnd
    batch: Batch | None = None
    handle: ProcessHandle | None = None
    allowance = 0  # tasks until it retires
    overdue = False  # its lease has run out, and its deadline is now its task's time limit
    express = False  # its batch came by the express lane, so no DONE will follow
    early = False  # it counted as idle from before its birth
    ended_by_owner = False  # through its handle
    verdict: BaseException | None = None  # why we are killing it
    interruption: BaseException | None = None  # stands for the exception with which its task gives way to our signal
    _reusable = False

    def has_channel(self) -> bool:
        return hasattr(self, "channel")

    def connect(self, codec: Codec, standard: bool) -> list[int]:
        """The descriptors for a new worker."""
        if not self.has_channel():
            self.channel = OwnerEnd(codec, standard)
        return self.channel.connect()

    def exited(self, exitcode: int, refill: bool) -> None:
        self._reusable = refill and exitcode == 0 and not self.channel.swollen
        self._end_handle(exitcode)

    def vacate(self) -> None:
        """After a worker that left cleanly, the channel stays for the next."""
        self._end_handle(1)
        self.batch = self.verdict = self.interruption = None
        self.early = False
        keep, self._reusable = self._reusable, False
        if not keep and (channel := vars(self).pop("channel", None)):
            channel.close()

    def disown(self) -> None:
        if self.handle is not None:
            self.handle.forget()
        self.handle, self.batch, self._reusable = None, None, False

    def _end_handle(self, exitcode: int) -> None:
        handle, self.handle = self.handle, None
        if handle is not None:
            handle.ended(exitcode)

    def assign(self, batch: Batch) -> int:
        """Start the worker on as much of the batch as fits, and return how many tasks that is.

        None does if the first cannot be sent, and then that has failed.
        """
        records = batch.records()
        pack = len(records) > 1 and not batch.with_function and batch.can_pack(records)
        try:
            loaded = self.channel.load(batch.head, records, pack, partial(batch.capture, records))
        except OSError as error:
            loaded = Failure.caught(error)
        if isinstance(loaded, Failure):
            batch.give_back(1)
            batch.deliver([loaded])
            batch.pace.size = 1
            return 0
        self.channel.ring(BATCH)
        self.batch, self.overdue, self.express = batch, False, False
        if loaded < len(batch):
            batch.give_back(loaded)
            batch.pace.size = loaded
        return loaded

    def collect(self, batch: Batch) -> int:
        """Deliver the results that are ready, and return how many there were."""
        values, size = self.channel.collect()
        count = len(values)
        if count:
            self.allowance -= count
            self.setbacks = 0
            if self.interruption is not None:
                values = [Failure(self.interruption) if type(value) is Failure else value for value in values]
            batch.weigh(size, self.channel.argument_bytes_per_task + size // count)
            batch.deliver(values)
        return count

    def give_back(self, batch: Batch, keep: int, retry: bool = False) -> None:
        """Return all but the first `keep` tasks to the backlog, with their arguments as they were sent."""
        if keep >= len(batch):
            return
        records = [] if self.channel.packed else batch.records()  # packed ones cannot change
        for index in range(keep, len(records)):
            record = records[index]
            if type(record) is not Captured and type(record) not in SCALARS:
                batch.hold(index, Captured(record, batch.with_function, [self.channel.record(index)]))
        if retry:
            batch.renew_first()
        batch.give_back(keep)

    def recall(self, batch: Batch) -> int:
        """Leave the worker with at most the one task that it is on. Returns how many it had finished."""
        self.give_back(batch, len(batch) - self.channel.take_back(len(batch) - 1))
        return self.collect(batch)

    def salvage(self, batch: Batch) -> bool:
        """Deliver what a dead worker finished, and give back what it did not start. True if a task is left."""
        if self.verdict is None:  # a task that we killed the worker for ends here, whether it had started or not
            self.give_back(batch, len(batch) - self.channel.take_back(len(batch)))
        self.collect(batch)
        return len(batch) > 0
