"""Keeps the fair clock, and decides when a run will never move again.

Without the proof of a deadlock, a run has stalled when it has made no progress for the contract's patience, in
fair time, and every timeout that was pending has run out.
"""

import math

from forkcheck.kernel import procfs
from forkcheck.model.history import OWNER, Cut, Orphans, Stall
from forkcheck.supervisor.deadlock import Prover, Schedules, pending_timeouts, sample
from forkcheck.supervisor.fault_injector import FaultInjector
from forkcheck.supervisor.gates import Calm, Meetings
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import take_stacks
from forkcheck.supervisor.zombies import Zombies

TICK_NS = 10_000_000
_TICK_NS_FOR_EACH_THREAD = 300_000
"""A tick looks at every thread, so among many the ticks are rarer."""
_LONGEST_DELAY_NS = 90_000_000
"""A tick that comes later means that the supervisor itself was suspended or starved, and perhaps the pool with it."""
_LONGEST_TIMEOUT_SECONDS = 65
_HASTY_TIMEOUT_SECONDS = 1.1
_HASTY_SHARE = 0.1
_STARVED_SECONDS = 120


class Watchdog:
    def __init__(
        self, state: RunState, injector: FaultInjector, zombies: Zombies, meetings: Meetings, calm: Calm, *, hasty: bool
    ) -> None:
        self._state = state
        self._injector = injector
        self._zombies = zombies
        self._meetings = meetings
        self._calm = calm
        self._hasty = hasty
        self._patience = state.contract.patience * (_HASTY_SHARE if hasty else 1) + state.plan.longest_wait_ms / 1000
        self._ticked = 0
        self._schedules: Schedules = {}
        self._progress = -1
        self._progressed = 0.0
        self._idle_ns = 0
        self._extension: float | None = None
        self._stop_noted = False
        self._prover = Prover(state)
        self._orphaned: float | None = None

    @property
    def suspicious(self) -> bool:
        """Whether the run may be on its way to a failure by waiting."""
        return self._idle_ns / 1e9 > self._patience * _HASTY_SHARE

    def advance(self) -> None:
        state = self._state
        tick = max(TICK_NS, _TICK_NS_FOR_EACH_THREAD * len(state.tracer.threads))
        if state.now - self._ticked < tick or state.awaits_owner:
            return
        elapsed, self._ticked = min(state.now - self._ticked, tick + _LONGEST_DELAY_NS), state.now
        state.output.trim()
        moved = state.progress != self._progress or self._injector.busy
        if self._is_stopping and not self._stop_noted:
            self._stop_noted, self._progressed = True, state.fair_seconds
        # The time that a program has to stop in runs on, whatever it does.
        if moved and self._is_stopping:
            self._progress = state.progress
        elif moved:
            self._progress, self._progressed, self._idle_ns, self._extension = (
                state.progress,
                state.fair_seconds,
                0,
                None,
            )
        else:
            self._idle_ns += elapsed
        timed = self._zombies.pending() or state.owner_exited or self._calm.current or self._is_stopping
        if self._injector.stifles or (moved and not timed):
            self._schedules = {}
            return
        before, self._schedules = self._schedules, sample(state)
        if before:
            state.fair_seconds += (elapsed - _longest_wait_ns(before, self._schedules)) / 1e9
        self._zombies.report("grace")
        self._judge(frozen=not moved and before == self._schedules and self._is_frozen())

    def _is_frozen(self) -> bool:
        rest = self._prover.rest(self._schedules)
        return rest is not None and rest.waker == "nothing" and not self._awaits_stop()

    @property
    def _is_stopping(self) -> bool:
        return bool(self._state.plan.program and self._state.step)

    def _awaits_stop(self) -> bool:
        """An idle daemon is not hung: it waits for the signal to stop."""
        state, program = self._state, self._state.plan.program
        if not program or self._is_stopping or state.owner_exited:
            return False
        status, stop = procfs.status_of(state.tree.nodes[OWNER].pid), procfs.bit(program.stop_signal.number)
        return bool(program.time or not status or (status.caught | status.blocked) & stop)

    def _judge(self, *, frozen: bool) -> None:
        state = self._state
        if state.owner_exited:
            self._judge_orphans(frozen=frozen)
        elif self._calm.current:
            self._calm.advance(frozen=frozen)
        elif frozen or self._is_out_of_patience():
            if self._meetings.current:
                self._meetings.part("stuck" if frozen else "waited")
            else:
                stall = Stall(state.now, frozen, state.fair_seconds - self._progressed, [])
                state.end_with(stall)
                state.history.output = state.output.text()
                stall.stacks = take_stacks(state)
        if not state.plan.program and self._idle_ns / 1e9 > _STARVED_SECONDS + self._patience + (self._extension or 0):
            state.end_with(Cut(state.now, "starved"))

    def _judge_orphans(self, *, frozen: bool) -> None:
        state = self._state
        if self._orphaned is None:
            self._orphaned = state.fair_seconds
        alive = [number for number, process in state.present.items() if not process.dead]
        if alive and (frozen or state.fair_seconds - self._orphaned > state.contract.orphan_grace):
            state.end_with(Orphans(state.now, alive, frozen, take_stacks(state)))

    def _is_out_of_patience(self) -> bool:
        waited = self._state.fair_seconds - self._progressed
        if program := self._state.plan.program:
            return self._is_stopping and waited >= program.stop_grace
        if waited < self._patience:
            return False
        if self._extension is None:
            limit = _HASTY_TIMEOUT_SECONDS if self._hasty else _LONGEST_TIMEOUT_SECONDS
            timeouts = pending_timeouts(self._state)
            longest = max((seconds for seconds in timeouts if seconds <= limit), default=-math.inf)
            # What wakes from a long sleep has work to do. What only polls has had its chance all along.
            brief = self._patience * _HASTY_SHARE
            self._extension = max(longest + (self._patience if longest > brief and not self._hasty else brief), 0)
        return waited >= self._patience + self._extension


def _longest_wait_ns(before: Schedules, after: Schedules) -> int:
    """The most that any one thread waited for a CPU."""
    return max(
        (new.waiting_ns - old.waiting_ns for tid, new in after.items() if new and (old := before.get(tid))), default=0
    )
