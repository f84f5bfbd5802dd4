"""Runs the default search on one subject, and keeps its findings as portable replay files."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from catalogue import Card, Entry, Subject
from environments import Unavailable, python_for
from msgspec.structs import replace

from forkcheck.model import codec, features
from forkcheck.model.plan import CRASHES, POISONS, Plan, Shutdown
from forkcheck.model.summary import Finding, Rate, Replay, Summary

_PIPE_BYTES = 65536
_REPLAYS_AT_ONCE = 4
"""A replay mostly waits."""
_FEW_REPLAYS = 4
"""With fewer, the search had no time to tell whether a finding replays."""
_LEAST_RATE = 0.1
"""A rarer failure takes too many runs to tell that a later version is free of it."""


def search(subject: Subject, work: Path, out: Path, seed: int, jobs: int | None) -> Card:
    python = python_for(subject, work)
    later = python_for(subject.successor(), work) if subject.later else None
    report = work / "searches" / subject.name
    limits = ["--time", f"{subject.seconds}s", "--seed", str(seed), *(["--jobs", str(jobs)] if jobs else [])]
    contract = [f"--contract={key}={value}" for key, value in subject.contract.items()]
    summary = _forkcheck(report, python, "run", "--pool", subject.pool, *limits, *contract)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    with ThreadPoolExecutor(_REPLAYS_AT_ONCE) as threads:
        entries = list(threads.map(lambda finding: _keep(finding, report, out, python, later), summary.findings))
    verdicts = {name: tally.verdict for name, tally in summary.invariants.items()}
    cores = len(os.sched_getaffinity(0))
    return Card(summary.subject.title, seed, subject.seconds, cores, summary.runs, verdicts, entries)


def _keep(finding: Finding, report: Path, out: Path, python: Path, later: Path | None) -> Entry:
    saved = replace(codec.read_json(report / finding.replay, Replay), python=None, folder="")
    file, scratch = out / Path(finding.replay).name, report.with_name(f"{report.name}-{Path(finding.replay).stem}")
    codec.write_json(file, saved)
    if not saved.replays.failed and saved.replays.tried < _FEW_REPLAYS:
        again = _forkcheck(scratch, python, "replay", str(file))
        saved.replays = Rate(again.invariants[finding.invariant].failed, saved.replays.tried + again.runs)
        codec.write_json(file, saved)
    rate = saved.replays
    verdict = ""
    if later and rate.failed >= max(_LEAST_RATE * rate.tried, 1):
        verdict = _forkcheck(scratch, later, "replay", str(file)).verdict
    return Entry(
        file.name,
        finding.invariant,
        finding.also,
        finding.steps,
        finding.breach.text,
        sorted(traits_of(saved.plan)),
        rate.failed,
        rate.tried,
        verdict,
    )


def traits_of(plan: Plan) -> set[str]:
    """The words in which pools.toml speaks of a plan."""
    causes = features.causes(plan)
    tasks = [task for batch in plan.batches for task in batch.tasks[: batch.count]]
    present = {
        "bad-pickle": bool(causes & POISONS),
        "failed-call": any(cause.startswith("failed-") for cause in causes),
        "no-shutdown": not any(isinstance(step, Shutdown) for step in plan.steps),
        "large-argument": any(task.argument_bytes > _PIPE_BYTES for task in tasks),
        "large-result": any(task.result_bytes > _PIPE_BYTES for task in tasks),
        "running": any(task.kind in CRASHES for task in tasks),
    }
    phases = {fault.phase for fault in plan.faults if fault.lethal}
    return {*causes, *phases, *(batch.via for batch in plan.batches), *filter(present.__getitem__, present)}


def _forkcheck(report: Path, python: Path, *arguments: str) -> Summary:
    """It runs in a folder of its own, where no project's settings apply."""
    shutil.rmtree(report, ignore_errors=True)
    report.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "forkcheck", *arguments, "--python", str(python), "--out", str(report)]
    done = subprocess.run(command, cwd=report.parent, capture_output=True, text=True)
    if not (report / "summary.json").exists():
        raise Unavailable(f"forkcheck {arguments[0]} ends with status {done.returncode}:\n{done.stderr.strip()}")
    return codec.read_json(report / "summary.json", Summary)
