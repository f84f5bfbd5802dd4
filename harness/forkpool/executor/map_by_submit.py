"""`map` with a future for each task, for when the input is read as results are, or `submit` has been replaced."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from itertools import islice
from time import monotonic
from typing import Any, Callable

from forkpool.executor.mapping import chunks, drain


def map_by_submit(
    submit: Callable[..., Future[Any]],
    function: Callable[..., Any],
    iterables: Sequence[Iterable[Any]],
    chunksize: int,
    buffersize: int | None,
    deadline: float | None,
) -> Iterator[Any]:
    """The input is read on the caller's thread: `buffersize` chunks now, and one more for each that is asked for."""
    run = partial(_run_chunk, function)
    unread = chunks(zip(*iterables), chunksize)
    futures = deque(submit(run, chunk) for chunk in islice(unread, buffersize))

    def results() -> Iterator[Any]:
        try:
            while futures:
                futures.extend([submit(run, chunk) for chunk in islice(unread, 1)])
                values = futures[0].result(None if deadline is None else deadline - monotonic())
                futures.popleft()
                yield from drain(values)
        finally:
            while futures:
                futures.pop().cancel()

    return results()


def _run_chunk(function: Callable[..., Any], chunk: list[tuple[Any, ...]]) -> list[Any]:
    return [function(*arguments) for arguments in chunk]
