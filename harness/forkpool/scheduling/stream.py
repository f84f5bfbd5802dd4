"""The items of one `map` or `imap` on their way through the pool, with no future for each.

Three threads meet here without a lock. The feeder appends to `inbox`. The dispatcher takes slices from it and puts
blocks of results in `outbox`. The consumer reads those.
"""

from __future__ import annotations

from collections import deque
from heapq import heappop, heappush
from itertools import repeat, starmap
from queue import SimpleQueue
from typing import Any, Callable

from forkpool.scheduling.batch import Batch, Pace
from forkpool.transport.channel import Channel
from forkpool.transport.pickling import Failure

# In the outbox, these stand where a block has the index of its first item.
INPUT_ENDED = -1  # with (the number of items, the input's exception or None)
POOL_ENDED = -2  # with the exception for whatever has no result yet


class Stream:
    def __init__(self, style: int, function: Any, entries: deque[Any], wake: Callable[[], None]) -> None:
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
        self.deaths: dict[int, int] = {}  # by index
        self._wake = wake
        self._entries = entries
        self._taken = 0
        self._returned: list[tuple[int, list[Any]]] = []  # a heap of slices that workers did not start

    def announce(self) -> None:
        """For the feeder, after it has added to the inbox of a stream that is not listed."""
        self._relist(at_front=False)
        self._wake()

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
            self.inbox.clear()
            self._returned.clear()
            return None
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

    def put_back(self, start: int, items: list[Any]) -> None:
        heappush(self._returned, (start, items))
        self._relist(at_front=True)

    def reject(self, error: BaseException, spare_retries: bool) -> bool:
        """Fail the items that no worker holds. Returns whether any was spared, and so the stream stays listed."""
        self.listed = False
        slices = [Slice(self, *returned) for returned in sorted(self._returned)]
        self._returned = []
        for waiting in (*slices, self._take_new(len(self.inbox))):
            if spare_retries and waiting.start in self.deaths:  # a retry is always the first of its slice
                self._returned.append((waiting.start, waiting.values[:1]))
                waiting = Slice(self, waiting.start + 1, waiting.values[1:])
            waiting.deliver([Failure(error)] * len(waiting))
        if self._returned:
            self.listed = True
        return bool(self._returned)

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
        self.pace, self.style, self.function = stream.pace, stream.style, stream.function

    def __len__(self) -> int:
        return len(self.values)

    def items(self) -> list[Any]:
        return self.values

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

    def weigh(self, channel: Channel) -> None:
        # Quick to believe in large values, slow to forget them.
        self._stream.bytes_per_task = max(channel.bytes_per_task(), self._stream.bytes_per_task * 3 // 4)
