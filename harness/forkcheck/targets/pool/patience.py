"""When a pool has stalled: no progress for the contract's patience, and every pending timeout has run out.

After a long timeout, the pool gets the patience once more. After the first such finding, the search tries runs with a
tenth of the patience, and confirms anything new with all of it.
"""

import math

from forkcheck.model.history import Cut, Stall
from forkcheck.supervisor.deadlock import Rest, pending_timeouts
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.watchdog import BRIEF_SHARE, LONGEST_TIMEOUT_SECONDS

_HASTY_TIMEOUT_SECONDS = 1.1
_HASTY_SHARE = 0.1
_STARVED_SECONDS = 120


class PoolPatience:
    def __init__(self, state: RunState) -> None:
        self._state = state
        share = _HASTY_SHARE if state.hasty else 1
        self._seconds = state.contract.patience * share + state.plan.longest_wait_ms / 1000
        self._progress = -1
        self._progressed = 0.0
        self._idle_ns = 0
        self._extension: float | None = None

    @property
    def suspicious(self) -> bool:
        return self.spent_share > BRIEF_SHARE

    @property
    def spent_share(self) -> float:
        return (self._state.fair_seconds - self._progressed) / self._seconds

    def tick(self, elapsed_ns: int, *, fault_pending: bool) -> bool:
        state = self._state
        if state.progress != self._progress or fault_pending:
            self._progress, self._progressed = state.progress, state.fair_seconds
            self._idle_ns, self._extension = 0, None
            return True
        self._idle_ns += elapsed_ns
        if self._idle_ns / 1e9 > _STARVED_SECONDS + self._seconds + (self._extension or 0):
            state.end_with(Cut(state.now, "starved"))
        return False

    def stall(self, rest: Rest | None) -> Stall | None:
        state = self._state
        waited, proven = state.fair_seconds - self._progressed, rest is not None and rest.waker == "nothing"
        is_over = proven or (waited >= self._seconds and waited >= self._seconds + self._for_timeouts())
        return Stall(state.now, proven, waited, []) if is_over else None

    def _for_timeouts(self) -> float:
        if self._extension is None:
            hasty = self._state.hasty
            limit = _HASTY_TIMEOUT_SECONDS if hasty else LONGEST_TIMEOUT_SECONDS
            timeouts = pending_timeouts(self._state)
            longest = max((seconds for seconds in timeouts if seconds <= limit), default=-math.inf)
            # What wakes from a long sleep has work to do. What only polls has had its chance all along.
            brief = self._seconds * BRIEF_SHARE
            self._extension = max(longest + (self._seconds if longest > brief and not hasty else brief), 0)
        return self._extension
