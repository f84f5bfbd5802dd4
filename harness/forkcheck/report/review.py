"""Judges the stored histories of report folders again, and renders or merges the folders. Nothing in them is run."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from forkcheck.invariants import judge
from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.history import History
from forkcheck.model.summary import Summary, Tally
from forkcheck.model.verdict import Result
from forkcheck.report import stored, views
from forkcheck.report.findings import finding_of
from forkcheck.report.folder import Folder
from forkcheck.report.merge import merge
from forkcheck.report.shortfalls import gaps
from forkcheck.triage.advice import permit_for
from forkcheck.triage.grouping import grouped


def review(names: Sequence[str], out: str | None) -> tuple[Summary, Path]:
    """One folder is rendered where it is, unless `out` is another."""
    folders = _folders(names, out)
    parts = {folder: _judged(folder) for folder in folders}
    if len(folders) > 1 or (out and Path(out).resolve() != folders[0].resolve()):
        if out and Path(out).resolve() in [folder.resolve() for folder in parts]:
            raise UsageError(f"{out} is one of the reports to merge: choose another folder for the result")
        with Folder(out) as target:
            target.open(stored.LOAD_FILES if {part.command for part in parts.values()} == {"load"} else ())
            return merge(parts, target, whole=True), target.path
    [(folder, summary)] = parts.items()
    if summary != stored.summary_in(folder):
        codec.write_json(folder / stored.SUMMARY, summary)
    views.write(summary, folder)
    # What is stored stays the shard's own verdict, for a later merge.
    if summary.verdict != "fail" and (missing := gaps([summary])):
        summary = replace(summary, verdict="inconclusive", reasons=[*summary.reasons, *missing])
    return summary, folder


def _folders(names: Sequence[str], out: str | None) -> list[Path]:
    """A folder of reports stands for all of them. None is counted twice, nor is an earlier merge into `out`."""
    found: dict[Path, Path] = {}
    for folder in map(Path, names):
        folder = folder.parent if folder.name == stored.SUMMARY else folder
        if not folder.is_dir():
            raise UsageError(f"there is no folder {folder}")
        inside = sorted(path.parent for path in folder.glob(f"*/{stored.SUMMARY}"))
        inside = [each for each in inside if not out or each.resolve() != Path(out).resolve()]
        reports = [folder] if (folder / stored.SUMMARY).exists() else inside
        if not reports:
            raise UsageError(f"{folder} holds no report: there is no {stored.SUMMARY} in it or in its folders")
        for report in reports:
            found.setdefault(report.resolve(), report)
    return list(found.values())


def _judged(folder: Path) -> Summary:
    """It reads every stored file, so that a damaged one is refused before anything is written."""
    summary = stored.summary_in(folder)
    stored.results_in(folder, summary)
    stored.sources_in(folder, summary)
    _judge_findings(summary, folder)
    if summary.sample:
        _judge_sample(summary, folder)
    return summary


def _judge_stored(folder: Path, name: str) -> tuple[History, Result]:
    history = stored.history_in(folder, name)
    try:
        return history, judge(history)
    except (LookupError, ValueError) as error:
        raise UsageError(f"{folder / name} is not a whole history: {type(error).__name__}: {error}") from None


def _judge_findings(summary: Summary, folder: Path) -> None:
    """Most failed runs leave no history, so a finding that no longer stands cannot make the search a pass."""
    standing, doubts = [], []
    for finding in summary.findings:
        if not finding.history:
            standing.append(finding)
            continue
        history, result = _judge_stored(folder, finding.history)
        if finding.invariant in result.breaches:
            told = finding_of(history.plan, finding.invariant, result)
            breach = replace(told.breach, permit=finding.breach.permit and permit_for(history, finding.breach))
            standing.append(replace(finding, title=told.title, trigger=told.trigger, breach=breach))
        else:
            doubts.append(f"{finding.history} does not break {finding.invariant} as was reported: search again")
    for name in {finding.invariant for finding in summary.findings} if doubts else ():
        if name in summary.invariants and not any(name in (each.invariant, *each.also) for each in standing):
            summary.invariants[name].verdict = "inconclusive"
    summary.findings = grouped(standing)
    summary.reasons += doubts
    summary.pools = {} if doubts else summary.pools
    summary.verdict = "fail" if standing else "inconclusive" if doubts else summary.verdict


def _judge_sample(summary: Summary, folder: Path) -> None:
    history, result = _judge_stored(folder, summary.sample)
    if not result.breaches:
        return
    summary.findings += [
        replace(finding_of(history.plan, name, result), history=summary.sample) for name in result.findings
    ]
    for name in result.breaches:
        tally = summary.invariants.setdefault(name, Tally())
        tally.verdict, tally.failed, tally.passed = "fail", tally.failed + 1, max(tally.passed - 1, 0)
    summary.verdict, summary.failed_runs, summary.sample = "fail", summary.failed_runs + 1, ""
    summary.pools = {}
