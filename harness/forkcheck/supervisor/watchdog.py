"""Keeps the fair clock, and ends a run that has orphans or that its target's patience calls hung."""

import threading

from forkcheck.kernel import procfs
from forkcheck.model.history import Orphans, Stall
from forkcheck.supervisor.deadlock import Prover, Schedules, sample
from forkcheck.supervisor.fault_injector import FaultInjector
from forkcheck.supervisor.gates import Calm, Meetings
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import take_stacks
from forkcheck.supervisor.target import Patience
from forkcheck.supervisor.zombies import Zombies

TICK_NS = 10_000_000
_TICK_NS_FOR_EACH_THREAD = 300_000
"""A tick looks at every thread, so among many the ticks are rarer."""
_LONGEST_DELAY_NS = 90_000_000
"""A tick that comes later means that the supervisor itself was suspended or starved, and perhaps the pool with it."""
LONGEST_TIMEOUT_SECONDS = 65
"""A longer wait is as good as one for ever."""
BRIEF_SHARE = 0.1
"""Of the patience. What sleeps for less is polling."""


class Watchdog:
    def __init__(
        self, state: RunState, injector: FaultInjector, zombies: Zombies, meetings: Meetings, calm: Calm
    ) -> None:
        self._state = state
        self._injector = injector
        self._zombies = zombies
        self._meetings = meetings
        self._calm = calm
        self._ticked = 0
        self._schedules: Schedules = {}
        self._own_wait = _own_wait_ns()
        self._prover = Prover(state)
        self._orphaned: float | None = None

    def advance(self, patience: Patience) -> None:
        state = self._state
        tick = max(TICK_NS, _TICK_NS_FOR_EACH_THREAD * len(state.tracer.threads))
        if state.now - self._ticked < tick or state.awaits_owner:
            return
        elapsed, self._ticked = min(state.now - self._ticked, tick + _LONGEST_DELAY_NS), state.now
        state.output.trim()
        moved = patience.tick(elapsed, fault_pending=self._injector.busy)
        own, self._own_wait = self._own_wait, _own_wait_ns()
        timed = self._zombies.pending() or state.owner_exited or self._calm.current
        if self._injector.stifles or (moved and not timed):
            self._schedules = {}
            return
        before, self._schedules = self._schedules, sample(state)
        if before:
            # Each fork, exec and exit waits for the tracer, and a brief process is gone before its own wait is read.
            waited = max(_longest_wait_ns(before, self._schedules), min(self._own_wait - own, elapsed))
            state.fair_seconds += (elapsed - waited) / 1e9
        self._zombies.report("grace")
        rest = self._prover.rest(before) if not moved and before == self._schedules else None
        is_frozen = rest is not None and rest.waker == "nothing"
        if state.owner_exited:
            self._judge_orphans(frozen=is_frozen)
        elif self._calm.current:
            self._calm.advance(frozen=is_frozen)
        elif stall := patience.stall(rest):
            if self._meetings.current:
                self._meetings.part("stuck" if stall.proven else "waited")
            else:
                end_in_stall(state, stall)

    def _judge_orphans(self, *, frozen: bool) -> None:
        state = self._state
        if self._orphaned is None:
            self._orphaned = state.fair_seconds
        alive = [number for number, process in state.present.items() if not process.dead]
        if alive and (frozen or state.fair_seconds - self._orphaned > state.contract.orphan_grace):
            state.end_with(Orphans(state.now, alive, frozen, take_stacks(state)))


def end_in_stall(state: RunState, stall: Stall) -> None:
    state.end_with(stall)
    state.history.output = state.output.text()
    stall.stacks = take_stacks(state)


def _own_wait_ns() -> int:
    schedule = procfs.schedule_of(threading.get_native_id())
    return schedule.waiting_ns if schedule else 0


def _longest_wait_ns(before: Schedules, after: Schedules) -> int:
    """The most that any one thread waited for a CPU."""
    waits = (new.waiting_ns - (old.waiting_ns if (old := before.get(tid)) else 0) for tid, new in after.items() if new)
    return max(waits, default=0)
