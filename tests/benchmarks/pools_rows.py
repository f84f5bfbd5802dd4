"""The rows of the pool benchmark. Each takes a contestant, checks its answers, and returns one figure.

- submit: a burst of tasks that return their argument, and then a wait for each.
- round trip: `submit` and `result`, one task at a time.
- imap, map: integers through a function that returns them.
- there and back: eight `bytes` values in flight, each returned and kept. A value's size is counted once.
- fresh process: `map` with one task for each worker's life. The children of the bare loops only `_exit`.
- death: from a task's SIGKILL of its worker until all workers have begun a task; n/a where that breaks the pool.
- start: making the pool, one task, and the end of its `with` block.
- uneven: 2,000 tasks of 20 to 200 µs, with a clump of 24 of 5 to 60 ms.
- memory: the owner's peak resident size after a million items of 100 characters, less that after 100,000.
"""

from __future__ import annotations

import mmap
import os
import random
import resource
import signal
import statistics
import struct
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from pools_contestants import Contestant, Forkpool, Unsupported

WORKERS = 2
SAMPLE_SECONDS = 0.2
MEBIBYTE = 1 << 20
IN_FLIGHT = 8

board = mmap.mmap(-1, 4096)  # shared with every fork: a clock reading, then one mark for each worker


class Row(NamedTuple):
    title: str
    unit: str
    measure: Callable[[Contestant], float]
    more_is_better: bool
    target: float | None = None  # times the best peer
    floor: float | None = None  # or, in the row's own unit


def echo(value: Any) -> Any:
    return value


def burn(seconds: float) -> float:
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return seconds


def die(_: object) -> None:
    struct.pack_into("d", board, 0, time.monotonic())
    os.kill(os.getpid(), signal.SIGKILL)


def meet(place: int) -> float:
    """Note the time, and stay until every worker is in such a task."""
    arrived = time.monotonic()
    board[8 + place] = 1
    while not all(board[8 : 8 + WORKERS]):
        time.sleep(0.002)
    return arrived


def warm_up(pool: Contestant, workers: int = WORKERS, max_tasks: int | None = None) -> None:
    """Start the pool. It is never stopped: some take seconds over that, and the sample's processes are killed."""
    pool.start(workers, max_tasks)
    pool.map(echo, list(range(workers)), 1)


def rate(work: Callable[[int], object], count: int) -> float:
    """Items a second, from the first run that lasts long enough. The shorter ones before it are the warm-up."""
    while True:
        began = time.perf_counter()
        work(count)
        seconds = time.perf_counter() - began
        if seconds >= SAMPLE_SECONDS:
            return count / seconds
        count = int(count * min(8, 1.3 * SAMPLE_SECONDS / seconds)) + 1


def submit(pool: Contestant, workers: int = WORKERS) -> float:
    def work(count: int) -> None:
        waits = [pool.submit(echo, number) for number in range(count)]
        assert [wait() for wait in waits] == list(range(count))

    warm_up(pool, workers)
    return rate(work, 500) / 1e3


def round_trip(pool: Contestant, value: object = 1) -> float:
    def work(count: int) -> None:
        for _ in range(count):
            assert pool.submit(echo, value)() == value

    warm_up(pool)
    return 1e6 / rate(work, 2)


def imap(pool: Contestant) -> float:
    def work(count: int) -> None:
        assert sum(pool.imap(echo, range(count))) == count * (count - 1) // 2

    warm_up(pool)
    return rate(work, 500) / 1e3


def chunks(pool: Contestant) -> float:
    items = list(range(250_000))

    def work(count: int) -> None:
        for _ in range(count):
            assert pool.map(echo, items, 500) == items

    warm_up(pool)
    return rate(work, 1) * len(items) / 1e6


def large(pool: Contestant, mebibytes: int, warm: bool) -> float:
    """Cold is a new pool's first values, for which no memory has been touched yet. Warm is the steady rate."""
    payloads = [os.urandom(MEBIBYTE) * mebibytes for _ in range(IN_FLIGHT)]

    def work(count: int) -> None:
        for _ in range(count):
            waits = [pool.submit(echo, payload) for payload in payloads]
            assert [len(wait()) for wait in waits] == [mebibytes * MEBIBYTE] * IN_FLIGHT

    warm_up(pool)
    if warm:
        work(3 if mebibytes < 16 else 1)
    began = time.perf_counter()
    bursts = rate(work, 1) if warm else work(1) or 1 / (time.perf_counter() - began)
    return bursts * IN_FLIGHT * mebibytes * MEBIBYTE / 1e6


def recovery(pool: Contestant) -> float:
    """From just before a task kills its worker, until each of N workers has begun a task."""
    if not pool.survives_death:
        raise Unsupported("a death breaks it")
    delays: list[float] = []
    warm_up(pool)
    while len(delays) < 30 and sum(delays) < 2 * SAMPLE_SECONDS:
        board[8 : 8 + WORKERS] = bytes(WORKERS)
        pool.submit(die, None)
        arrivals = [wait() for wait in [pool.submit(meet, place) for place in range(WORKERS)]]
        delays.append(max(arrivals) - struct.unpack_from("d", board)[0])
    return statistics.median(delays) * 1e3


def life(pool: Contestant, ballast_bytes: int = 0) -> float:
    ballast = bytearray(b"x") * ballast_bytes
    lives: list[float] = []
    while sum(lives) < SAMPLE_SECONDS:
        began = time.perf_counter()
        pool.start(WORKERS)
        assert pool.submit(echo, len(ballast))() == ballast_bytes
        pool.stop()
        lives.append(time.perf_counter() - began)
    return statistics.median(lives) * 1e3


def fresh(pool: Contestant) -> float:
    def work(count: int) -> None:
        assert pool.map(echo, list(range(count)), 1) == list(range(count))

    warm_up(pool, max_tasks=1)
    return rate(work, 4)


def fresh_against_bare(pool: Contestant, at_once: int) -> float:
    """The same as a share of what this interpreter can do with `fork`, `_exit` and `wait` alone."""

    def bare(count: int) -> None:
        for number in range(count + at_once):
            if number >= at_once:
                os.wait()
            if number < count and not os.fork():
                os._exit(0)

    if not isinstance(pool, Forkpool):
        raise Unsupported("measured for forkpool only")
    forks = rate(bare, 4)
    return 100 * fresh(pool) / forks


def uneven(pool: Contestant) -> float:
    """Ideal is the tasks' processor time shared evenly. The long ones come in a clump, as in sorted input."""
    draw = random.Random(0)
    lengths = [draw.uniform(20e-6, 200e-6) for _ in range(2000)]
    lengths[500:500] = [draw.uniform(0.005, 0.06) for _ in range(24)]
    warm_up(pool)
    began = time.perf_counter()
    assert pool.map(burn, lengths) == lengths
    return 100 * sum(lengths) / WORKERS / (time.perf_counter() - began)


def growth(pool: Contestant, work: Callable[[int], object]) -> float:
    """How much the owner's peak memory grows from a run of 100,000 items to one of a million."""
    if not isinstance(pool, Forkpool):
        raise Unsupported("measured for forkpool only")
    peaks = []
    for count in (100_000, 1_000_000):
        work(count)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    return (peaks[1] - peaks[0]) / 1024


def imap_growth(pool: Contestant) -> float:
    def work(count: int) -> None:
        with pool.library.Pool(WORKERS) as executor:
            assert sum(1 for _ in executor.imap(echo, (f"{number:100}" for number in range(count)))) == count

    return growth(pool, work)


def flow(pool: Contestant, count: int) -> None:
    if not isinstance(pool, Forkpool):
        raise Unsupported("only forkpool has producers and consumers")
    report = pool.library.pipeline(lambda: (f"{number:100}" for number in range(count)), echo, consumers=WORKERS)
    assert report.consumed == count


ROWS = {
    "submit": Row("submit, one future for each no-op task", "k/s", submit, True, 5),
    "round-trip": Row("round trip of one task", "µs", round_trip, False, 2),
    "imap": Row("`imap` with no tuning; peers item by item", "k/s", imap, True, 15),
    "chunks": Row("`map`, chunks of 500", "M/s", chunks, True, 1.4),
    **{
        f"large-{size}-{state}": Row(
            f"{size} MiB there and back, {state}", "MB/s", partial(large, mebibytes=size, warm=state == "warm"), True, 3
        )
        for size in (1, 6, 32)
        for state in ("cold", "warm")
    },
    "recovery": Row("from a worker's death to N at work", "ms", recovery, False, 2),
    "life": Row("start, one task, shutdown", "ms", life, False, 1),
    "life-500": Row("the same, in a 500 MB owner", "ms", partial(life, ballast_bytes=500_000_000), False, 1),
    "fresh": Row("a fresh process for each task", "/s", fresh, True, 1),
    "fresh-bare": Row(
        "the same, against a loop of `fork` and `wait`", "%", partial(fresh_against_bare, at_once=1), True, floor=85
    ),
    "fresh-bare-2": Row(
        "against such a loop with two children at once", "%", partial(fresh_against_bare, at_once=2), True
    ),
    "uneven": Row("uneven CPU-bound tasks, default `map`", "% of ideal", uneven, True, floor=95),
    "round-trip-object": Row("round trip of an object", "µs", partial(round_trip, value=SimpleNamespace(x=1)), False),
    "submit-64": Row("submit, 64 workers", "k/s", partial(submit, workers=64), True),
    "pipeline": Row("producer to consumers", "k/s", lambda pool: rate(partial(flow, pool), 20_000) / 1e3, True),
    "imap-memory": Row("`imap`: peak memory, 1 M items less 0.1 M", "MiB", imap_growth, False),
    "pipeline-memory": Row("`pipeline`: the same", "MiB", lambda pool: growth(pool, partial(flow, pool)), False),
}
