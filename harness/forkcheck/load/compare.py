"""Compares results with saved ones, to find a slowdown beyond the noise."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.results import SERIAL, Cell, Results, Row
from forkcheck.report.stored import RESULTS
from forkcheck.report.tables import describe, number, varying

FEWEST_REPEATS = 3
"""With fewer, nothing is known of the noise."""


class Comparison(NamedTuple):
    cells: int
    slowdowns: list[str]


def read_saved(name: str) -> Results:
    path = Path(name)
    return codec.read_json(path / RESULTS if path.is_dir() else path, Results)


def compare(saved: Results, results: Results, tolerance: float) -> Comparison:
    """A cell is slower if even its best repeat is worse than the worst saved one, by more than `tolerance`."""
    before, after = _repeated(saved), _repeated(results)
    axes = list(dict.fromkeys(["pool", "workers", *varying(after)]))
    common = [cell for cell in after if cell in before]
    slowdowns = [
        f"slower than the saved result: {describe(cell, axes)}: {text}"
        for cell in common
        for text in _slowdown(before[cell], after[cell], tolerance)
    ]
    return Comparison(len(common), slowdowns)


def _repeated(results: Results) -> dict[Cell, Row]:
    """A job's chunk size is chosen anew each time, so it does not tell cells apart."""
    rows = (row for row in results.rows if row.cell.pool != SERIAL and len(row.repeats) >= FEWEST_REPEATS)
    return {replace(row.cell, chunk=1): row for row in rows}


def _slowdown(before: Row, after: Row, tolerance: float) -> Iterator[str]:
    """In an open loop the throughput is what is offered, so there it is the latency that tells."""
    name = "p50_ms" if after.cell.rate else "throughput"
    old, new = before.measures.get(name), after.measures.get(name)
    if before.state == "ok" and after.state != "ok":
        yield f"its state is now {after.state!r}"
    elif old and new and name == "p50_ms" and new.low > old.high * (1 + tolerance):
        yield f"a median latency of {number(new.median)} ms, against {number(old.median)} ms"
    elif old and new and name == "throughput" and new.high < old.low * (1 - tolerance):
        yield f"{number(new.median)} a second, against {number(old.median)}"
