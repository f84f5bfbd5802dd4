"""How long forkcheck takes to find each specimen's bug, against a plain stress test. docs/specimens.md has the method.

python tests/benchmarks/races.py [NAME...] [--seeds 1,2,3] [--jobs 2] [--baseline none] [--findings]
"""

import argparse
import math
import os
import statistics
import tempfile
import time
import tomllib
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import races_baseline

import forkcheck
from forkcheck.model.summary import Finding, Summary
from forkcheck.report.progress import Progress

SPECIMENS = Path(__file__).resolve().parents[1] / "specimens"
_WITHIN_BASELINE = ("kill", "timing")
"""The baseline fails no calls and sends no other signals, so it would only sit out its time on the other races."""


@dataclass
class Specimen:
    name: str
    invariant: str
    race: str = ""
    contract: dict[str, Any] = field(default_factory=dict)

    @property
    def pool(self) -> str:
        return str(SPECIMENS / self.name)


class Stopwatch(Progress):
    def __init__(self, invariant: str) -> None:
        self.seconds = math.inf
        self._invariant = invariant
        self._began = time.monotonic()

    def advanced(self, summary: Summary) -> None:
        if any(finding.invariant == self._invariant for finding in summary.findings):
            self.seconds = time.monotonic() - self._began
            raise KeyboardInterrupt


def search(specimen: Specimen, seed: int, cap: float, progress: Progress) -> Summary:
    """In an empty folder, so that no project's settings apply."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        settings = {"pool": specimen.pool, "contract": specimen.contract, "seed": seed, "time": f"{cap}s", "jobs": 1}
        return forkcheck.run(progress=progress, **settings).summary


def time_search(specimen: Specimen, seed: int, cap: float) -> float:
    stopwatch = Stopwatch(specimen.invariant)
    search(specimen, seed, cap, stopwatch)
    return stopwatch.seconds


def time_baseline(specimen: Specimen, seed: int, cap: float) -> races_baseline.Effort:
    return races_baseline.find(specimen.pool, specimen.invariant, seed, cap)


def findings_of(specimen: Specimen, seed: int, cap: float) -> list[Finding]:
    return search(specimen, seed, cap, Progress()).findings


def shown(seconds: float, cap: float) -> str:
    return f"> {cap:g}" if math.isinf(seconds) else f"{seconds:.1f}"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(label: str, pairs: list[tuple[float, float]], cap: float) -> None:
    """A time that was cut off counts as infinite, which leaves a median exact unless it is cut off itself."""
    if not pairs:
        return
    ours, plain = (statistics.median_low(times) for times in zip(*pairs, strict=True))
    ratio = "unknown" if math.isinf(ours) else f"{'> ' if math.isinf(plain) else ''}{min(plain, cap) / ours:.1f}"
    print(f"- {label} ({len(pairs)}): median {shown(ours, cap)} s against {shown(plain, cap)} s, ratio {ratio}")


def report_times(runner: ProcessPoolExecutor, specimens: list[Specimen], options: argparse.Namespace) -> bool:
    cap = options.cap
    measured = []
    for specimen in specimens:
        wanted = options.baseline == "all" or (options.baseline == "races" and specimen.race in _WITHIN_BASELINE)
        ours = [runner.submit(time_search, specimen, seed, cap) for seed in options.seeds]
        plain = [runner.submit(time_baseline, specimen, seed, cap) for seed in options.seeds if wanted]
        measured.append((specimen, ours, plain))
    row("specimen", "invariant", "race", "forkcheck, s", "baseline, s (runs)")
    row(*["---"] * 5)
    for specimen, ours, plain in measured:
        left = ", ".join(shown(each.result(), cap) for each in ours)
        right = ", ".join(f"{shown(each.result().seconds, cap)} ({each.result().runs})" for each in plain)
        row(specimen.name, specimen.invariant, specimen.race, left, right)
    times = [each.result() for _, ours, _ in measured for each in ours]
    found = [seconds for seconds in times if seconds <= cap]
    print(f"\n- found in {len(found)} of {len(times)} searches; median {shown(statistics.median_low(times), cap)} s")
    races = [(ours, plain) for specimen, ours, plain in measured if specimen.race]
    pairs = [
        (one.result(), other.result().seconds)
        for ours, plain in races
        if plain
        for one, other in zip(ours, plain, strict=True)
    ]
    compare("races that the baseline was run on", pairs, cap)
    if pairs:
        beyond = [(each.result(), math.inf) for ours, plain in races if not plain for each in ours]
        compare("all races, with those out of the baseline's reach as never found", pairs + beyond, cap)
    return len(found) == len(times)


def report_findings(runner: ProcessPoolExecutor, specimens: list[Specimen], options: argparse.Namespace) -> bool:
    searches = [
        (specimen, runner.submit(findings_of, specimen, seed, options.cap))
        for specimen in specimens
        for seed in options.seeds
    ]
    row("specimen", "finding", "causes", "shrunk", "replays")
    row(*["---"] * 5)
    for specimen, findings in searches:
        for finding in findings.result():
            symptom, replays = f"{finding.invariant}: {finding.breach.kind}", finding.replays
            causes, shrunk = ", ".join(finding.causes), "yes" if finding.shrunk else "no"
            row(specimen.name, symptom, causes, shrunk, f"{replays.failed} of {replays.tried}")
        if not findings.result():
            row(specimen.name, "none", "", "", "")
    single = sum(len(findings.result()) == 1 for _, findings in searches)
    print(f"\n- exactly one finding in {single} of {len(searches)} searches")
    return all(findings.result() for _, findings in searches)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="a part of a specimen's name; all by default")
    parser.add_argument("--seeds", type=lambda text: [int(seed) for seed in text.split(",")], default=[1])
    parser.add_argument("--cap", type=float, default=30, help="the most seconds for one search")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="searches at once")
    parser.add_argument("--baseline", choices=["races", "all", "none"], default="races", help="what to run it on")
    parser.add_argument("--findings", action="store_true", help="search to the end, and list what is found")
    options = parser.parse_args()
    if options.cap <= 0 or options.jobs < 1:
        parser.error("--cap and --jobs must be more than 0")
    catalogue = tomllib.loads((SPECIMENS / "catalogue.toml").read_text())["specimens"]
    for part in options.names:
        if not any(part in name for name in catalogue):
            parser.error(f"no specimen has {part!r} in its name")
    chosen = [name for name in catalogue if any(part in name for part in options.names or [""])]
    specimens = [Specimen(name, **catalogue[name]) for name in chosen]
    # A fresh process for each search, which thus pays for its own imports.
    with ProcessPoolExecutor(options.jobs, max_tasks_per_child=1) as runner:
        try:
            return 0 if (report_findings if options.findings else report_times)(runner, specimens, options) else 1
        finally:
            runner.shutdown(cancel_futures=True)


if __name__ == "__main__":
    raise SystemExit(main())
