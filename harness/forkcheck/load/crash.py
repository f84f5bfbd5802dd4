"""What the death of one worker costs a pool."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from forkcheck.load.bench import Run
from forkcheck.model.results import Cell
from forkcheck.model.units import counted
from forkcheck.report.tables import number

_HARM = ("ok", "not run", "broke", "unfinished", "failed", "hung")
_SAME_RECOVERY_FACTOR, _SAME_RECOVERY_MS = 3, 50
"""A crash is tried once, so only a gross difference in the time to recover counts."""


class Crash(NamedTuple):
    """`text` goes on from "A crash"."""

    text: str
    state: str = "not run"
    failed: float = 0
    recovery_ms: float = math.inf

    @property
    def harm(self) -> tuple[int, float]:
        """How many more tasks than one fail is a matter of timing."""
        return _HARM.index(self.state), min(self.failed, 2)


UNTRIED = Crash("was not tried, for lack of time")


def crash_of(cell: Cell, run: Run) -> Crash:
    measures = run.measurement.measures
    if run.state in ("hung", "failed"):
        harm = "hangs the pool" if run.state == "hung" else f"makes the pool break {', '.join(run.result.findings)}"
        return Crash(f"{harm}, as `forkcheck run --pool {cell.pool}` can show", run.state)
    if not measures.get("kills") or run.state == "unfinished":
        if run.result.fired:
            return Crash("was not got over in the time allowed", "unfinished")
        return Crash("could not be tried")
    if run.state == "broke":
        return Crash("breaks the pool, and every unfinished task fails", run.state)
    failed, recovery_ms = measures["failed"], measures.get("recovery_ms", math.inf)
    text = f"fails {counted(int(failed), 'task')}" if failed else "fails no task"
    text += f" of {cell.chunk:,} inputs" if failed and cell.chunk > 1 else ""
    text += f", and a new worker is at work {number(recovery_ms)} ms later" if recovery_ms < math.inf else ""
    return Crash(text, run.state, failed, recovery_ms)


def cheapest(crashes: Sequence[Crash]) -> list[Crash]:
    """By what becomes of the pool, then by the tasks that fail, then by the time until a new worker is at work."""
    best = min(crashes, key=lambda crash: (crash.harm, crash.recovery_ms))
    longest = _SAME_RECOVERY_FACTOR * best.recovery_ms + _SAME_RECOVERY_MS
    return [crash for crash in crashes if crash.harm == best.harm and crash.recovery_ms <= longest]
