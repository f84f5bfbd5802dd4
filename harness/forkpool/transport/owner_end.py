"""The owner's end of a channel: it writes batches, takes tasks back, and reads results."""

from __future__ import annotations

import errno
import mmap
import os
import struct
import sys
from array import array
from functools import partial
from pickle import dumps, loads
from typing import Any, Callable

from forkpool.kernel import linux, parcels
from forkpool.transport.channel import BATCH_BYTES, COUNT, EXPRESS, MOST_TASKS, ORDER, TABLE_START, Channel
from forkpool.transport.failures import Failure, unreadable
from forkpool.transport.pickling import Captured, Codec
from forkpool.transport.plain import PLAIN_BYTES

_INITIAL_BYTES = 64 << 20
_LEAST_BYTES = 512
_FEW_TASKS = 16  # a batch with more has small records, for which a call in Python would cost too much
_KEPT_BYTES = 1 << 18  # what `trim` leaves
_EXPRESS_HEADER = struct.Struct("B7x4q")  # the order, and the table for one task


def _records_start(tasks: int) -> int:
    """Just after the table, so that a small batch lies in one page."""
    return TABLE_START + 8 * (2 * tasks + 3)


_EXPRESS_START = _records_start(1)


class OwnerEnd(Channel):
    def __init__(self, codec: Codec, standard: bool) -> None:
        self._descriptor = linux.memory_descriptor()
        self._overflow = None
        try:
            size = min(_INITIAL_BYTES, parcels.largest_file())
            if size < _LEAST_BYTES:
                raise OSError(errno.EFBIG, f"`ulimit -f` must allow a file of at least {_LEAST_BYTES} bytes")
            os.ftruncate(self._descriptor, size)
            super().__init__(codec, standard, self._descriptor, None)
        except BaseException:
            self.close()
            raise
        self.most_tasks = min(MOST_TASKS, size // _LEAST_BYTES)
        self.watch_step = self._watching.post
        self._acquire_steps = (self._results.post, self._results.try_take)
        self._collected = self._results_taken = 0
        self.packed = False
        self.argument_bytes_per_task = 0
        self.swollen = False

    def connect(self) -> list[int]:
        """Make it ready for a new worker. Returns the descriptors for that, which the caller closes."""
        for semaphore in (self._bell, self._watching, self._answered):
            semaphore.reset(0)
        self._table[1] = self._table[2] = _records_start(0)
        descriptors = [os.dup(self._descriptor)]
        if parcels.largest_file() != sys.maxsize:
            try:
                self._overflow, theirs = parcels.socket_pair()
            except BaseException:
                parcels.close_all(descriptors)
                raise
            descriptors.append(theirs)
        return descriptors

    def close(self) -> None:
        """The mapping goes with the last reference to the channel, so no thread can be left pointing into a hole."""
        descriptor, self._descriptor, self._overflow = self._descriptor, -1, None
        if descriptor >= 0:
            os.close(descriptor)

    def load(self, head: bytes, records: list[Any], pack: bool, capture: Callable[[int], Captured]) -> int | Failure:
        """Write a batch and return how many tasks went in, or why the first cannot be sent.

        With `pack`, all go in one pickle. `capture` pickles the record at an index the slow way, and keeps the pickle.
        """
        table = self._table
        table[1] = _records_start(len(records))
        table[2] = self._write([head], table[1])
        count = 0
        self.begin_collecting()
        self.packed = bool(pack and table[2] and (count := self._pack(records)))
        if table[2] and not count:
            count = self._write_each(records, capture)
        if not count:
            first = capture(0)
            if first.failure is not None:
                return first.failure
            self._send_beside([head, *first.parts])
            count, table[2], table[3] = 1, table[1], table[1]
        table[COUNT] = count
        self.argument_bytes_per_task = (table[count + 2] - table[2]) // count
        self._tickets.reset(count)
        self._results.reset(0)
        return count

    def _pack(self, records: list[Any]) -> int:
        end = self._write([dumps(records, 5)], self._table[2])
        self._table[3 : 3 + len(records)] = array("q", [end]) * len(records)
        return end and len(records)

    def _write_each(self, records: list[Any], capture: Callable[[int], Captured]) -> int:
        table, memory = self._table, self._memory
        pickler = self._codec.quick_pickler(self._put if len(records) <= _FEW_TASKS else memory.write)
        dump, forget, tell = pickler.dump, pickler.clear_memo, memory.tell
        memory.seek(table[2])
        entry, budget = 2, table[2] + BATCH_BYTES
        for record in records:
            end = 0
            if type(record) is not Captured:
                try:
                    dump(record)
                    end = tell()
                except BaseException:
                    pass
                forget()
            if not end:
                captured = capture(entry - 2)
                if captured.failure is not None or not (end := self._write(captured.parts, table[entry])):
                    break  # it will be the first of a batch, and go alone
            entry += 1
            table[entry] = end
            if end > budget or memory is not self._memory:
                break
        return entry - 2

    def ring(self, order: int) -> None:
        """For a worker that has no batch."""
        self._memory[ORDER] = order
        self._bell.post()

    def begin_collecting(self) -> None:
        self.packed = False
        self._collected = self._results_taken = 0

    def take_back(self, most: int) -> int:
        """Take up to `most` tasks off the end of the batch. The worker has not started them, and never will."""
        try_take, taken = self._tickets.try_take, 0
        while taken < most and not try_take():
            taken += 1
        return taken

    def record(self, index: int) -> bytes:
        """A copy of the record of a task, counted from the first that has no result yet."""
        entry = 2 + self._collected + index
        return self._memory[self._table[entry] : self._table[entry + 1]]

    def collect(self) -> tuple[list[Any], int]:
        """The results finished since the last call, with a `Failure` for each exception; and their pickles' size."""
        finished = self._results.value() + self._results_taken
        if finished == self._collected:
            return [], 0
        self._results.try_take()  # only taking, not looking, makes the worker's writes visible
        self._results_taken += 1
        first = self._table[COUNT] + 2
        start, *ends = self._table[first + self._collected : first + finished + 1].tolist()
        self._collected = finished
        size = ends[-1] - start
        if max(ends[-1], self._touched) > _KEPT_BYTES:
            self.swollen, self._touched = True, max(self._touched, ends[-1])
        values: list[Any] = []
        view = self._view
        for end in ends:
            try:
                if end > len(view):
                    view = self._map()
                if end > start:
                    values.append(loads(view[start:end]))
                else:
                    size += len(pickled := self._receive_beside())
                    values.append(loads(pickled))
            except BaseException as error:
                values.append(Failure.caught(unreadable(error, self._standard)))
            start = end
        return values, size

    def trim(self) -> None:
        """Give back the pages that large values used. The worker must be idle."""
        self.swollen, self._touched = False, 0
        self._memory.madvise(mmap.MADV_REMOVE, _KEPT_BYTES)

    def read_note(self) -> Failure | None:
        """Why a worker that never had a batch could not start, if it said."""
        start, end = self._table[1], self._table[2]
        try:
            return loads(os.pread(self._descriptor, end - start, start)) if end > start else None
        except Exception as error:
            return Failure.caught(error)

    # The express lane.

    def express_steps(self, head: bytes, item: bytes) -> tuple[partial[Any], ...] | None:
        """The C calls that load a batch of one task and ring, if it fits."""
        middle = _EXPRESS_START + len(head)
        end = middle + len(item)
        if end > len(self._view):
            return None
        return (
            partial(_EXPRESS_HEADER.pack_into, self._memory, ORDER, EXPRESS, 1, _EXPRESS_START, middle, end),
            partial(self._memory.__setitem__, slice(_EXPRESS_START, end), head + item),
            partial(self._results.reset, 0),
            partial(self._tickets.reset, 1),
            self._bell.post,
        )

    def await_answer(self, seconds: float) -> bytes | None:
        """After `watch_step`: a copy of the result, if it comes in time and is small."""
        if self._results.value() or not self._answered.take_within(seconds) or not self._results.value():
            self._watching.try_take()
            return None
        # The dispatcher posts `answered` too, so having taken that does not make the worker's writes visible on a
        # weakly ordered processor. Taking from `results` does. No bytecode runs between the post and the take, so
        # the dispatcher never sees the count changed.
        list(map(partial.__call__, self._acquire_steps))
        start, end = self._table[3], self._table[4]
        return self._memory[start:end] if 0 < end - start <= PLAIN_BYTES and end <= len(self._view) else None

    def release_watcher(self) -> None:
        while self.answer_watcher():
            pass
