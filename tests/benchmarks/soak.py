"""Looks for false alarms: many runs on pools that should pass, a third of them while busy loops hold every core."""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

import forkcheck
from forkcheck.model.service import built_in_services

PEERS = ("futures", "multiprocessing", "loky", "pebble", "mpire", "billiard")
# It ends by itself with its parent.
BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10000))"


def soak(pool, scenarios, runs, busy, arguments):
    with ExitStack() as exits:
        for _ in os.sched_getaffinity(0) if busy else ():
            loop = exits.enter_context(subprocess.Popen([sys.executable, "-c", BUSY_LOOP]))
            exits.callback(loop.kill)
        out = f"{arguments.out}/{pool}-{'busy' if busy else 'idle'}"
        return forkcheck.run(
            *scenarios, pool=pool, runs=runs, time=arguments.time, jobs=arguments.jobs, out=out
        ).summary


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="*", default=["forkpool", *PEERS, *built_in_services()])
    parser.add_argument("--runs", type=int, default=50_000, help="of all scenarios, on forkpool")
    parser.add_argument("--peer-runs", type=int, default=2000, help="of steady, on each peer")
    parser.add_argument("--service-runs", type=int, default=500, help="of steady, on each service")
    parser.add_argument("--time", help="a bound on each pool's idle part, and on its busy part")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", default="reports/soak")
    arguments = parser.parse_args()
    print("| pool | runs | under busy loops | failed | inconclusive | a fault did not fire | seconds |")
    print("|---|---|---|---|---|---|---|")
    failed = 0
    for pool in arguments.pools:
        scenarios, runs = ((), arguments.runs) if pool == "forkpool" else (("steady",), arguments.peer_runs)
        runs = arguments.service_runs if pool in built_in_services() else runs
        began = time.monotonic()
        idle = soak(pool, scenarios, runs - runs // 3, False, arguments)
        busy = soak(pool, scenarios, runs // 3, True, arguments)
        doubts = Counter(idle.doubts) + Counter(busy.doubts)
        missed, failures = doubts.pop("fault did not fire", 0), idle.failed_runs + busy.failed_runs
        cells = (idle.runs + busy.runs, busy.runs, failures, doubts.total(), missed, round(time.monotonic() - began))
        print(f"| {pool} | {' | '.join(f'{cell:,}' for cell in cells)} |", flush=True)
        failed += failures
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
