"""The caller's side of `map` and `imap`: feeding a stream from the input, and yielding its results."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import TimeoutError
from functools import partial
from itertools import chain, islice, repeat
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any, Callable, TypeVar

from forkpool.options import UNLIMITED
from forkpool.scheduling.stream import INPUT_ENDED, POOL_ENDED, WINDOW_BYTES, Stream
from forkpool.transport import styles
from forkpool.transport.channel import MOST_TASKS
from forkpool.transport.failures import Failure

_T = TypeVar("_T")
_WINDOW_TASKS = 8 * MOST_TASKS
_SMALL_BYTES = WINDOW_BYTES // _WINDOW_TASKS  # a full window of such items is within the bound
_WEIGHED_EVERY = 61  # items; a prime, so that the sample does not keep step with a pattern in the input
_IN_MEMORY = (list, tuple, range)


def shape(iterables: Sequence[Iterable[Any]], chunksize: int) -> tuple[int, Iterable[Any]]:
    """The style in which the function is applied, and the item for each task."""
    single = len(iterables) == 1
    items: Any = iterables[0] if single else zip(*iterables)
    in_memory = type(items) in _IN_MEMORY
    if not in_memory:
        items = iter(items)
    if chunksize == 1:
        return (styles.ONE if single else styles.STAR), items
    if in_memory:
        return styles.CHUNK, (items[start : start + chunksize] for start in range(0, len(items), chunksize))
    return (styles.CHUNK if single else styles.STAR_CHUNK), chunks(items, chunksize)


def chunks(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    while True:
        chunk: list[Any] = []
        try:
            chunk.extend(islice(items, size))
        except Exception:
            if chunk:
                yield chunk  # what came before the input's exception still runs
            raise
        if not chunk:
            return
        yield chunk


def peek(items: Iterable[Any]) -> Iterable[Any] | None:
    """The same items once the first has been read, or None if there is none."""
    if isinstance(items, _IN_MEMORY):
        return items or None
    items = iter(items)
    first = list(islice(items, 1))
    return chain(drain(first), items) if first else None


class Flow:
    """One call of `map` or `imap`."""

    def __init__(self, stream: Stream, workers: int, buffersize: int | None) -> None:
        self.stream = stream
        self._least_window = 2 * workers
        self._buffersize = buffersize
        self._fed = 0
        self._item_bytes = 0  # of the last that was weighed

    def feed_all(self, items: Iterable[Any]) -> None:
        stream = self.stream
        if isinstance(items, _IN_MEMORY):
            stream.inbox.extend(items)
            self._fed = len(stream.inbox)
            stream.announce()
        else:
            self._feed(iter(items), UNLIMITED)
        stream.outbox.put((INPUT_ENDED, (self._fed, None)))

    def feed_lazily(self, items: Iterator[Any], refusal: Callable[[], BaseException | None]) -> None:
        """The body of a thread, so that an input that blocks holds back neither its last items nor any result."""
        stream, error = self.stream, None
        feed = self._feed_weighing if stream.bounded else self._feed
        nudges: SimpleQueue[None] = SimpleQueue()
        stream.notify = partial(nudges.put, None)
        try:
            while not stream.closed and (error := refusal()) is None:
                while not nudges.empty():
                    nudges.get()
                room = self._window() - (self._fed - stream.consumed)
                if room > 0:
                    if not feed(items, room) and not stream.closed:
                        break
                elif not stream.closed:
                    nudges.get()
        except BaseException as raised:
            error = raised
        if error is not None or not stream.closed:
            stream.outbox.put((INPUT_ENDED, (self._fed, error)))

    def _feed_weighing(self, items: Iterator[Any], room: int) -> bool:
        """As `_feed`, but it stops early if an item proves to be large."""
        while room >= (run := _WEIGHED_EVERY - self._fed % _WEIGHED_EVERY):
            if not self._feed(items, run, weigh_last=True):
                return False
            if self._item_bytes > _SMALL_BYTES:
                return True
            room -= run
        return self._feed(items, room)

    def _feed(self, items: Iterator[Any], most: int, weigh_last: bool = False) -> bool:
        """Returns whether there were that many items, and the stream took them."""
        stream, append, count = self.stream, self.stream.inbox.append, 0
        try:
            for item in islice(items, most):
                append(item)
                count += 1
                if not stream.listed:
                    if stream.closed:
                        break
                    stream.announce()
        finally:
            self._fed += count
        if weigh_last and count == most:
            self._item_bytes = stream.codec.weigh(item)
        return count == most

    def _window(self) -> int:
        """How far the input may run ahead of the consumer. It opens as items and results prove to be small."""
        if self._buffersize is not None:
            return self._buffersize
        stream = self.stream
        task_bytes = max(stream.bytes_per_task, self._item_bytes)
        earned = min(4 * stream.finished, _WINDOW_TASKS, WINDOW_BYTES // (task_bytes + 1))
        return self._least_window + earned

    def blocks(self, ordered: bool, deadline: float | None) -> Generator[list[Any] | Failure, None, None]:
        """Runs of results, and single failures."""
        stream = self.stream
        early: dict[int, tuple[int, list[Any]]] = {}
        total, error = UNLIMITED, None
        try:
            while stream.consumed < total:
                if stream.consumed not in early:
                    start, payload = self._receive(deadline)
                    if start == POOL_ENDED:
                        raise payload
                    if start == INPUT_ENDED:
                        total, error = payload
                    else:
                        early[start if ordered else stream.consumed] = start, payload
                    continue
                start, values = early.pop(stream.consumed)
                count = len(values)
                if Failure in set(map(type, values)):
                    yield from (value if type(value) is Failure else [value] for value in drain(values))
                else:
                    yield values
                stream.consume(count, stream.weights.pop(start, 0))
            if error is not None:
                raise error
        finally:
            stream.close()

    def _receive(self, deadline: float | None) -> tuple[int, Any]:
        try:
            return self.stream.outbox.get(True, None if deadline is None else max(0.0, deadline - monotonic()))
        except Empty:
            raise TimeoutError() from None


def drain(values: list[_T]) -> Iterator[_T]:
    """The values in order, each of which the list lets go of as it is taken."""
    values.reverse()
    return map(list.pop, repeat(values, len(values)))


def _flatten(block: list[Any], chunked: bool) -> Iterator[Any]:
    return chain.from_iterable(map(drain, drain(block))) if chunked else drain(block)


def until_failure(blocks: Generator[list[Any] | Failure, None, None], chunked: bool) -> Generator[Any, None, None]:
    """The iterator of `map`, which ends at the first exception."""
    try:
        for block in blocks:
            if isinstance(block, Failure):
                raise block.error
            yield from _flatten(block, chunked)
    finally:
        blocks.close()


class Results(chain[_T]):
    """The iterator of `imap`. After it has raised a task's exception, it goes on with the next task."""

    _stream: Stream
    _pool: object

    @classmethod
    def over(cls, blocks: Iterator[list[Any] | Failure], chunked: bool, stream: Stream, pool: object) -> Results[Any]:
        def runs() -> Iterator[Iterable[Any]]:
            for block in blocks:
                # `chain` survives an exception from an inner iterator.
                yield _raising(block.error) if isinstance(block, Failure) else _flatten(block, chunked)

        results: Any = cls.from_iterable(runs())
        results._stream, results._pool = stream, pool
        return results  # type: ignore[no-any-return]

    def close(self) -> None:
        """Stop reading the input, and drop the tasks that no worker holds. Dropping the iterator does the same."""
        stream = self._stream
        stream.close()
        stream.outbox.put((INPUT_ENDED, (0, None)))

    __del__ = close


def _raising(error: BaseException) -> Iterator[Any]:
    yield from ()
    raise error.with_traceback(None)
