"""Runs the default search on one subject, and keeps its findings as portable replay files."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from catalogue import Card, Entry, Known, Subject
from environments import Unavailable, python_for
from msgspec.structs import replace

from forkcheck.model import codec, features
from forkcheck.model.plan import CRASHES, POISONS, Plan, Reload, Shutdown
from forkcheck.model.summary import Finding, Rate, Replay, Summary

_PIPE_BYTES = 65536
_FEW_RELOADS = 3
_REPLAY_SECONDS = 600
_GRACE_SECONDS = 60
_REPLAYS_AT_ONCE = 4
"""A replay mostly waits."""
_LEAST_RATE = 0.1
"""A rarer failure takes too many runs to tell that a later version is free of it."""


def search(subject: Subject, known: list[Known], work: Path, out: Path, seed: int, jobs: int | None) -> Card:
    """`known` are the subject's known bugs. A finding that shows one is replayed on the later version too."""
    python = python_for(subject, work)
    later = python_for(subject.successor(), work) if subject.later else None
    report = work / "searches" / subject.name
    limits = ["--time", f"{subject.seconds}s", "--seed", str(seed), *(["--jobs", str(jobs)] if jobs else [])]
    contract = [f"--contract={key}={value}" for key, value in subject.contract.items()]
    summary = _forkcheck(report, python, "run", "--pool", subject.pool, *limits, *contract, seconds=subject.seconds)
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)

    def keep(finding: Finding) -> Entry | None:
        saved = replace(codec.read_json(report / finding.replay, Replay), python=None, folder="", folders=[])
        file, scratch = out / Path(finding.replay).name, report / "replays" / Path(finding.replay).stem
        if finding.breach.by_waiting or not saved.replays.tried:
            saved.replays = _confirm(saved, python, scratch)
        if finding.breach.by_waiting and not saved.replays.failed:
            return None
        codec.write_json(file, saved)
        rate, traits = saved.replays, sorted(traits_of(saved.plan, finding))
        entry = Entry(
            file.name,
            finding.invariant,
            finding.also,
            finding.steps,
            finding.breach.text,
            traits,
            rate.failed,
            rate.tried,
        )
        if later and rate.failed >= _LEAST_RATE * rate.tried and any(bug.is_shown_by(entry) for bug in known):
            entry.later = _forkcheck(scratch, later, "replay", str(file)).verdict
        return entry

    with ThreadPoolExecutor(_REPLAYS_AT_ONCE) as threads:
        entries = list(filter(None, threads.map(keep, summary.findings)))
    verdicts = {name: tally.verdict for name, tally in summary.invariants.items()}
    cores, left_out = len(os.sched_getaffinity(0)), len(summary.findings) - len(entries)
    return Card(summary.subject.title, seed, subject.seconds, cores, summary.runs, verdicts, entries, left_out)


def _confirm(saved: Replay, python: Path, scratch: Path) -> Rate:
    """Replays it until it fails or has passed about ten times. Unlike the search's own replays, these are patient."""
    scratch.parent.mkdir(parents=True, exist_ok=True)
    codec.write_json(file := scratch.with_suffix(".json"), replace(saved, replays=Rate(1, 2)))
    again = _forkcheck(scratch, python, "replay", str(file))
    if not (failed := again.invariants[saved.invariant].failed):
        return Rate(0, again.runs)
    return Rate(saved.replays.failed + failed, saved.replays.tried + again.runs)


def traits_of(plan: Plan, finding: Finding) -> set[str]:
    """The words in which pools.toml speaks of a finding."""
    # Shrinking drops the shutdown wherever it can, so its absence is a harm only if the failure comes at the exit.
    at_exit = finding.invariant == "no-orphans" or "interpreter's exit" in finding.breach.text
    places = (f"stuck in {place.rpartition(' ')[2]}" for place in finding.breach.site.split("; ") if ".py in " in place)
    causes = features.causes(plan)
    tasks = [task for batch in plan.batches for task in batch.tasks[: batch.count]]
    present = {
        "bad-pickle": bool(causes & POISONS),
        "failed-call": any(cause.startswith("failed-") for cause in causes),
        "no-shutdown": at_exit and not any(isinstance(step, Shutdown) for step in plan.steps),
        "large-argument": any(task.argument_bytes > _PIPE_BYTES for task in tasks),
        "large-result": any(task.result_bytes > _PIPE_BYTES for task in tasks),
        "burst": any(isinstance(step, Reload) and step.times > _FEW_RELOADS for step in plan.steps),
        "running": any(task.kind in CRASHES for task in tasks),
    }
    phases = {fault.phase for fault in plan.faults if fault.lethal}
    waits = (f"waits in {line.rpartition(' ')[2]}" for line in finding.breach.details if ".py in " in line)
    return {
        *causes,
        *phases,
        *places,
        *waits,
        *(batch.via for batch in plan.batches),
        *filter(present.__getitem__, present),
    }


def _forkcheck(report: Path, python: Path, *arguments: str, seconds: int = _REPLAY_SECONDS) -> Summary:
    """It runs in a folder of its own, where no project's settings apply."""
    shutil.rmtree(report, ignore_errors=True)
    report.parent.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "forkcheck", *arguments, "--python", str(python), "--out", str(report)]
    try:
        done = subprocess.run(
            command, cwd=report.parent, capture_output=True, text=True, timeout=seconds + _GRACE_SECONDS
        )
    except subprocess.TimeoutExpired as late:
        raise Unavailable(f"forkcheck {arguments[0]} does not end within {late.timeout:.0f} s") from None
    if not (report / "summary.json").exists():
        raise Unavailable(f"forkcheck {arguments[0]} ends with status {done.returncode}:\n{done.stderr.strip()}")
    return codec.read_json(report / "summary.json", Summary)
