"""What the harness costs: a pool's throughput under `forkcheck load`, as a share of its throughput alone.

    python tests/benchmarks/overhead.py [--pools NAME,NAME] [--rounds N]

Alone, the pool runs in a fresh interpreter that nothing traces, is given all its tasks at once, and records nothing.
Both take turns within each round, with one worker for each core, and a figure is the median of the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from forkcheck.driver.flow_task import burn
from forkcheck.driver.loader import load_adapter

WORKERS = len(os.sched_getaffinity(0))
TASKS = {1: 1000 * WORKERS, 0: 20_000}
"""For each length in ms, how many tasks a pool gets alone."""
WINDOWS = {1: 8, 0: 1000}


def measure_here(pool, task_ms):
    adapter = load_adapter(pool)()
    adapter.open(WORKERS)
    for count in (100, TASKS[task_ms]):
        began = time.monotonic()
        for handle in [adapter.submit(burn if task_ms else abs, task_ms / 1000) for _ in range(count)]:
            adapter.result(handle)
    print(count / (time.monotonic() - began))
    adapter.shutdown("wait")


def alone(pool, task_ms):
    return float(subprocess.check_output([sys.executable, __file__, "--here", pool, str(task_ms)]))


def under_load(pool, task_ms):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cell.toml").write_text(f'task = "{task_ms}ms"\nwindow = {WINDOWS[task_ms]}\nrepeats = 1\n')
        command = ["load", "cell.toml", "--pool", pool, "--time", "2.5s", "--out", "."]
        subprocess.run([sys.executable, "-m", "forkcheck", *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        [row] = json.loads(Path(folder, "results.json").read_text())["rows"]
    return row["measures"]["throughput"]["median"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pools", default="forkpool,futures,multiprocessing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.here:
        measure_here(given.here[0], int(given.here[1]))
        return
    print("| task | pool | alone, tasks a second | under `load` | share |\n|---|---|---|---|---|")
    for task_ms in TASKS:
        for pool in given.pools.split(","):
            rounds = [(alone(pool, task_ms), under_load(pool, task_ms)) for _ in range(given.rounds)]
            bare, loaded = map(statistics.median, zip(*rounds, strict=True))
            task = f"{task_ms} ms" if task_ms else "no-op"
            print(f"| {task} | {pool} | {bare:,.0f} | {loaded:,.0f} | {loaded / bare:.0%} |", flush=True)


if __name__ == "__main__":
    main()
