"""A summary as one HTML file that needs nothing else."""

import base64
import hashlib
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.summary import Summary
from forkcheck.model.units import counted
from forkcheck.model.verdict import MEANINGS, Breach
from forkcheck.report import charts, stored, story, tables, text
from forkcheck.report.timeline import Timeline, timeline_of

_MOST_DRAWN = 30
"""Findings beyond so many get no timeline, which bounds the size of the page."""
_KEYS = {
    "life": "alive",
    "death": "ends abnormally",
    "task": "task",
    "again": "task started again",
    "cut": "task cut short",
    "blow": "fault",
    "failure": "failed or missing outcome",
    "raised": "call raises",
    "stuck": "call never returns",
    "zombie": "zombie",
    "orphan": "orphan",
}


class Run(NamedTuple):
    """What the page shows of a stored history, or why it cannot."""

    timeline: Timeline | None = None
    steps: tuple[str, ...] = ()
    output: str = ""
    trouble: str = ""


def render(summary: Summary, folder: Path) -> str:
    results = stored.results_in(folder, summary)
    scripts = "".join(map(_asset, ["drawing.js", "timeline.js", *(["chart.js"] if results else [])]))
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    environment.filters |= {"embedded": _embedded, "keys": _keys, "thousands": "{:,}".format}
    return environment.get_template("page.html").render(
        summary=summary,
        results=results,
        runs=[
            _run(folder, finding.history if place < _MOST_DRAWN else "", finding.breach)
            for place, finding in enumerate(summary.findings)
        ],
        sample=_run(folder, summary.sample, None),
        fault_kinds=sorted({kind for coverage in summary.coverage.values() for kind in coverage.faults}),
        style=Markup(_asset("page.css")),
        scripts=Markup(scripts),
        scripts_hash=base64.b64encode(hashlib.sha256(scripts.encode()).digest()).decode(),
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


def _shown(value: object) -> object:
    return text.printable(value) if type(value) is str else value


def _embedded(value: object) -> Markup:
    """JSON that cannot end the script element that holds it."""
    return Markup(codec.encode(value).decode().replace("<", "\\u003c"))


def _keys(timeline: Timeline) -> dict[str, str]:
    kinds = {bar.kind for lane in timeline.lanes for bar in lane.bars}
    return {kind: meaning for kind, meaning in _KEYS.items() if kind in kinds}
