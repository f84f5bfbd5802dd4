"""Lays out a load experiment's results for assets/chart.js: pools side by side, and each cell over time."""

from typing import NamedTuple

from msgspec import Struct

from forkcheck.model.results import MEASURES, SERIAL, Results, Row
from forkcheck.report.tables import AXIS_TITLES, axis_text, grouped, leading, varying

_ACROSS = ("rate", "workers", "fault_rate", "variant", "task_ms", "payload_bytes")
"""The first of these that varies runs along a chart."""
_COMPARED = ("seconds", "throughput", "p50_ms", "p99_ms", "recovery_ms", "memory_mb")
_COLOURS = 8
_MOST_PANELS = 24


class Series(Struct):
    """A point is x and y, and perhaps the lowest and highest y of its repeats.

    `troubles` has the states that are not ok, by the place of their point in `points`.
    """

    name: str
    colour: int
    points: list[tuple[float, ...]]
    troubles: dict[int, str]


class Shade(Struct):
    """From a kill in the pool of that name to its recovery, if it came."""

    name: str
    colour: int
    start: float
    end: float | None


class Chart(Struct):
    title: str
    across: str
    series: list[Series]
    may_be_logarithmic: bool
    categories: list[str]
    shades: list[Shade]


class Panel(NamedTuple):
    title: str
    charts: list[Chart]


def comparisons(results: Results) -> list[Panel]:
    rows = _measured(results)
    axes = varying(row.cell for row in rows)
    across = next((axis for axis in _ACROSS if axis in axes), "workers")
    serial = [row for row in results.rows if row.cell.pool == SERIAL and row.measures]
    return [
        Panel(title, [chart for name in _COMPARED if (chart := _compare(results, serial + group, across, name)).series])
        for title, group in _panels(rows, across)
    ]


def courses(results: Results) -> list[Panel]:
    return [
        Panel(title, [chart for name in MEASURES if (chart := _course(results, group, name)).series])
        for title, group in _panels(_measured(results), "")
    ]


def _measured(results: Results) -> list[Row]:
    return [row for row in leading(results.rows) if row.cell.pool != SERIAL and row.measures]


def _panels(rows: list[Row], besides: str) -> list[tuple[str, list[Row]]]:
    axes = [axis for axis in varying(row.cell for row in rows) if axis not in ("pool", "chunk", besides)]
    return list(grouped(rows, axes).items())[:_MOST_PANELS]


def _colours(results: Results) -> dict[str, int]:
    pools = dict.fromkeys(row.cell.pool for row in results.rows if row.cell.pool != SERIAL)
    return {pool: place % _COLOURS for place, pool in enumerate(pools)} | {SERIAL: _COLOURS - 1}


def _compare(results: Results, rows: list[Row], across: str, measure: str) -> Chart:
    def category(row: Row) -> str:
        return SERIAL if row.cell.pool == SERIAL else axis_text(row.cell, across)

    categories = list(dict.fromkeys(map(category, rows)))
    series = [Series(pool, colour, [], {}) for pool, colour in _colours(results).items()]
    for row in rows:
        if spread := row.measures.get(measure):
            own = next(each for each in series if each.name == row.cell.pool)
            own.troubles |= {} if row.state == "ok" else {len(own.points): row.state}
            own.points.append((categories.index(category(row)), row.figure(measure), spread.low, spread.high))
    series = [each for each in series if each.points]
    return Chart(MEASURES[measure].title, AXIS_TITLES.get(across, across), series, "_ms" in measure, categories, [])


def _course(results: Results, rows: list[Row], measure: str) -> Chart:
    colours = _colours(results)
    series, shades = [], []
    for row in rows:
        pool, curve = row.cell.pool, row.curves.get(measure, [])
        if len(curve) > 1:
            troubles: dict[int, str] = {} if row.state == "ok" else {len(curve) - 1: row.state}
            series.append(Series(pool, colours[pool], list(curve), troubles))
            shades += [Shade(pool, colours[pool], *outage) for outage in row.outages]
    return Chart(MEASURES[measure].title, "seconds", series, "_ms" in measure, [], shades)
