"""The private shared memory between the owner and one worker. No death can leave it half said.

It holds one batch at a time, as a row of pickles and a table of where each ends:

    record 0: the head | records 1 to n: the arguments of each task | then: the result of each task

(Where the arguments are small scalars, record 1 is a list of them all, and the others are empty. A task that is
alone, and will not be retried, has its result written over its arguments.)

Three semaphores do all the agreeing:

- `bell` wakes the worker for a batch.
- `tickets` starts at n. The worker takes one before it touches each task, in order. The owner may take tickets too,
  and each is one task from the end that the worker will never start. That is how it takes work back from a slow or
  dead worker, exactly, and without its help.
- `results` is posted after each result is whole. The owner may read that many at any time, also after a death.

Two more serve the express lane. A caller that waits for its own task posts `watching`. A worker that finds it posted
takes it, and posts `answered` rather than waking the dispatcher.

The memory is a sparse memfd: it has no name to leak, costs only the pages that are touched, and is not limited by the
size of /dev/shm. Only the side whose turn it is writes or grows it. Under `ulimit -f` it can grow only so far, and what
does not fit goes beside it as a parcel, with an empty record in its place.
"""

from __future__ import annotations

import errno
import mmap
import os
from collections.abc import Sequence
from typing import Any

from forkpool.kernel import parcels
from forkpool.kernel.linux import SEMAPHORE_BYTES, Semaphore
from forkpool.transport.pickling import Codec, flat

MOST_TASKS = 2048
BATCH_BYTES = 1 << 20  # either side ends a batch early once it has written this much
ORDER = 5 * SEMAPHORE_BYTES  # where the byte is that says why the bell rang
LARGE_BYTES = 1 << 16
LEAVE, BATCH, EXPRESS = range(3)
TABLE_START = ORDER + 8
COUNT = 0  # the table's first entry; then record k lies between entries k + 1 and k + 2


class Channel:
    """What both ends have."""

    def __init__(self, codec: Codec, standard: bool, descriptor: int, overflow: parcels.Socket | None) -> None:
        self._codec = codec
        self._standard = standard
        self._descriptor = descriptor
        self._overflow = overflow
        self._touched = 0  # how far the pages are known to exist
        view = self._map()
        self._table = view[TABLE_START : len(view) & ~7].cast("q")
        memory = self._memory
        self._bell, self._tickets, self._results, self._watching, self._answered = [
            Semaphore(memory, offset) for offset in range(0, ORDER, SEMAPHORE_BYTES)
        ]

    def answer_watcher(self) -> bool:
        return not self._watching.try_take() and not self._answered.post()

    def _write(self, parts: Sequence[Any], start: int) -> int:
        """Returns where the parts end, or 0 if the memory may not grow that far."""
        end = start + sum(map(len, parts))
        if end > len(self._view):
            if end > os.fstat(self._descriptor).st_size:
                if end > (largest := parcels.largest_file()):
                    return 0
                os.ftruncate(self._descriptor, min(2 * end, largest))
            self._map()
        self._memory.seek(start)
        for part in parts:
            self._put(part)
        return end

    def _put(self, data: Any) -> None:
        """As the mapping's `write`. Pages that are new the kernel fills sooner, with no fault and no zeroing."""
        memory, data = self._memory, flat(data)
        end = memory.tell() + len(data)
        if len(data) < LARGE_BYTES or end <= self._touched or end > len(memory):
            memory.write(data)
            return
        rest, self._touched = memoryview(data), end
        try:
            while rest:
                rest = rest[os.pwrite(self._descriptor, rest, end - len(rest)) :]
        except OSError:  # under a file size limit that is lower than it was
            memory[end - len(rest) : end] = rest
        memory.seek(end)

    def _send_beside(self, parts: Sequence[Any]) -> None:
        if self._overflow is None:
            raise OSError(errno.EFBIG, "the value is over a file size limit that was set after the worker started")
        parcels.send(self._overflow, parts)

    def _receive_beside(self) -> bytes:
        assert self._overflow is not None
        return parcels.receive(self._overflow)[0]

    def _map(self) -> memoryview:
        """Map the whole file. The table and the semaphores stay in the first mapping."""
        self._memory = mmap.mmap(self._descriptor, 0)
        self._memory.madvise(mmap.MADV_DONTDUMP)  # a core dump would fill in every hole
        self._view = memoryview(self._memory)
        return self._view
