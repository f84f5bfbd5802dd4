"""A summary in plain text, for a terminal, a log or an assertion."""

import shlex
import textwrap
from pathlib import Path

from forkcheck.model.summary import Finding, Summary
from forkcheck.report.story import counted

_WIDTH = 110


def printable(text: str) -> str:
    """Text from a pool or a task must not be able to steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def render(summary: Summary, folder: Path) -> str:
    parts = [_invariants(summary), _coverage(summary), _exercise(summary)]
    parts += [render_finding(summary, finding, folder) for finding in summary.findings]
    return printable("\n\n".join(filter(None, [*parts, _verdict(summary, folder)])))


def render_finding(summary: Summary, finding: Finding, folder: Path) -> str:
    breach, replays = finding.breach, finding.replays
    rate = f"replays {replays.failed} of {replays.tried}" if replays.tried else "no time was left to replay it"
    lines = [f"FAIL {finding.invariant} · {summary.subject.title} · {rate}", ""]
    lines += [f"  {number}. {step}" for number, step in enumerate(finding.steps, 1)]
    lines += ["", f"  {breach.text}", *(f"    {detail}" for detail in breach.details)]
    if finding.also:
        lines.append(f"  This also breaks {' and '.join(finding.also)}.")
    if breach.permit:
        lines.append(f"  If the pool is meant to do this, say so in its contract: {breach.permit}")
    if finding.replay:
        lines += ["", f"  forkcheck replay {shlex.quote(str(folder / finding.replay))}"]
    return "\n".join(lines)


def _table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _invariants(summary: Summary) -> str:
    rows = [
        (name, tally.verdict, f"{tally.passed:,}", f"{tally.failed:,}", _counts(tally.exercised))
        for name, tally in summary.invariants.items()
    ]
    return _table([("invariant", "verdict", "passed", "failed", "exercised"), *rows])


def _coverage(summary: Summary) -> str:
    rows = [
        (phase, f"{coverage.covered:,} of {coverage.known:,}", _counts(dict(sorted(coverage.faults.items()))))
        for phase, coverage in summary.coverage.items()
    ]
    return _table([("phase", "points covered", "faults fired"), *rows]) if rows and summary.command == "sweep" else ""


def _exercise(summary: Summary) -> str:
    coverage = summary.coverage.values()
    points = f"{sum(each.covered for each in coverage):,} of {sum(each.known for each in coverage):,}"
    lines = {
        "runs by scenario": _counts(summary.scenarios) if summary.command == "run" else "",
        "fault points covered": points if coverage else "",
        "runs that proved less": _counts(summary.doubts),
        "not exercised": ", ".join(summary.not_exercised),
    }
    return "\n".join(
        textwrap.fill(f"{label}: {text}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for label, text in lines.items()
        if text
    )


def _verdict(summary: Summary, folder: Path) -> str:
    facts = [summary.subject.title, f"{counted(summary.runs, 'run')} in {summary.seconds:.1f} s"]
    if summary.failed_runs:
        facts.append(f"{summary.failed_runs:,} failed, {counted(len(summary.findings), 'finding')}")
    if summary.seed is not None:
        facts.append(f"seed {summary.seed}")
    lines = [f"{summary.verdict.upper()} {' · '.join(facts)}", *(f"  {reason}" for reason in summary.reasons)]
    return "\n".join([*lines, f"report: {folder}"])
