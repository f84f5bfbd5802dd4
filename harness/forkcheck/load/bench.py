"""Runs trials one at a time, and keeps their measures, verdicts and findings."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.load import machine, race
from forkcheck.load.entrants import Entrant
from forkcheck.load.grid import cores
from forkcheck.load.measure import Measurement, measure
from forkcheck.load.plans import Trial
from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.history import History, Outcome, Refused
from forkcheck.model.results import SERIAL, Cell, Row, State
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
_PETTY_SECONDS = 5
_CRASH_SECONDS, _MOST_CRASH_SHARE = 2, 0.2
"""The time that is kept for the crash of each pool, and for all of them as a share of the whole."""


class Run(NamedTuple):
    state: State
    result: Result
    history: History
    measurement: Measurement


class Bench:
    """Every cell gets one trial. No further one begins that would end after the deadline."""

    def __init__(self, entrants: dict[str, Entrant], session: Session, deadline: float, *, drops: bool) -> None:
        """If it `drops`, the losers of a race are not repeated."""
        self.entrants = entrants
        self.rows: dict[Cell, Row] = {}
        self.yardstick_ms = math.inf
        self._session = session
        self._deadline = deadline
        self._drops = drops
        self._took: dict[Cell, float] = {}

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def ordered_rows(self) -> list[Row]:
        """By pool and workers, and else as they were first run."""
        pools = list(self.entrants)
        return sorted(self.rows.values(), key=lambda row: (pools.index(row.cell.pool), row.cell.workers))

    def require_time(self, seconds: float) -> None:
        """Refuse an experiment whose one round, of `seconds`, would not fit the time."""
        if seconds > max(self.seconds_left, _PETTY_SECONDS):
            raise UsageError(
                f"one trial of each cell takes about {seconds:.0f} s: give more --time, or fewer pools or workers"
            )

    @property
    def crash_seconds(self) -> float:
        setups = sum(len(entrant.variants) for pool, entrant in self.entrants.items() if pool != SERIAL)
        return min(_CRASH_SECONDS * setups, _MOST_CRASH_SHARE * max(self.seconds_left, 0))

    def has_time_for(self, cell: Cell, spare: float = 0) -> bool:
        return self._took[cell] + spare <= self.seconds_left

    def repeat(
        self, cells: Iterable[Cell], trial_of: Callable[[Cell], Trial], rounds: int, *, is_race: bool = False
    ) -> None:
        """A race leaves time for the crashes that settle a tie."""
        spare = self.crash_seconds if is_race else 0

        def attempt(row: Row) -> bool:
            if row.cell in self._took and not self.has_time_for(row.cell, spare):
                return False
            self._measure(row, trial_of(row.cell))
            return True

        def choose(rows: Sequence[Row]) -> Sequence[Row]:
            return race.contenders(rows, cores()) if is_race and self._drops else rows

        race.take_turns([self.rows.setdefault(cell, Row(cell)) for cell in cells], rounds, attempt, choose)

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
        return Run(_state(result, history), result, history, measure(history, trial, cores()))

    def _measure(self, row: Row, trial: Trial) -> None:
        self.yardstick_ms = min(self.yardstick_ms, machine.yardstick_ms())
        pid = self.entrants[row.cell.pool].supervisor.pid
        before = machine.Usage.now(pid)
        run = self.run(row.cell.pool, trial)
        after = machine.Usage.now(pid)
        row.state, self._took[row.cell] = run.state, after.at - before.at
        if run.measurement.measures:
            row.add(run.measurement.measures | {"other_cores": after.other_cores(before, cores())})
            row.curves, row.outages = run.measurement.curves, run.measurement.outages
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
