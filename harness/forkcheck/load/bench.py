"""Runs trials one at a time, and keeps their measures, verdicts and findings."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.load.entrants import Entrant
from forkcheck.load.measure import Measurement, measure
from forkcheck.load.plans import Trial
from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.history import History, Outcome, Refused
from forkcheck.model.results import SERIAL, Cell, Row, Spread, State
from forkcheck.model.verdict import Result
from forkcheck.session import Session
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.failure import failures_of

OVERHEAD_SECONDS = 0.15
"""About what a trial takes beyond its load: the start and the end of its pool."""
_LARGEST_SAMPLE_BYTES = 500_000
_GAUGES_IN_A_TRIAL = 120
_SHORTEST_GAUGE_MS = 100
_SLACK = 4
"""A trial may take so many times its plan, for an overloaded pool's backlog, and then the time to tell a hang."""
_HANG_SECONDS = 15
_MOST_OVERRUN = 2
_PETTY_SECONDS = 30


class Run(NamedTuple):
    state: State
    result: Result
    history: History
    measurement: Measurement


class Bench:
    """A cell that hangs or fails is not repeated, and the time that it took is not charged to the others."""

    def __init__(self, entrants: dict[str, Entrant], session: Session, deadline: float) -> None:
        self.entrants = entrants
        self.rows: dict[Cell, Row] = {}
        self.rounds_due = 1
        """So many rounds are finished even when the time has run out."""
        self._session = session
        self._deadline = deadline

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def ordered_rows(self) -> list[Row]:
        """By pool and workers, and else as they were first run."""
        pools = list(self.entrants)
        return sorted(self.rows.values(), key=lambda row: (pools.index(row.cell.pool), row.cell.workers))

    def require_time(self, seconds: float) -> None:
        """Refuse an experiment whose one round, of `seconds`, would be far beyond the time."""
        if seconds > max(_MOST_OVERRUN * self.seconds_left, _PETTY_SECONDS):
            raise UsageError(
                f"one trial of each cell takes about {seconds:.0f} s: give more --time, or fewer pools or workers"
            )

    def repeat(self, cells: Iterable[Cell], trial_of: Callable[[Cell], Trial], repeats: int, spare: float = 0) -> None:
        """In rounds, so that a change in the machine's speed meets all cells alike. It leaves `spare` seconds."""
        rows = [self.rows.setdefault(cell, Row(cell)) for cell in cells]
        for turn in range(repeats):
            for row in rows if turn % 2 == 0 else reversed(rows):
                if len(row.repeats) > turn or row.state not in ("not run", "ok", "broke"):
                    continue
                if turn >= self.rounds_due and self.seconds_left <= spare:
                    return
                began = time.monotonic()
                self._record(row, self.run(row.cell.pool, trial_of(row.cell)))
                self._deadline += 0 if row.state in ("ok", "broke") else time.monotonic() - began

    def run(self, pool: str, trial: Trial) -> Run:
        entrant = self.entrants[pool]
        deadline = time.monotonic() + _SLACK * trial.seconds + entrant.campaign.contract.patience + _HANG_SECONDS
        gauge_ms = max(round(1000 * trial.seconds / _GAUGES_IN_A_TRIAL), _SHORTEST_GAUGE_MS)
        result = entrant.supervisor.run(
            Order(trial.plan, entrant.campaign.contract, deadline, keep=True, gauge_ms=gauge_ms)
        )
        history = codec.decode(result.history, History)
        # One process is no pool, so the invariants say nothing of it.
        result = replace(result, verdicts={}) if pool == SERIAL else result
        return Run(_state(result, history), result, history, measure(history, trial))

    def _record(self, row: Row, run: Run) -> None:
        row.state = run.state if run.state != "ok" or row.state == "not run" else row.state
        if run.measurement.measures:
            row.repeats.append(run.measurement.measures)
            row.curves, row.outages = run.measurement.curves, run.measurement.outages
            row.measures = _spreads(row.repeats)
        if row.cell.pool != SERIAL:
            is_small = len(run.result.history) <= _LARGEST_SAMPLE_BYTES
            result = run.result if is_small else replace(run.result, history=b"")
            number = self._session.totals.add(row.cell.pool, result)
            for failure in failures_of(self.entrants[row.cell.pool].campaign, run.history.plan, run.result):
                self._session.cases.admit(failure, number, None, self._deadline)
        self._session.show()


def _state(result: Result, history: History) -> State:
    if breach := result.breaches.get("no-hang"):
        return "hung" if breach.kind == "hang" else "failed"
    if result.breaches:
        return "failed"
    if result.doubt not in ("", "fault did not fire"):
        return "unfinished"
    return "broke" if history.first(Refused) or Outcome.BROKEN in history.outcomes.value.items else "ok"


def _spreads(repeats: list[dict[str, float]]) -> dict[str, Spread]:
    series = {name: [each[name] for each in repeats if name in each] for measures in repeats for name in measures}
    return {name: Spread(statistics.median(values), min(values), max(values)) for name, values in series.items()}
