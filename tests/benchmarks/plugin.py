"""Measures the plugin's cost to pytest's start, and how a search scales. It needs an otherwise idle machine.

python tests/benchmarks/plugin.py [startup] [scaling]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PAIRS = 40
RUNS = 400
SEEDS = (1, 2, 3)


def seconds_of(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


def startup():
    Path("test_nothing.py").write_text("def test_nothing(): pass\n")
    seconds_of("pytest")
    for title, plugins in (("our plugin", ["forkcheck"]), ("with Hypothesis's", ["forkcheck", "hypothesispytest"])):
        off = [f"-pno:{name}" for name in plugins]
        added = statistics.median(seconds_of("pytest") - seconds_of("pytest", *off) for _ in range(PAIRS))
        print(f"{title}: {1000 * added:+.1f} ms on pytest's start, median of {PAIRS} pairs")


def rate(jobs, seed, cores):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    seconds_of("forkcheck", "run", "--runs", RUNS, "--seed", seed, "--jobs", jobs, "--out", "out")
    os.sched_setaffinity(0, allowed)
    summary = json.loads(Path("out/summary.json").read_text())
    return summary["runs"] / summary["seconds"]


def scaling():
    """One job can keep more than one core busy, so one core means a search that is held to it."""
    for seed in SEEDS:
        one, unheld, two = rate(1, seed, cores=1), rate(1, seed, cores=2), rate(2, seed, cores=2)
        print(
            f"seed {seed}, runs a second: {one:.1f} on one core, {two:.1f} on two ({two / one:.2f} times); "
            f"{unheld:.1f} with one job on two cores ({two / unheld:.2f} times)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in sys.argv[1:] or ["startup", "scaling"]:
            {"startup": startup, "scaling": scaling}[name]()
