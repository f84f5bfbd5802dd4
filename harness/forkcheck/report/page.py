"""A summary as one HTML file that needs nothing else."""

import base64
import hashlib
from functools import partial
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.summary import Finding, Summary
from forkcheck.model.units import counted
from forkcheck.model.verdict import MEANINGS, Breach, Invariant
from forkcheck.report import charts, pools, stored, story, tables, text
from forkcheck.report.lines import line_notes
from forkcheck.report.listing import listings
from forkcheck.report.timeline import Timeline, timeline_of
from forkcheck.report.unproven import unproven

_MOST_DRAWN = 30
"""Findings beyond so many get no timeline, which bounds the size of the page."""
LEGEND = {
    "call": "call",
    "raised": "call raises",
    "stuck": "call never returns",
    "life": "alive",
    "death": "ends abnormally",
    "task": "task",
    "again": "task started again",
    "cut": "task cut short",
    "blow": "fault",
    "fault": "fault goes on",
    "failure": "failed or missing outcome",
    "wait": "waits in the hang",
    "zombie": "zombie",
    "orphan": "orphan",
    "count": "count over time",
    "limit": "limit",
    "excess": "too many",
    "violation": "violation",
    "silence": "silence, not to scale",
}
"""By the class of each shape. A timeline keeps the keys of those that it draws."""
_PURPOSES = {
    "replay": "See it happen again",
    "export": "Get a script that shows it without forkcheck",
    "shrink": "Look for a smaller case",
}
_NOTES_OF_UNPROVEN = ("not exercised", "runs that proved less", "only sampled")


class Command(NamedTuple):
    purpose: str
    verb: str
    file: str


class Run(NamedTuple):
    """What the page shows of a stored history, or why it cannot."""

    timeline: Timeline | None = None
    steps: tuple[str, ...] = ()
    output: str = ""
    trouble: str = ""


def render(summary: Summary, folder: Path) -> str:
    results = stored.results_in(folder, summary)
    scripts = "".join(map(_asset, ["page.js", "drawing.js", "timeline.js", *(["chart.js"] if results else [])]))
    account, baseline = text.account_notes(summary.account) if summary.account else {}, text.baseline_notes(summary)
    shown_elsewhere = {*account, *baseline, *_NOTES_OF_UNPROVEN, *line_notes(summary.lines)}
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"embedded": _embedded, "thousands": "{:,}".format}
    return environment.get_template("page.html").render(
        summary=summary,
        results=results,
        runs=[
            _run(folder, finding.history if place < _MOST_DRAWN else "", finding.breach)
            for place, finding in enumerate(summary.findings)
        ],
        sample=_run(folder, summary.sample, None),
        account=account,
        baseline=baseline,
        unproven=unproven(summary),
        notes={label: note for label, note in text.notes(summary).items() if label not in shown_elsewhere},
        findings_of=partial(_findings_of, summary),
        commands_of=_commands_of,
        pools=pools,
        fault_kinds=sorted({kind for coverage in summary.coverage.values() for kind in coverage.faults}),
        listings=listings(summary, folder),
        style=Markup(_asset("page.css") + _asset("lines.css")),
        scripts=Markup(scripts),
        scripts_hash=base64.b64encode(hashlib.sha256(scripts.encode()).digest()).decode(),
        legend=LEGEND,
        meanings=MEANINGS,
        text=text,
        tables=tables,
        charts=charts,
        counted=counted,
    )


def _asset(name: str) -> str:
    return (resources.files("forkcheck.report") / "assets" / name).read_text(encoding="utf-8")


def _run(folder: Path, name: str, breach: Breach | None) -> Run:
    """One damaged history costs the page only its own timeline."""
    if not name:
        return Run()
    try:
        history = stored.history_in(folder, name)
        return Run(timeline_of(history, breach), tuple(story.tell(history.plan)), history.output.expandtabs())
    except (UsageError, LookupError, ValueError) as error:
        return Run(trouble=f"The timeline of {name} cannot be drawn: {error}")


def _findings_of(summary: Summary, name: Invariant) -> list[int]:
    return [number for number, each in enumerate(summary.findings, 1) if name in (each.invariant, *each.also)]


def _commands_of(finding: Finding) -> list[Command]:
    commands = (command.split(" ", 2) for command in text.commands(finding, Path()))
    return [Command(_PURPOSES.get(verb, verb), verb, file) for _, verb, file in commands]


def _shown(value: object) -> object:
    return text.printable(value) if type(value) is str else value


def _embedded(value: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(codec.encode(value).decode().replace("<", "\\u003c"))
