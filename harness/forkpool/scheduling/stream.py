"""The items of one `map` or `imap` on their way through the pool, with no future for each.

Three threads meet here without a lock. The feeder appends to `inbox`. The dispatcher takes slices from it and puts
blocks of results in `outbox`. The consumer reads those.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import repeat, starmap
from queue import SimpleQueue
from typing import Any, Callable

from forkpool.scheduling.batch import Batch, Pace
from forkpool.transport import styles
from forkpool.transport.failures import Failure
from forkpool.transport.pickling import SCALARS, Captured, Codec

# In the outbox, these stand where a block has the index of its first item.
INPUT_ENDED = -1  # with (the number of items, the input's exception or None)
POOL_ENDED = -2  # with the exception for whatever has no result yet

WINDOW_BYTES = 64 << 20  # of results that wait for a consumer who has set no bound of their own


class Stream:
    def __init__(self, style: int, function: Any, codec: Codec, entries: deque[Any], wake: Callable[[], None]) -> None:
        self.codec = codec
        self.style = style
        self.function = function
        self.pace = Pace()
        self.inbox: deque[Any] = deque()
        self.outbox: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self.notify: Callable[[], object] | None = None  # tells a feeder that waits for room to look again
        self.listed = False  # in the backlog
        self.closed = False  # the consumer wants no more
        self.finished = 0
        self.bytes_per_task = 0
        self.bounded = False  # by `WINDOW_BYTES`
        self.paused = False  # at that bound, and off the backlog until the consumer catches up
        self.weights: dict[int, int] = {}  # of a bounded stream's blocks in bytes, by their first index
        self.delivered_bytes = self.consumed_bytes = self.consumed = 0
        self.deaths: dict[int, int] = {}  # by index
        self._wake = wake
        self._entries = entries
        self._taken = 0
        self._committed = 0  # items before this index run even if the rest are cancelled
        self._returned: list[tuple[int, list[Any]]] = []  # a heap of slices that workers did not start

    @cached_property
    def shared_head(self) -> bytes | None:
        return styles.shared_head(self.codec, self.style, self.function)

    def announce(self) -> None:
        """For the feeder, after it has added to the inbox of a stream that is not listed."""
        self._relist(at_front=False)
        self._wake()

    def consume(self, tasks: int, result_bytes: int) -> None:
        """For the consumer, when it is done with a block."""
        self.consumed += tasks
        self.consumed_bytes += result_bytes
        if self.paused:
            self.paused = False
            self.announce()
        self.nudge()

    def close(self) -> None:
        self.closed = True
        self.nudge()

    def nudge(self) -> None:
        if self.notify is not None:
            self.notify()

    def end(self, error: BaseException) -> None:
        """The pool has ended."""
        self.outbox.put((POOL_ENDED, error))
        self.close()

    def take(self, most: int, takers: int) -> Slice | None:
        """For the dispatcher, which has just taken the stream off the backlog."""
        self.listed = False  # first, so that either the feeder sees this or we see its item
        if self.closed:
            waiting = [each for each in self._take_all() if each.start < self._committed]
            self._returned = [(each.start, each.values[: self._committed - each.start]) for each in waiting]
            if not self._returned:
                return None
        elif self.bounded:
            self.paused = True  # first, so that either the consumer sees this or we see what it has consumed
            awaited = self._returned and self._returned[0][0] == self.consumed
            if self.delivered_bytes - self.consumed_bytes > WINDOW_BYTES and not awaited:
                return None
            self.paused = False
        most = min(most, self.pace.size)
        if self._returned:
            start, items = heappop(self._returned)
            count = min(most, -(-len(items) // takers))
            if count < len(items):
                heappush(self._returned, (start + count, items[count:]))
            taken = Slice(self, start, items[:count])
        else:
            taken = self._take_new(min(most, -(-len(self.inbox) // takers)))
        if self._returned or self.inbox:
            self._relist(at_front=self.notify is None)  # an endless stream must take turns
        return taken or None

    def waiting(self) -> int:
        return len(self.inbox) + sum(len(items) for _, items in self._returned)

    def commit(self, most: int) -> int:
        """Commit up to `most` of the items that are next, and return how many that is."""
        if self.closed or self.notify is not None:
            return 0
        left = most
        for start, items in (*sorted(self._returned), (self._taken, self.inbox)):
            if count := min(left, len(items)):
                self._committed = max(self._committed, start + count)
                left -= count
        return most - left

    def capture_ahead(self) -> Iterator[int]:
        """Capture the items that are next, one for each step, and yield their sizes."""
        if self.closed:
            return
        alone = self.shared_head is not None
        for items in (*(items for _, items in sorted(self._returned)), self.inbox):
            for index in range(len(items)):
                item = items[index]
                if type(item) is not Captured and not (alone and type(item) in SCALARS):
                    item = items[index] = self.codec.capture(item if alone else (self.function, item), not alone)
                yield item.size() if type(item) is Captured else 0

    def put_back(self, start: int, items: list[Any]) -> None:
        heappush(self._returned, (start, items))
        self._relist(at_front=True)

    def reject(self, error: BaseException, spare_committed: bool) -> bool:
        """Fail the items that no worker holds. Returns whether any was spared, and so the stream stays listed."""
        self.listed = False
        for waiting in self._take_all():
            spared = max(self._committed - waiting.start, waiting.start in self.deaths)  # a retry leads its slice
            if spare_committed and spared:
                self._returned.append((waiting.start, waiting.values[:spared]))
                waiting = Slice(self, waiting.start + spared, waiting.values[spared:])
            waiting.deliver([Failure(error)] * len(waiting))
        if self._returned:
            self.listed = True
        return bool(self._returned)

    def _take_all(self) -> list[Slice]:
        slices = [Slice(self, *returned) for returned in sorted(self._returned)]
        self._returned = []
        return [each for each in (*slices, self._take_new(len(self.inbox))) if each]

    def _take_new(self, count: int) -> Slice:
        self._taken += count
        return Slice(self, self._taken - count, list(starmap(self.inbox.popleft, repeat((), count))))

    def _relist(self, at_front: bool) -> None:
        if not self.listed:
            self.listed = True
            (self._entries.appendleft if at_front else self._entries.append)(self)


class Slice(Batch):
    """A batch of consecutive items of a stream."""

    def __init__(self, stream: Stream, start: int, values: list[Any]) -> None:
        self._stream = stream
        self.start = start
        self.values = values
        self.pace, self.codec = stream.pace, stream.codec
        self.with_function = stream.shared_head is None
        self.head = stream.shared_head or styles.plain_head(stream.style)

    def __len__(self) -> int:
        return len(self.values)

    def records(self) -> list[Any]:
        if not self.with_function:
            return self.values
        function = self._stream.function
        return [item if type(item) is Captured else (function, item) for item in self.values]

    def hold(self, index: int, captured: Captured) -> None:
        self.values[index] = captured

    def deliver(self, values: list[Any]) -> None:
        if not values:
            return
        stream, start, count = self._stream, self.start, len(values)
        self.start += count
        del self.values[:count]
        if stream.deaths:
            for index in range(start, start + count):
                stream.deaths.pop(index, None)
        stream.finished += count
        stream.outbox.put((start, values))
        stream.nudge()

    def give_back(self, keep: int) -> None:
        if keep < len(self.values):
            self._stream.put_back(self.start + keep, self.values[keep:])
            del self.values[keep:]

    def count_death(self) -> int:
        deaths = self._stream.deaths
        deaths[self.start] = deaths.get(self.start, 0) + 1
        return deaths[self.start]

    def weigh(self, result_bytes: int, bytes_per_task: int) -> None:
        stream = self._stream
        if stream.bounded:
            stream.weights[self.start] = result_bytes
            stream.delivered_bytes += result_bytes
            # Quick to believe in large values, slow to forget them.
            stream.bytes_per_task = max(bytes_per_task, stream.bytes_per_task * 3 // 4)
