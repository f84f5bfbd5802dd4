"""A load experiment's results as words, as a table and as CSV."""

import csv
import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from forkcheck.model.intervals import Ratio, median_interval
from forkcheck.model.results import MEASURES, SERIAL, Cell, Results, Row
from forkcheck.model.summary import Summary
from forkcheck.model.units import counted, size_text
from forkcheck.report import stored, text

_WIDTH = 110
LEGEND = (
    "Figures are medians of a cell's repeats, or under max their highest. ± is the median's 95% interval, which takes"
    " 6 repeats. ~ means no significant difference in speed."
)
AXES = Cell.__struct_fields__
AXIS_TITLES = {"task_ms": "task ms", "payload_bytes": "payload", "rate": "offered per s", "fault_rate": "kills per s"}
_PHRASES: dict[str, Callable[[Any], str]] = {
    "workers": lambda workers: counted(workers, "worker"),
    "task_ms": lambda duration: f"{duration} ms tasks",
    "payload_bytes": lambda size: f"payloads of {size_text(size)}",
    "chunk": lambda chunk: f"chunks of {chunk:,}",
    "rate": lambda rate: f"{number(rate)} offered a second" if rate else "closed loop",
    "fault_rate": lambda rate: f"{number(rate)} kill{'' if rate == 1 else 's'} a second" if rate else "no kills",
}


def number(value: float) -> str:
    """Three digits, and never an exponent."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 4):.3g}"


def varying(cells: Iterable[Cell]) -> list[str]:
    pooled = [cell for cell in cells if cell.pool != SERIAL]
    return [axis for axis in AXES if len({getattr(cell, axis) for cell in pooled}) > 1]


def describe(cell: Cell, axes: Iterable[str]) -> str:
    if cell.pool == SERIAL:
        return SERIAL
    return ", ".join(filter(None, (_PHRASES.get(axis, str)(getattr(cell, axis)) for axis in axes)))


def grouped(rows: Iterable[Row], axes: Sequence[str]) -> dict[str, list[Row]]:
    """The rows that agree on these axes, under their description."""
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(describe(row.cell, axes) if axes else "", []).append(row)
    return groups


def leading(rows: Iterable[Row]) -> list[Row]:
    """Of rows that differ only in their chunk size, the one that was chosen to be repeated."""
    groups = grouped(rows, [axis for axis in AXES if axis != "chunk"]).values()
    return [max(group, key=lambda row: (len(row.repeats), row.high("throughput"))) for group in groups]


def render(summary: Summary, folder: Path) -> str:
    """For a terminal. The recommendation comes last."""
    parts = [text.render(summary, folder)]
    if results := stored.results_in(folder, summary):
        notes = textwrap.fill(" ".join(results.notes), _WIDTH, break_on_hyphens=False)
        parts += [results.question, text.table(rows_of(leading(results.rows))), notes, "\n".join(results.answers)]
        parts += [recommendation.text for recommendation in results.recommendations]
    return text.printable("\n\n".join(filter(None, parts)))


def conclusions(results: Results) -> list[str]:
    return [*results.answers, *(recommendation.text for recommendation in results.recommendations)]


def rows_of(rows: Sequence[Row]) -> list[tuple[str, ...]]:
    """The headings, then the figures of each cell. Columns that would say nothing are left out."""
    axes = list(dict.fromkeys(["pool", "workers", *varying(row.cell for row in rows)]))
    shown = [name for name in MEASURES if any(row.figure(name) for row in rows)]
    others = sorted({other for row in rows for other in row.against})
    headings = [*(AXIS_TITLES.get(axis, axis) for axis in axes), "state", "repeats"]
    headings += [*(f"vs {other}" for other in others), *(MEASURES[name].heading for name in shown)]
    lines = [tuple(headings)]
    for row in rows:
        line = [*(axis_text(row.cell, axis) for axis in axes), row.state, str(len(row.repeats))]
        line += [_change(row.against[other]) if other in row.against else "" for other in others]
        lines.append((*line, *(_figure(row, name) for name in shown)))
    return lines


def axis_text(cell: Cell, axis: str) -> str:
    value = getattr(cell, axis)
    if isinstance(value, str):
        return value
    return size_text(value) if axis == "payload_bytes" else number(value)


def _change(speed: Ratio) -> str:
    return f"{speed.value - 1:+.1%}" if speed.is_significant else "~"


def _figure(row: Row, name: str) -> str:
    """The measures that speed is judged by have their interval."""
    if name not in row.measures:
        return ""
    figure = row.figure(name)
    if not figure or not (name == "throughput" or (name == "p50_ms" and row.cell.rate)):
        return number(figure)
    interval = median_interval(row.values(name))
    width = f"{max(abs(bound / figure - 1) for bound in interval):.0%}" if interval else "∞"
    return f"{number(figure)} ±{width}"


def as_csv(results: Results) -> str:
    """A line for each trial, and for each cell that has none."""
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow([*AXES, "state", "repeat", *MEASURES])
    for row in results.rows:
        cell = [_inert(getattr(row.cell, axis)) for axis in AXES]
        for repeat, measures in enumerate(row.repeats or [{}], 1):
            writer.writerow([*cell, row.state, repeat, *(measures.get(name, "") for name in MEASURES)])
    return output.getvalue()


def _inert(value: object) -> object:
    """A spreadsheet would take such text for a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
