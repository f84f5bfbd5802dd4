"""A summary in plain text, for a terminal, a log or an assertion."""

import shlex
import textwrap
from collections import Counter
from pathlib import Path

from forkcheck.invariants.facts import listing
from forkcheck.model.account import Account
from forkcheck.model.summary import Finding, Summary, Tally
from forkcheck.model.units import counted
from forkcheck.report.answers import answer_notes, answer_rows
from forkcheck.report.lines import line_notes
from forkcheck.report.pools import named
from forkcheck.report.unproven import untried

_WIDTH = 110
_MOST_IDS = 20
_UNSEEN = {"present": "still fails", "untried": "not seen", "fixed": "no longer fails"}


def printable(text: str) -> str:
    """Text from a pool or a task must not be able to steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def render(summary: Summary, folder: Path) -> str:
    parts = [*_findings(summary, folder), _answers(summary), _invariants(summary), _coverage(summary), _notes(summary)]
    return printable("\n\n".join(filter(None, [*parts, f"{render_verdict(summary)}\nreport: {folder}"])))


def _findings(summary: Summary, folder: Path) -> list[str]:
    """Several are listed first."""
    details = [render_finding(summary, finding, folder) for finding in summary.findings]
    return [render_list(summary), *details] if len(details) > 1 else details


def render_list(summary: Summary) -> str:
    return "\n".join(f"{number}. {title(finding)}" for number, finding in enumerate(summary.findings, 1))


def title(finding: Finding) -> str:
    notes = ", ".join(filter(None, [finding.subject, finding.where]))
    return (finding.title or finding.breach.text) + (f" ({notes})" if notes else "")


def labels(finding: Finding) -> str:
    failed, tried = finding.replays.failed, finding.replays.tried
    rate = f"replays {failed} of {tried}" if failed else f"did not come back in {counted(tried, 'replay')}"
    parts = [
        ", also ".join(filter(None, [finding.invariant, " and ".join(finding.also)])),
        finding.trigger and f"needs {finding.trigger}",
        rate if tried else "not replayed",
        "" if finding.shrunk else "not shrunk",
    ]
    return " · ".join(filter(None, parts))


def render_finding(summary: Summary, finding: Finding, folder: Path | None = None) -> str:
    breach = finding.breach
    lines = [f"FAIL {labels(finding)}", "", *(f"{number}. {step}" for number, step in enumerate(finding.steps, 1))]
    lines += ["", breach.text, *(f"  {detail}" for detail in breach.details)]
    lines += [f"In another run: {symptom}" for symptom in finding.symptoms]
    if breach.permit:
        lines.append(f"If the pool is meant to do this, say so in its contract: {breach.permit}")
    if finding.replay:
        lines += ["", *commands(finding, folder)]
    return f"{summary.findings.index(finding) + 1}. {title(finding)}\n" + textwrap.indent("\n".join(lines), "   ")


def commands(finding: Finding, folder: Path | None) -> list[str]:
    """With no `folder`, they are for a file of the report, which may be read wherever the report was copied to."""
    path = shlex.quote(str(folder / finding.replay) if folder else finding.replay)
    further = (
        ["export"] * (finding.exportable and finding.scenario != "watch")
        if finding.shrunk and finding.replays.tried
        else ["shrink"]
    )
    verbs = ["replay", *further]
    return [f"forkcheck {verb} {path}" + ("" if folder else "   # in the report's folder") for verb in verbs]


def table(rows: list[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def counts(numbers: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in numbers.items())


def standing(tally: Tally) -> str:
    return "accepted" if tally.accepted and not tally.failed else tally.verdict


def _invariants(summary: Summary) -> str:
    rows = [
        (name, standing(tally), f"{tally.passed:,}", f"{tally.failed + tally.accepted:,}", counts(tally.exercised))
        for name, tally in summary.invariants.items()
    ]
    return table([("invariant", "verdict", "passed", "failed", "exercised"), *rows])


def _answers(summary: Summary) -> str:
    return "\n".join([table(answer_rows(summary)), *answer_notes(summary)])


def _coverage(summary: Summary) -> str:
    rows = [
        (phase, f"{coverage.covered:,} of {coverage.known:,}", counts(dict(sorted(coverage.faults.items()))))
        for phase, coverage in summary.coverage.items()
    ]
    return table([("phase", "places attacked", "faults fired"), *rows]) if rows and summary.command == "sweep" else ""


def notes(summary: Summary) -> dict[str, str]:
    coverage = summary.coverage.values()
    points = f"{sum(each.covered for each in coverage):,} of {sum(each.known for each in coverage):,}"
    lines = {
        **summary.subject.settings,
        **(account_notes(summary.account) if summary.account else {}),
        "runs by scenario": counts(summary.scenarios) if summary.command == "run" else "",
        "places attacked": points if coverage else "",
        "pairs of features covered": f"{pairs.covered:,} of {pairs.possible:,}" if (pairs := summary.pairs) else "",
        **line_notes(summary.lines),
        "only sampled": "ptrace is denied here, so short lives went unseen" if summary.subject.sampled else "",
        "runs that proved less": counts(summary.doubts),
        "not exercised": untried(summary),
    }
    return {label: text for label, text in lines.items() if text} | baseline_notes(summary)


def account_notes(account: Account) -> dict[str, str]:
    commands = [f"{count:,} of `{command}`" for command, count in account.workers.items()]
    workers = f"{listing(commands, 4)}; at most {account.most_at_once} at once" if commands else "none"
    notes = {"counted as workers": workers}
    if account.tasks:
        columns = {"still queued" if column == "queued" else column: column for column in account.tasks}
        totals = (f"{account.tasks[column]:,} {title}" for title, column in columns.items())
        notes["tasks"] = f"{account.produced:,} produced, {', '.join(totals)}"
        for title, column in columns.items():
            if column != "done" and (ids := account.ids[column][:_MOST_IDS]):
                more = account.tasks[column] - len(ids)
                notes[title] = ", ".join(ids) + (f" and {more:,} more" if more else "")
    return notes


def baseline_notes(summary: Summary) -> dict[str, str]:
    notes = {}
    for entry in summary.accepted:
        seen = f"seen in {counted(entry.runs, 'run')}" if entry.runs else _UNSEEN[entry.state]
        notes[f"{'FIXED' if entry.state == 'fixed' else 'accepted'} {entry.id}, {seen}"] = (
            f"{entry.text}; note: {entry.note}" if entry.note else entry.text
        )
    if any(entry.state == "fixed" for entry in summary.accepted):
        notes["to keep it fixed"] = "run forkcheck accept on this report, which takes it out of the baseline"
    return notes


def _notes(summary: Summary) -> str:
    return "\n".join(
        textwrap.fill(f"{label}: {text}", _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
        for label, text in notes(summary).items()
    )


def facts(summary: Summary) -> list[str]:
    items = [named(summary), f"{counted(summary.runs, 'run')} in {summary.seconds:.1f} s"]
    if summary.account:
        endings = summary.account.endings
        items += [text if len(endings) == 1 else f"{text} in {counted(runs, 'run')}" for text, runs in endings.items()]
    if summary.failed_runs:
        items.append(f"{summary.failed_runs:,} failed, {counted(len(summary.findings), 'finding')}")
    if summary.seed is not None:
        items.append(f"seed {summary.seed}")
    if summary.shards:
        items.append(f"shard {', '.join(summary.shards)}")
    states = Counter("fixed" if entry.state == "fixed" else "accepted" for entry in summary.accepted)
    return items + [f"{counted(count, 'finding')} {state}" for state, count in states.items()]


def render_verdict(summary: Summary) -> str:
    lines = [f"{summary.verdict.upper()} {' · '.join(facts(summary))}", *(f"  {text}" for text in summary.reasons)]
    return printable("\n".join(lines))


def render_failure(summary: Summary, folder: Path) -> str:
    """Only why it is no pass."""
    findings = _findings(summary, folder)
    return printable(
        "\n\n".join(filter(None, [*findings, render_verdict(summary), "" if findings else _notes(summary)]))
    )
