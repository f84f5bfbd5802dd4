"""Says in words what each axis of an experiment that varies does to its measures."""

from collections.abc import Callable, Iterator

from forkcheck.load.machine import is_crowded
from forkcheck.load.race import MOST_REGRET, Standings, sound, speed_ratio
from forkcheck.model.results import SERIAL, Row
from forkcheck.model.units import counted
from forkcheck.report.tables import describe, grouped, number, varying

KEEPS_UP = 0.95
_LATENCY_GROWTH = 10
"""A backlog can build for a whole trial while throughput is nearly what is offered. Then the median latency soars."""
_FLAT_MB_PER_MINUTE = 0.1


def answers(rows: list[Row], cores: int) -> list[str]:
    """It says nothing of the speed of cells whose cores other programs took."""
    rows = [row for row in rows if row.cell.pool != SERIAL and row.measures]
    axes = varying(row.cell for row in rows)
    lines = []
    for axis, answer in _ANSWERS.items():
        others = ["pool", *(other for other in axes if other not in ("pool", axis))]
        for title, group in grouped(rows, others).items():
            if answer in (_crashes, _creep) or not any(is_crowded(row, cores) for row in group):
                lines += [f"{title}: {line}." for line in answer(group)]
    return lines


def _workers(rows: list[Row]) -> Iterator[str]:
    rows = [row for row in sound(rows) if not row.cell.rate]
    if len(rows) > 1:
        standings = Standings(rows)
        row = min(standings.tie, key=lambda row: row.cell.workers)
        if standings.regret(row) > MOST_REGRET:
            yield "the noise hides how many workers are best"
        else:
            speed = f"{number(row.median('throughput'))} a second"
            yield f"the fewest that tie with its best is {counted(row.cell.workers, 'worker')}, at {speed}"


def _saturation(rows: list[Row]) -> Iterator[str]:
    if len(rows) < 2:
        return
    rows = sorted(rows, key=lambda row: row.cell.rate)
    easy = rows[0].median("p50_ms")
    behind = (
        place
        for place, row in enumerate(rows)
        if row.median("throughput") < KEEPS_UP * row.cell.rate or row.median("p50_ms") > _LATENCY_GROWTH * easy
    )
    first = next(behind, len(rows))
    if first == 0:
        yield f"falls behind even at {number(rows[0].cell.rate)} a second"
    else:
        last = rows[first - 1]
        limit = f"saturates at {number(rows[first].cell.rate)}" if first < len(rows) else "was offered no more"
        yield f"keeps up at {number(last.cell.rate)} a second (p99 {number(last.median('p99_ms'))} ms), and {limit}"


def _variants(rows: list[Row]) -> Iterator[str]:
    rows = [row for row in sound(rows) if not row.cell.rate]
    for row in rows[1:]:
        first = rows[0]
        if not (share := speed_ratio(row, first, len(rows))) or not share.is_significant:
            yield f"{row.cell.variant} shows no significant difference from {first.cell.variant}"
            continue
        speed, usual = row.median("throughput"), first.median("throughput")
        cost = 1000 * row.cell.workers * (1 / speed - 1 / usual)
        change = f"{number(abs(cost))} ms {'more' if cost >= 0 else 'less'} of a worker's time for each task"
        yield f"{row.cell.variant} has {speed / usual:.1%} of the throughput of {first.cell.variant}: {change}"


def _crashes(rows: list[Row]) -> Iterator[str]:
    calm = next((row for row in rows if not row.cell.fault_rate), None)
    for row in (row for row in rows if row.cell.fault_rate):
        opening = f"at {describe(row.cell, ['fault_rate'])}"
        if row.state != "ok":
            fates = {"broke": "the pool breaks", "hung": "the pool hangs", "failed": "the pool fails an invariant"}
            yield f"{opening}, {fates.get(row.state, 'the trial did not finish')}"
            return
        costs = [f"{number(row.median('kills'))} kills fail {number(row.median('failed'))} of the tasks"]
        costs += [f"recovery takes {number(row.median('recovery_ms'))} ms"] if "recovery_ms" in row.measures else []
        if calm and (share := speed_ratio(row, calm, len(rows))):
            kept = f"{row.median('throughput') / calm.median('throughput'):.0%} of that without kills"
            costs.append(f"throughput is {kept}" if share.is_significant else "throughput shows no significant change")
        yield f"{opening}, {', '.join(costs)}"


def _creep(rows: list[Row]) -> Iterator[str]:
    for row in (row for row in rows if "growth_mb_per_minute" in row.measures):
        growth = row.median("growth_mb_per_minute")
        trend = f"grows by {number(growth)} MB a minute" if growth >= _FLAT_MB_PER_MINUTE else "does not grow"
        yield f"memory {trend} in the second half of a trial, and peaks at {number(row.median('memory_mb'))} MB"


_ANSWERS: dict[str, Callable[[list[Row]], Iterator[str]]] = {
    "workers": _workers,
    "rate": _saturation,
    "variant": _variants,
    "fault_rate": _crashes,
    "": _creep,
}
