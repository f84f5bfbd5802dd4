"""Recommends a pool and a number of workers."""

from collections.abc import Callable, Iterable

from forkcheck.load import plans
from forkcheck.load.bench import Bench, Run
from forkcheck.load.plans import Trial
from forkcheck.model.results import SERIAL, Cell, Recommendation, Row
from forkcheck.model.units import counted
from forkcheck.report.tables import describe, grouped, number, varying

CLOSE_ENOUGH = 1.05
"""Times that differ by less are taken to be the same."""
_HARM = ("ok", "broke", "unfinished", "failed", "hung")


def sound(rows: Iterable[Row]) -> list[Row]:
    """Those that gave every result, in every repeat."""
    return [row for row in rows if row.state == "ok" and row.median("throughput") and not row.measures["failed"].high]


def contenders(rows: list[Row]) -> list[Row]:
    """Of the rows that come close to the best time, those with the fewest workers, the fastest first."""
    best = max(row.median("throughput") for row in rows)
    close = [row for row in rows if row.median("throughput") * CLOSE_ENOUGH >= best]
    fewest = min(_size(row.cell) for row in close)
    return sorted((row for row in close if _size(row.cell) == fewest), key=lambda row: -row.median("throughput"))


def _size(cell: Cell) -> int:
    return 0 if cell.pool == SERIAL else cell.workers


def recommend(bench: Bench, finalists: list[Cell], trial_of: Callable[[Cell], Trial]) -> list[Recommendation]:
    """The fastest contender that lives through a crash wins, or else the one that it harms least."""
    rows = sound(bench.rows[cell] for cell in finalists)
    if all(row.cell.pool == SERIAL for row in rows):
        return []
    kinds = [axis for axis in varying(finalists) if axis in ("task_ms", "payload_bytes")]
    recommendations = []
    for kind, group in grouped(rows, kinds).items():
        tried: list[tuple[Row, Run | None]] = []
        for row in contenders(group):
            run = None if row.cell.pool == SERIAL else bench.run(row.cell.pool, plans.with_a_crash(trial_of(row.cell)))
            tried.append((row, run))
            if not run or run.state == "ok" or bench.seconds_left <= 0:
                break
        row, run = min(tried, key=lambda each: _HARM.index(each[1].state) if each[1] else 0)
        recommendations.append(_recommendation(row, _crash(row.cell, run), kind, group))
    return recommendations


def _crash(cell: Cell, run: Run | None) -> str:
    if not run:
        return "ends the whole job"
    measures = run.measurement.measures
    if run.state in ("hung", "failed"):
        harm = "hangs the pool" if run.state == "hung" else f"makes the pool break {', '.join(run.result.findings)}"
        return f"{harm}, as `forkcheck run --pool {cell.pool}` can show"
    if not measures.get("kills") or run.state == "unfinished":
        return "was not got over in the time allowed" if run.result.fired else "could not be tried"
    if run.state == "broke":
        return "breaks the pool, and every unfinished task fails"
    lost = f"fails {counted(int(measures['failed']), 'task')}" if measures["failed"] else "fails no task"
    lost += f" of {cell.chunk:,} inputs" if measures["failed"] and cell.chunk > 1 else ""
    return lost + (
        f", and a new worker is at work {number(after)} ms later" if (after := measures.get("recovery_ms")) else ""
    )


def _recommendation(row: Row, crash: str, kind: str, group: list[Row]) -> Recommendation:
    cell, throughput = row.cell, row.median("throughput")
    memory = row.measures["memory_mb"].high if "memory_mb" in row.measures else 0
    axes = ["pool", "variant", "workers", *(["chunk"] if "seconds" in row.measures else [])]
    choice = "no pool, since none beats one process by 5%" if cell.pool == SERIAL else describe(cell, axes)
    facts = [
        f"{number(row.median('seconds'))} s" if "seconds" in row.measures else f"{number(throughput)} tasks a second"
    ]
    serial = [each.median("throughput") for each in group if each.cell.pool == SERIAL and each is not row]
    facts += [f"{throughput / speed:.2f} times as fast as one process" for speed in serial]
    facts += [f"{number(memory)} MB at the peak"] if memory else []
    text = f"Recommendation{f' for {kind}' if kind else ''}: {choice}. {', '.join(facts)}. A crash {crash}."
    speeds = row.measures["throughput"]
    if speeds.high > speeds.low * CLOSE_ENOUGH**2 and len(group) > 1:
        text += f" Its repeats differ by {speeds.high / speeds.low - 1:.0%}, so the choice is not certain."
    return Recommendation(cell, throughput, memory, crash, text)
