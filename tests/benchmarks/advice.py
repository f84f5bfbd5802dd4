"""Whether `forkcheck load` can be believed. It needs an idle machine with at least 2 cores, of which it uses 2.

    python tests/benchmarks/advice.py [quiet] [busy] [compare] [--runs N] [--time SECONDS] [--pools NAME,NAME]

quiet    10 runs of 10 s give the same advice at least 9 times.
busy     3 runs of 8 s beside a busy loop give no wrong advice. Tasks burn CPU, so one worker is wrong.
compare  Of 20 runs of 4 s, none fails against the run before it, and at least 19 do once the pool is 20% slower.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

POOL = """
import os
from concurrent.futures import ProcessPoolExecutor
from forkcheck.driver.flow_task import burn

def slowed(function, argument):
    burn(float(os.environ["EXTRA_SECONDS"]))
    return function(argument)

class Pool(ProcessPoolExecutor):
    def submit(self, function, argument):
        return super().submit(slowed, function, argument)
"""
EXTRA_SECONDS = 0.0026
"""With this, a task of 10 ms and the pool's own 0.4 ms take a quarter longer, so a fifth fewer are done."""


def load(*arguments, seconds, out="out", extra_seconds=0):
    """Returns the verdict and the results."""
    command = [sys.executable, "-m", "forkcheck", "load", *arguments, "--time", f"{seconds}s", "--out", out]
    began = time.monotonic()
    ended = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"EXTRA_SECONDS": str(extra_seconds)}
    )
    if ended.stderr and not ended.stdout:
        sys.exit(ended.stderr)
    summary, results = (json.loads(Path(out, f"{name}.json").read_text()) for name in ("summary", "results"))
    said = summary["reasons"] or [each["text"] for each in results["recommendations"]] or results["answers"][-1:]
    print(f"  {time.monotonic() - began:4.1f} s {summary['verdict']}: {' '.join(said):.150}", flush=True)
    return summary["verdict"], results


def advice(given, runs, seconds):
    arguments = ["--workers", "1,2", *(f"--pool={pool}" for pool in given.pools.split(","))]
    choices = Counter()
    for _ in range(given.runs or runs):
        _, results = load(*arguments, seconds=given.time or seconds)
        cells = [each["cell"] for each in results["recommendations"]]
        choices[(cells[0]["pool"], cells[0]["workers"]) if cells else None] += 1
    return choices


def quiet(given):
    choices = advice(given, 10, 10)
    same = max((count for choice, count in choices.items() if choice), default=0)
    print(f"quiet: the same advice in {same} of {choices.total()} runs; none in {choices[None]}")
    return same >= 0.9 * choices.total()


def busy(given):
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as loop:
        try:
            choices = advice(given, 3, 8)
        finally:
            loop.kill()
    wrong = sum(count for choice, count in choices.items() if choice and choice[1] == 1)
    print(f"busy: wrong advice in {wrong} of {choices.total()} runs; none in {choices[None]}")
    return not wrong


def compare(given):
    Path("pool.py").write_text(POOL)
    Path("one.toml").write_text('pools = "pool.py:Pool"\nworkers = 1\ntask = "10ms"\nwindow = 2\n')
    runs, seconds = given.runs or 20, given.time or 4
    load("one.toml", seconds=seconds, out="0")
    unchanged, slower, speeds = Counter(), Counter(), []
    for run in range(runs):
        against = ["one.toml", "--compare", str(run)]
        verdict, results = load(*against, seconds=seconds, extra_seconds=EXTRA_SECONDS)
        slower[verdict] += 1
        speeds += [each["value"] for each in results["rows"][0]["against"].values()]
        unchanged[load(*against, seconds=seconds, out=str(run + 1))[0]] += 1
    slowdown = f"{1 - statistics.median(speeds):.0%}" if speeds else "unmeasured"
    print(f"compare: unchanged {dict(unchanged)}; {slowdown} slower {dict(slower)}")
    return not unchanged["fail"] and slower["fail"] >= 0.95 * runs


def main():
    parts = {part.__name__: part for part in (quiet, busy, compare)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--runs", type=int)
    parser.add_argument("--time", type=float, help="of each run")
    parser.add_argument("--pools", default="futures,forkpool")
    given = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        missed = [name for name in given.parts or parts if not parts[name](given)]
    sys.exit(f"missed: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
