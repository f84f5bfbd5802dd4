"""Compares results with saved ones, to find a slowdown beyond the noise and the drift of the machine."""

from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.load.answers import KEEPS_UP
from forkcheck.load.machine import is_crowded
from forkcheck.load.race import CLOSE_ENOUGH
from forkcheck.model import codec
from forkcheck.model.intervals import FEWEST_REPEATS, RISK, ratio
from forkcheck.model.results import SERIAL, Cell, Results, Row
from forkcheck.model.units import counted
from forkcheck.report.stored import RESULTS
from forkcheck.report.tables import describe, leading, number, varying

_LEEWAY = 0.1
"""A pass must rule out a slowdown that is so much beyond the tolerance."""
_MOST_NAMED = 3


class Comparison(NamedTuple):
    """With `doubts` it is no pass."""

    cells: int
    slowdowns: list[str]
    doubts: list[str]


class _Doubt(Exception):
    pass


def read_saved(name: str) -> Results:
    path = Path(name)
    return codec.read_json(path / RESULTS if path.is_dir() else path, Results)


def compare(saved: Results, results: Results, tolerance: float) -> Comparison:
    """Each row of `results` is also given its ratio to the saved one."""
    if saved.cores != results.cores:
        return Comparison(0, [], [f"the saved result is from {counted(saved.cores, 'core')}, not {results.cores}"])
    before, after = _by_cell(saved), _by_cell(results)
    common = [cell for cell in after if cell in before and before[cell].state == "ok"]
    if not common:
        return Comparison(0, [], ["no cell that worked in the saved result was measured here"])
    axes = list(dict.fromkeys(["pool", "workers", *varying(after)]))
    test = _Test(tolerance, _drift(saved, results), RISK / 2 / len(common), results.cores)
    slowdowns: list[str] = []
    doubted: dict[str, list[str]] = {}
    for cell in common:
        try:
            if text := test.slowdown(before[cell], after[cell]):
                slowdowns.append(f"slower than the saved result: {describe(cell, axes)}: {text}")
        except _Doubt as doubt:
            doubted.setdefault(str(doubt), []).append(describe(cell, axes))
    doubts = [
        f"{counted(len(names), 'cell')} could not be compared, as {why}: {'; '.join(names[:_MOST_NAMED])}"
        + ("; …" if names[_MOST_NAMED:] else "")
        for why, names in doubted.items()
    ]
    return Comparison(len(common) - sum(map(len, doubted.values())), slowdowns, doubts)


def _by_cell(results: Results) -> dict[Cell, Row]:
    """A job's chunk size is chosen anew each time, so it does not tell cells apart."""
    return {replace(row.cell, chunk=1): row for row in leading(results.rows) if row.cell.pool != SERIAL}


def _drift(saved: Results, results: Results) -> float:
    """The speed of the machine against what it was. Repeats cannot show this, since it meets them all alike."""
    speed = saved.yardstick_ms / results.yardstick_ms if saved.yardstick_ms and results.yardstick_ms else 1
    return speed if abs(speed - 1) > CLOSE_ENOUGH else 1


class _Test(NamedTuple):
    tolerance: float
    drift: float
    risk: float
    cores: int

    def slowdown(self, before: Row, after: Row) -> str:
        """A verdict must hold whether the cell follows the machine's speed wholly or not at all."""
        if after.state not in ("ok", "unfinished", "not run"):
            return f"its state is now {after.state!r}"
        if is_crowded(after, self.cores):
            raise _Doubt("other programs took the cores")
        if after.state == "unfinished":
            return "its trial no longer finishes"
        # While an open loop keeps up, its throughput is what is offered, and it is the latency that tells.
        by_latency = 0 < KEEPS_UP * after.cell.rate <= before.median("throughput")
        name = "p50_ms" if by_latency else "throughput"
        old, new = ([value for value in row.values(name) if value > 0] for row in (before, after))
        if min(len(old), len(new)) < FEWEST_REPEATS:
            raise _Doubt(f"both sides need {FEWEST_REPEATS} repeats; give more --time")
        sides = (old, new) if by_latency else (new, old)
        speed = after.against["saved"] = ratio(*sides, self.risk)
        if speed.high < (1 - self.tolerance) * min(self.drift, 1):
            now, then = number(after.median(name)), number(before.median(name))
            text = (
                f"a median latency of {now} ms, against {then} ms" if by_latency else f"{now} a second, against {then}"
            )
            return f"{text}, which is {1 - speed.high:.0%} to {1 - speed.low:.0%} slower"
        if is_crowded(before, self.cores):
            raise _Doubt("other programs took the cores when the result was saved")
        # A pass needs every cell to be cleared, so here the cells need not share the risk.
        worst, least = ratio(*sides, RISK).low, 1 - self.tolerance - _LEEWAY
        if self.drift != 1 and (worst < least * max(self.drift, 1) or speed.high < 1 - self.tolerance):
            raise _Doubt(f"the machine is {self.drift:.2f} times as fast as when the result was saved")
        if worst < least:
            raise _Doubt(f"the noise could hide a slowdown of {1 - least:.0%}; give more --time")
        return ""
