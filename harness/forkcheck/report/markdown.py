"""A summary as Markdown, for a CI job's page or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from forkcheck.model.summary import Summary
from forkcheck.model.units import counted
from forkcheck.report import stored, tables, text

_MARKS = {"pass": "✅", "fail": "❌", "inconclusive": "⚠️", "accepted": "☑️", "not-applicable": "·"}
_MOST_FINDINGS = 50
"""A job's page takes only so much."""


def render(summary: Summary, folder: Path) -> str:
    parts = [
        f"## {_MARKS[summary.verdict]} forkcheck {escape(summary.command)}: {summary.verdict.upper()}",
        escape(" · ".join(text.facts(summary))),
        "\n".join(f"{number}. {escape(text.title(each))}" for number, each in enumerate(summary.findings, 1)),
        _list(summary.reasons),
    ]
    if results := stored.results_in(folder, summary):
        parts += [
            _list([*tables.conclusions(results), *results.notes]),
            table(tables.rows_of(tables.leading(results.rows))),
        ]
    if pools := summary.pools:
        rows = ((name, f"{_MARKS[each.verdict]} {each.verdict}", f"{each.runs:,}") for name, each in pools.items())
        parts.append(table([("pool", "verdict", "runs"), *rows]))
    headings = ("invariant", "verdict", "runs passed", "runs failed", "exercised")
    parts.append(table([headings, *_invariants(summary)]))
    parts += [fenced(text.render_finding(summary, finding)) for finding in summary.findings[:_MOST_FINDINGS]]
    if left_out := summary.findings[_MOST_FINDINGS:]:
        parts.append(f"index.html has {len(left_out)} more.")
    parts.append(_list(f"{label}: {note}" for label, note in text.notes(summary).items()))
    return "\n\n".join(filter(None, parts))


def _invariants(summary: Summary) -> Iterator[Sequence[str]]:
    for name, tally in summary.invariants.items():
        standing, failed = text.standing(tally), tally.failed + tally.accepted
        doubts = f" ({counted(tally.inconclusive, 'run')} inconclusive)" if tally.inconclusive else ""
        verdict = f"{_MARKS[standing]} {standing}{doubts}"
        yield name, verdict, f"{tally.passed:,}", f"{failed:,}", text.counts(tally.exercised)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {escape(item)}" for item in items)


def escape(words: str) -> str:
    """One line that shows as it reads: no markup, link or mention."""
    line = " ".join(text.printable(words).split())
    return re.sub(r"[\\`*_\[\]<>|#~&$@!]|:(?=\S)|(?<=www)\.", r"\\\g<0>", line)


def table(rows: Iterable[Sequence[str]]) -> str:
    head, *body = (list(map(escape, row)) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])


def fenced(words: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", words))])
    return f"{fence}{language}\n{text.printable(words)}\n{fence}"
