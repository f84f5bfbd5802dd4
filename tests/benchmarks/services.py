"""How many faults a second a search checks on a service. Each counts once the service has been seen to recover."""

import argparse
import sys

import forkcheck

AIM = 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("service", nargs="?", default="nginx")
    parser.add_argument("--time", default="20s")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    summary = forkcheck.run(
        "events", pool=arguments.service, time=arguments.time, jobs=arguments.jobs, seed=0, out="reports/services"
    ).summary
    faults = sum(answer.times for answer in summary.account.answers)
    rate = faults / summary.seconds
    print(f"{summary.subject.title}: {faults:,} faults in {summary.seconds:.1f} s, {rate:.1f} a second")
    print(f"{summary.runs:,} runs, {summary.failed_runs:,} failed")
    sys.exit(rate < AIM)


if __name__ == "__main__":
    main()
