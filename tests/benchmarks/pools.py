"""forkpool against its peers, as a Markdown table.

    python tests/benchmarks/pools.py [ROW...] [--pools NAME,NAME] [--rounds N] [--time SECONDS]

Every sample is taken in a fresh interpreter that has imported only that pool. Pools take turns within each round, and
a figure is the median of the rounds. Only the two peers that lead after the first round are sampled again.
"""

from __future__ import annotations

import argparse
import math
import os
import platform
import select
import statistics
import subprocess
import sys
import time
from contextlib import suppress

from pools_contestants import CONTESTANTS, Unsupported
from pools_rows import ROWS, WORKERS, Row

SAMPLE_LIMIT_SECONDS = 90  # for a pool that hangs; a million items on a busy machine need most of it
RIVALS = 2
OURS = "forkpool"


def sample_here(row: str, pool: str) -> None:
    try:
        answer = str(ROWS[row].measure(CONTESTANTS[pool]()))
    except Unsupported:
        answer = "n/a"
    except ModuleNotFoundError:
        answer = "not installed"
    print(answer, flush=True)
    sys.stdin.read()  # stay, so that our processes can be found and killed


def sample(row: str, pool: str) -> float | str:
    """A figure, or the reason why there is none."""
    import psutil  # not in the samples' interpreters, where it would make every fork slower

    command = [sys.executable, __file__, row, "--sample", pool]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            answered = select.select([process.stdout], [], [], SAMPLE_LIMIT_SECONDS)[0]
            answer = process.stdout.readline().strip() or "failed" if answered else "timed out"
        finally:
            with suppress(psutil.NoSuchProcess):
                owner = psutil.Process(process.pid)
                owner.suspend()  # or it would replace the workers
                for member in [owner, *owner.children(recursive=True)]:
                    with suppress(psutil.NoSuchProcess):
                        member.kill()
    try:
        return float(answer)
    except ValueError:
        return answer


def lead(row: Row, figure: float, other: float) -> float:
    return figure / other if row.more_is_better else other / figure


def best_peer(row: Row, figures: dict[str, float | str]) -> float | None:
    peers = [figure for pool, figure in figures.items() if pool != OURS and isinstance(figure, float)]
    return (max if row.more_is_better else min)(peers, default=None)


def contest(name: str, pools: list[str], rounds: int, deadline: float) -> tuple[dict[str, float | str], int]:
    """Each pool's figure, and the rounds that there was time for."""
    figures = {pool: sample(name, pool) for pool in pools}
    measured = [pool for pool, figure in figures.items() if isinstance(figure, float)]
    peers = sorted(set(measured) - {OURS}, key=figures.get, reverse=ROWS[name].more_is_better)
    samples = {pool: [figures[pool]] for pool in measured if pool == OURS or pool in peers[:RIVALS]}
    done = 1
    while done < rounds and time.monotonic() < deadline:
        done += 1
        for pool, taken in samples.items():
            if isinstance(figure := sample(name, pool), float):
                taken.append(figure)
            elif pool == OURS:
                return figures | {OURS: figure}, done  # our own failures are never averaged away
    return figures | {pool: statistics.median(taken) for pool, taken in samples.items()}, done


def show(figure: float | str) -> str:
    if isinstance(figure, str):
        return figure
    return f"{figure:,.{max(0, 2 - math.floor(math.log10(max(figure, 0.1))))}f}"


def cells(row: Row, figures: dict[str, float | str]) -> list[str]:
    ours, best = figures.get(OURS), best_peer(row, figures)
    ratio = lead(row, ours, best) if isinstance(ours, float) and best is not None else None
    target = ""
    if row.floor is not None and isinstance(ours, float):
        target = f"{row.floor:g}%, {'met' if ours >= row.floor else '**missed**'}"
    elif row.target is not None and ratio is not None:
        target = f"{row.target:g}x, {'met' if ratio >= row.target else '**missed**'}"
    return [f"{row.title} ({row.unit})", *map(show, figures.values()), f"{ratio:.2f}x" if ratio else "", target]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; by default, all")
    parser.add_argument("--pools", type=lambda names: names.split(","), default=list(CONTESTANTS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--time", type=float, default=math.inf, help="seconds for all; a slow row gets fewer rounds")
    parser.add_argument("--sample", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := (set(arguments.rows) - set(ROWS)) | (set(arguments.pools) - set(CONTESTANTS)):
        parser.error(f"no such row or pool: {', '.join(sorted(unknown))}")
    if arguments.sample:
        sample_here(arguments.rows[0], arguments.sample)
        return 0
    print(
        f"CPython {platform.python_version()}, Linux {platform.machine()}, {len(os.sched_getaffinity(0))} processors, "
        f"load {os.getloadavg()[0]:.2f} at the start, {WORKERS} workers, medians\n"
    )
    print("| work |", " | ".join(arguments.pools), "| against the best peer | target | rounds |")
    print("|---|" + "---:|" * (len(arguments.pools) + 1) + "---|---:|")
    failed = False
    names, end = arguments.rows or list(ROWS), time.monotonic() + arguments.time
    for position, name in enumerate(names):
        share = (end - time.monotonic()) / (len(names) - position)
        figures, rounds = contest(name, arguments.pools, arguments.rounds, time.monotonic() + share)
        failed |= isinstance(figures.get(OURS), str)
        print("|", " | ".join(cells(ROWS[name], figures)), f"| {rounds} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
