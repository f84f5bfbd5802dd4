"""Watches drawn programs whose truth is known, and counts the verdicts that are wrong."""

import argparse
import os
import resource
import shutil
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import writing
from drawing import BUGS, Program, draw

import forkcheck

VERDICTS = ("pass", "fail", "inconclusive")
MOST_INCONCLUSIVE = 0.1
MOST_SECONDS = 60


class Result(NamedTuple):
    program: Program
    verdict: str
    broken: set[str]
    explanation: str
    seconds: float

    @property
    def mistake(self):
        bug = self.program.bug
        if self.seconds >= MOST_SECONDS:
            return "no end"
        if self.verdict == "pass" and bug:
            return "false pass"
        if self.verdict == "fail" and not bug:
            return "false alarm"
        if self.verdict == "fail" and not self.broken <= BUGS[bug]:
            return "wrong invariant"
        return None


def watch(out, seed):
    """Takes over its process's folder and streams. The files stay unless the verdict is right."""
    program, folder = draw(seed), out / str(seed)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    writing.write(program, folder)
    (folder / "watch.sh").write_text(f"# {program}\n{writing.command_line(program)}\n")
    os.chdir(folder)
    with open("output.txt", "w") as output:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())
    began = time.monotonic()
    signal.alarm(MOST_SECONDS)
    summary = forkcheck.watch(writing.command(program), out="report", **writing.options(program)).summary
    signal.alarm(0)
    os.chdir(out)
    broken = {finding.invariant for finding in summary.findings}
    explanation = "; ".join(sorted(broken) or summary.reasons)
    result = Result(program, summary.verdict, broken, explanation, time.monotonic() - began)
    if not result.mistake and result.verdict != "inconclusive":
        shutil.rmtree(folder)
    return result


def prepare_process():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))


def print_table(results):
    counts = Counter((each.program.is_matched, bool(each.program.bug), each.verdict) for each in results)
    print(f"\n| `--workers-match` | programs | {' | '.join(VERDICTS)} |\n|---|---|---|---|---|")
    for is_matched in (True, False):
        for is_faulty in (False, True):
            cells = " | ".join(str(counts[is_matched, is_faulty, verdict]) for verdict in VERDICTS)
            print(f"| {'given' if is_matched else 'not given'} | {'faulty' if is_faulty else 'sound'} | {cells} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1, help="of the first program; the others count up from it")
    parser.add_argument("--jobs", type=int, default=6)
    parser.add_argument("--out", type=Path, default="reports/programs")
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    results = []
    with ProcessPoolExecutor(arguments.jobs, initializer=prepare_process) as pool:
        for result in pool.map(partial(watch, arguments.out.resolve()), seeds):
            results.append(result)
            if result.mistake or result.verdict == "inconclusive":
                label = f"{result.mistake or result.verdict}, {result.program.bug or 'sound'}"
                print(f"seed {result.program.seed}: {label}: {result.explanation}", flush=True)
    print_table(results)
    mistakes = Counter(result.mistake for result in results if result.mistake)
    matched = [result.verdict for result in results if result.program.is_matched]
    doubtful = matched.count("inconclusive") / max(len(matched), 1)
    print(f"\nMistakes: {', '.join(f'{kind} {count}' for kind, count in mistakes.items()) or 'none'}.")
    print(f"Inconclusive with --workers-match: {doubtful:.1%}, which must be under {MOST_INCONCLUSIVE:.0%}.")
    print(f"Each seed named above has a folder in {arguments.out}, where `sh watch.sh` watches it again.")
    sys.exit(bool(mistakes) or doubtful >= MOST_INCONCLUSIVE)


if __name__ == "__main__":
    main()
