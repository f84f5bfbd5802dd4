"""Joins the reports of shards, of xdist workers or of several searches into one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from forkcheck.model.account import joint_account
from forkcheck.model.contract import Subject
from forkcheck.model.faults import Phase
from forkcheck.model.pairs import joint_pairs
from forkcheck.model.summary import Accepted, Coverage, Finding, Standing, Summary, Tally
from forkcheck.report import stored
from forkcheck.report.folder import Folder
from forkcheck.report.lines import joined, report_of
from forkcheck.report.shortfalls import gaps, standing_reasons
from forkcheck.report.unproven import note_doubts
from forkcheck.triage.grouping import grouped

Verdict = Literal["pass", "fail", "inconclusive"]

_WORST_FIRST = ("fail", "inconclusive", "pass")
_SUREST_FIRST = ("present", "fixed", "untried")
_TELLING_FIRST = ("fail", "pass", "inconclusive", "not-applicable")


def merge(parts: dict[Path, Summary], target: Folder, *, whole: bool = False) -> Summary:
    """Into an open folder. With `whole`, it is no pass while a shard is missing."""
    rooted = deepcopy(parts)
    files: dict[str, bytes] = {}
    for folder, part in rooted.items():
        for finding in part.findings:
            finding.replay, finding.history = (_read(folder, name, files) for name in (finding.replay, finding.history))
        part.sample = _read(folder, part.sample, files)
    summary = combine(list(rooted.values()), whole=whole)
    sources = joined(file for folder, part in parts.items() for file in stored.sources_in(folder, part))
    is_partial = any(part.lines and part.lines.is_partial for part in parts.values())
    summary.lines, line_files = report_of(sources, is_partial=is_partial)
    # Measures from different times or machines cannot be joined, so only a lone experiment keeps its own.
    lone = [folder for folder, part in parts.items() if len(parts) == 1 and stored.results_in(folder, part)]
    files |= {name: stored.content_of(folder, name) for folder in lone for name in stored.LOAD_FILES}
    return target.finish(summary, files | line_files)


def _read(folder: Path, name: str, files: dict[str, bytes]) -> str:
    """Returns a name for the file that no other folder has."""
    if not name:
        return ""
    files[str(folder / name)] = stored.content_of(folder, name)
    return str(folder / name)


def combine(parts: Sequence[Summary], *, whole: bool = False) -> Summary:
    """The verdict is the worst of the parts."""
    first = parts[0]
    shards = sorted(_distinct(shard for part in parts for shard in part.shards), key=lambda name: (len(name), name))
    standings = [_standing(part, parts) for part in parts]
    pools = _pools(parts, standings, whole=whole)
    if whole and (missing := gaps(parts)):
        standings.append(("inconclusive", missing))
    verdict = min((verdict for verdict, _ in standings), key=_WORST_FIRST.index)
    seeds = {part.seed for part in parts}
    subject = joint_subject([part.subject for part in parts])
    return replace(
        first,
        command=_joined(part.command for part in parts),
        verdict=verdict,
        reasons=_distinct(reason for standing, reasons in standings if standing == verdict for reason in reasons),
        subject=subject,
        seed=first.seed if len(seeds) == 1 else None,
        runs=sum(part.runs for part in parts),
        failed_runs=sum(part.failed_runs for part in parts),
        doubts=_sum(part.doubts for part in parts),
        seconds=round(sum(part.seconds for part in parts), 3),
        scenarios=_sum(part.scenarios for part in parts),
        invariants={
            name: _tally([part.invariants[name] for part in parts if name in part.invariants])
            for name in _distinct(name for part in parts for name in part.invariants)
        },
        findings=_findings(parts, subject.title),
        sample=next((part.sample for part in parts if part.sample), ""),
        exercised=(exercised := dict(sorted(_sum(part.exercised for part in parts).items()))),
        not_exercised=(
            untried := _distinct(name for part in parts for name in part.not_exercised if name not in exercised)
        ),
        left_out=[
            name for name in untried if all(name in part.left_out for part in parts if name in part.not_exercised)
        ],
        coverage={
            phase: _coverage([part for part in parts if phase in part.coverage], phase)
            for phase in _distinct(phase for part in parts for phase in part.coverage)
        },
        host={
            key: _joined(part.host.get(key, "") for part in parts)
            for key in _distinct(key for part in parts for key in part.host)
        },
        pairs=joint_pairs(part.pairs for part in parts),
        account=joint_account(part.account for part in parts),
        targets=_distinct(name for part in parts for name in part.targets),
        required=_distinct(name for part in parts for name in part.required),
        shards=shards,
        accepted=_accepted([entry for part in parts for entry in part.accepted]),
        pools=pools if len(pools) > 1 else {},
    )


def joint_subject(subjects: Sequence[Subject]) -> Subject:
    if len({subject.title for subject in subjects}) == 1:
        return subjects[0]
    return Subject(_joined(each.pool for each in subjects), _joined(each.interpreter for each in subjects))


def _standing(part: Summary, parts: Sequence[Summary]) -> tuple[Verdict, list[str]]:
    if part.verdict != "inconclusive" or not part.reasons:
        return part.verdict, part.reasons
    reasons = standing_reasons(part, parts)
    return "inconclusive" if reasons else "pass", reasons


def _pools(parts: Sequence[Summary], standings: list[tuple[Verdict, list[str]]], *, whole: bool) -> dict[str, Standing]:
    """The worst come first. A part may itself be a merge."""
    by_title: defaultdict[str, list[Standing]] = defaultdict(list)
    for part, standing in zip(parts, standings, strict=True):
        alone = {part.subject.title: Standing(*standing, part.runs, part.failed_runs)}
        for title, own in (part.pools or alone).items():
            by_title[title].append(own)
    pools = {}
    for title, each in by_title.items():
        if whole and (missing := gaps([part for part in parts if part.subject.title == title])):
            each.append(Standing("inconclusive", missing))
        pools[title] = Standing(
            min((own.verdict for own in each), key=_WORST_FIRST.index),
            _distinct(reason for own in each for reason in own.reasons),
            sum(own.runs for own in each),
            sum(own.failed_runs for own in each),
        )
    return dict(sorted(pools.items(), key=lambda item: _WORST_FIRST.index(item[1].verdict)))


def _accepted(entries: list[Accepted]) -> list[Accepted]:
    groups = [[entry for entry in entries if entry.id == name] for name in _distinct(entry.id for entry in entries)]
    return [
        replace(min(same, key=lambda entry: _SUREST_FIRST.index(entry.state)), runs=sum(entry.runs for entry in same))
        for same in groups
    ]


def _distinct[T](items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


def _joined(names: Iterable[str]) -> str:
    return ", ".join(filter(None, _distinct(names)))


def _sum(tables: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, tables), Counter[str]()))


def _tally(tallies: list[Tally]) -> Tally:
    joint = replace(
        tallies[0],
        verdict=min((tally.verdict for tally in tallies), key=_TELLING_FIRST.index),
        passed=sum(tally.passed for tally in tallies),
        failed=sum(tally.failed for tally in tallies),
        inconclusive=sum(tally.inconclusive for tally in tallies),
        accepted=sum(tally.accepted for tally in tallies),
        exercised=_sum(tally.exercised for tally in tallies),
    )
    note_doubts(joint, *(doubt for tally in tallies for doubt in tally.doubts))
    return joint


def _coverage(parts: list[Summary], phase: Phase) -> Coverage:
    """The shards of a sweep share out its points. Other searches may have covered the same ones."""
    coverages = [part.coverage[phase] for part in parts]
    known = max(each.known for each in coverages)
    shares: Counter[tuple[str, ...]] = Counter()
    for part, each in zip(parts, coverages, strict=True):
        shares |= Counter({tuple(part.shards) if part.command == "sweep" else (): each.covered})
    covered = min(max(shares.pop((), 0), shares.total()), known)
    return Coverage(known, covered, _sum(each.faults for each in coverages))


def _findings(parts: Sequence[Summary], title: str) -> list[Finding]:
    named = ((finding, finding.subject or part.subject.title) for part in parts for finding in part.findings)
    return grouped(replace(finding, subject="" if subject == title else subject) for finding, subject in named)
