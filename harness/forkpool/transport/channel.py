"""The private shared memory between the owner and one worker. No death can leave it half said.

It holds one batch at a time, as a row of pickles and a table of where each ends:

    record 0: the function | records 1 to n: the arguments of each task | then: the result of each task

(Where the arguments are small scalars, record 1 is a list of them all, and the others are empty.)

Three semaphores do all the agreeing:

- `bell` wakes the worker for a batch.
- `tickets` starts at n. The worker takes one before it touches each task, in order. The owner may take tickets too,
  and each is one task from the end that the worker will never start. That is how it takes work back from a slow or
  dead worker, exactly, and without its help.
- `results` is posted after each result is whole. The owner may read that many at any time, also after a death.

Two more serve the express lane. A caller that waits for its own task posts `watching`. A worker that finds it posted
takes it, and posts `answered` rather than waking the dispatcher.

The memory is a sparse memfd: it has no name to leak, costs only the pages that are touched, and is not limited by the
size of /dev/shm. Only the side whose turn it is writes or grows it.
"""

from __future__ import annotations

import mmap
import os
import struct
from array import array
from collections.abc import Sequence
from functools import partial
from pickle import loads
from typing import Any, Callable

from forkpool.kernel import linux
from forkpool.kernel.linux import SEMAPHORE_BYTES, Semaphore
from forkpool.transport.pickling import PLAIN_BYTES, Codec, Failure, RemoteFailure, flat

MOST_TASKS = 2048
_BATCH_BYTES = 1 << 20  # either side ends a batch early once it has written this much
_INITIAL_BYTES = 64 << 20
_KEPT_BYTES = 1 << 18  # what `trim` leaves
_ORDER = 5 * SEMAPHORE_BYTES  # where the byte is that says why the bell rang
LEAVE, BATCH, EXPRESS = range(3)
_TABLE_START = _ORDER + 8
_TABLE_END = _TABLE_START + 8 * (2 * MOST_TASKS + 3)
_COUNT = 0  # the table's first entry; then record k lies between entries k + 1 and k + 2
_EXPRESS_HEADER = struct.Struct("B7x4q")  # the order, and the table for one task


def _packable(items: list[Any]) -> bool:
    """Small immutable values cannot fail to unpickle or affect each other, so they can share one pickle."""
    if len(items) < 2:
        return False
    kinds = set(map(type, items))
    if kinds == {str} or kinds == {bytes}:
        return sum(map(len, items)) < _BATCH_BYTES
    return kinds == {float} or (kinds == {int} and max(max(items), -min(items)) < 1 << 64)


class Channel:
    def __init__(self, codec: Codec, descriptor: int | None = None) -> None:
        """Make a new channel, or open the one that the owner made."""
        self._codec = codec
        self.descriptor = linux.memory_descriptor() if descriptor is None else descriptor
        try:
            if descriptor is None:
                os.ftruncate(self.descriptor, _INITIAL_BYTES)
            self._map()
        except BaseException:
            self.close()
            raise
        self._table = self._view[_TABLE_START:_TABLE_END].cast("q")
        self._bell, self._tickets, self._results, self._watching, self._answered = (
            Semaphore(self._memory, offset) for offset in range(0, _ORDER, SEMAPHORE_BYTES)
        )
        self.watch_step = self._watching.post
        self._collected = self._results_taken = 0
        self.swollen = False
        if descriptor is None:
            for semaphore in (self._bell, self._watching, self._answered):
                semaphore.reset(0)
            self._table[1] = _TABLE_END

    def close(self) -> None:
        """The mapping goes with the last reference to the channel, so no thread can be left pointing into a hole."""
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)

    # The owner's side.

    def load(self, head: Any, items: list[Any]) -> int:
        """Write a batch and return how many tasks went in. Raises if not even the first can be pickled."""
        table, memory = self._table, self._memory
        memory.seek(_TABLE_END)
        pickler = self._codec.quick_pickler(memory.write)
        dump, forget, tell = pickler.dump, pickler.clear_memo, memory.tell
        packed = _packable(items)
        entry = 1
        for value in (head, items) if packed else (head, *items):
            try:
                dump(value)
                end = tell()
            except BaseException:
                end = 0
            if not end:
                try:
                    end = self._write_thoroughly(value, table[entry])
                except BaseException:
                    if entry <= 2:
                        raise
                    break  # it will be the first of a later batch, and fail alone
                if entry == 1 and memory is not self._memory:  # the function alone made the memory grow
                    return self.load(head, items)
            forget()
            entry += 1
            table[entry] = end
            if entry > 2 and (end > table[2] + _BATCH_BYTES or memory is not self._memory):
                break
        table[_COUNT] = count = len(items) if packed else entry - 2
        if packed:
            table[3 : 3 + count] = array("q", [end]) * count
        self.begin_collecting()
        self._tickets.reset(count)
        self._results.reset(0)
        return count

    def ring(self, order: int) -> None:
        """For a worker that has no batch."""
        self._memory[_ORDER] = order
        self._bell.post()

    def begin_collecting(self) -> None:
        self._collected = self._results_taken = 0

    def take_back(self, most: int) -> int:
        """Take up to `most` tasks off the end of the batch. The worker has not started them, and never will."""
        try_take, taken = self._tickets.try_take, 0
        while taken < most and not try_take():
            taken += 1
        return taken

    def collect(self) -> list[Any]:
        """The results finished since the last call, with a `Failure` for each exception."""
        finished = self._results.value() + self._results_taken
        if finished == self._collected:
            return []
        self._results.try_take()  # only taking, not looking, makes the worker's writes visible
        self._results_taken += 1
        first = self._table[_COUNT] + 2
        start, *ends = self._table[first + self._collected : first + finished + 1].tolist()
        self._collected = finished
        if ends[-1] > _KEPT_BYTES:
            self.swollen = True
        values: list[Any] = []
        view = self._view
        for end in ends:
            try:
                if end > len(view):
                    view = self._map()
                values.append(loads(view[start:end]))
            except BaseException as error:
                values.append(Failure.caught(error))
            start = end
        return values

    def bytes_per_task(self) -> int:
        """Of the arguments and results of the batch so far."""
        table, count = self._table, self._table[_COUNT]
        results = table[count + 2 + self._collected] - table[count + 2]
        return (table[count + 2] - table[2]) // count + results // max(self._collected, 1)

    def trim(self) -> None:
        """Give back the pages that large values used. The worker must be idle."""
        self.swollen = False
        self._memory.madvise(mmap.MADV_REMOVE, _KEPT_BYTES)

    # The express lane.

    def express_steps(self, head: bytes, item: bytes) -> tuple[partial[Any], ...]:
        """The C calls that load a batch of one task and ring."""
        middle = _TABLE_END + len(head)
        end = middle + len(item)
        return (
            partial(_EXPRESS_HEADER.pack_into, self._memory, _ORDER, EXPRESS, 1, _TABLE_END, middle, end),
            partial(self._memory.__setitem__, slice(_TABLE_END, end), head + item),
            partial(self._results.reset, 0),
            partial(self._tickets.reset, 1),
            self._bell.post,
        )

    def await_answer(self, seconds: float) -> bytes | None:
        """After `watch_step`: a copy of the result, if it comes in time and is small."""
        if self._results.value() or not self._answered.take_within(seconds) or not self._results.value():
            self._watching.try_take()
            return None
        start, end = self._table[3], self._table[4]
        return self._memory[start:end] if end - start <= PLAIN_BYTES else None

    def answer_watcher(self) -> bool:
        return not self._watching.try_take() and not self._answered.post()

    def release_watcher(self) -> None:
        while self.answer_watcher():
            pass

    # The worker's side.

    def wait(self) -> int:
        """Wait for the next order."""
        self._bell.take()
        return self._memory[_ORDER]

    def work(self, prepare: Callable[[Any], Callable[[Any], Any]], forked: Sequence[object]) -> int:
        """Run tasks for as long as there are tickets, and return how many ran.

        `prepare` turns record 0 into the function. `forked` is not empty in a process that a task has forked.
        """
        table = self._table
        first = entry = table[_COUNT] + 2
        head, start, *ends = table[1 : first + 1].tolist()
        if ends[-1] > len(self._view):
            self._map()
        view, memory, budget = self._view, self._memory, ends[-1] + _BATCH_BYTES
        memory.seek(ends[-1])
        pickler = self._codec.quick_pickler(memory.write)
        dump, forget, tell = pickler.dump, pickler.clear_memo, memory.tell
        no_ticket, publish = self._tickets.try_take, self._results.post
        packed = len(ends) > 1 and ends[0] == ends[-1]
        function = None
        for item in loads(view[start : ends[0]]) if packed else map(slice, [start, *ends], ends):
            if no_ticket():
                break
            try:
                if function is None:
                    function = prepare(loads(view[head : table[2]]))
                value = function(item if packed else loads(view[item]))
            except BaseException as error:
                value = RemoteFailure(error, self._codec)
            if forked:
                os._exit(0)
            try:
                dump(value)
                written = tell()
            except BaseException:
                written = 0
            if not written:
                written = self._write_result_thoroughly(value, table[entry])
            forget()
            entry += 1
            table[entry] = written
            publish()
            if written > budget or memory is not self._memory:
                break
        return entry - first

    def leave_note(self, value: Any) -> None:
        """Say why this worker cannot start."""
        self._table[2] = self._write(self._codec.dumps(value), _TABLE_END)

    def read_note(self) -> Any:
        """For the owner, after the death of a worker that never had a batch."""
        end = self._table[2]
        return loads(os.pread(self.descriptor, end - _TABLE_END, _TABLE_END)) if end else None

    def _write_result_thoroughly(self, value: Any, start: int) -> int:
        try:
            return self._write_thoroughly(value, start)
        except BaseException as error:
            return self._write(self._codec.dumps(RemoteFailure(error, self._codec)), start)

    # Both sides.

    def _write_thoroughly(self, value: Any, start: int) -> int:
        """The slow way, for a value that needs cloudpickle or more room. Returns where it ends."""
        parts: list[Any] = []
        self._codec.dump_thoroughly(value, parts.append)
        for part in parts:
            start = self._write(flat(part), start)
        return start

    def _write(self, data: bytes, start: int) -> int:
        end = start + len(data)
        if end > len(self._view):
            if end > os.fstat(self.descriptor).st_size:
                os.ftruncate(self.descriptor, 2 * end)
            self._map()
        self._memory.seek(start)
        self._memory.write(data)
        return end

    def _map(self) -> memoryview:
        """Map the whole file. The table and the semaphores stay in the first mapping."""
        self._memory = mmap.mmap(self.descriptor, 0)
        self._memory.madvise(mmap.MADV_DONTDUMP)  # a core dump would fill in every hole
        self._view = memoryview(self._memory)
        return self._view
