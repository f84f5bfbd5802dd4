"""Decides when the tasks of a meeting, or an owner that waits for calm, may go on."""

from typing import Literal

from forkcheck.faults.stillbirth import QUIET_NS
from forkcheck.model.history import Census, Meeting, Parted, Refused, Waiting
from forkcheck.supervisor.census import descriptors_by_kind, take_census
from forkcheck.supervisor.fault_injector import FaultInjector
from forkcheck.supervisor.points import Recorder
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import take_stacks
from forkcheck.supervisor.zombies import Zombies

_RESTLESS_SECONDS = 0.1
"""How long to wait for all threads to sleep at once. A pool that spins never gets there."""


class Meetings:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self.current: Meeting | None = None
        self._outcomes_before = 0

    def begin(self, meeting: Meeting) -> None:
        self.current = meeting
        self._outcomes_before = len(self._state.history.outcomes)

    def refused(self, refusal: Refused) -> None:
        if self.current and refusal.task >= self.current.first:
            self.part("spoiled")

    def advance(self) -> None:
        if not self.current:
            return
        if self._together(self.current) >= self.current.count:
            self.part("met")
        elif any(
            task >= self.current.first for task in self._state.history.outcomes.task.items[self._outcomes_before :]
        ):
            self.part("spoiled")

    def part(self, how: Literal["met", "spoiled", "stuck", "waited"]) -> None:
        if meeting := self.current:
            self.current = None
            self._state.progressed()
            together, stacks = self._together(meeting), take_stacks(self._state) if how in ("stuck", "waited") else []
            self._state.record(Parted(self._state.now, meeting.first, meeting.count, together, how, stacks))
            self._state.journal.open_gate(meeting.gate)

    def _together(self, meeting: Meeting) -> int:
        return sum(task >= meeting.first for task in self._state.running)


class Calm:
    """Keeps the owner at its gate until the faults are over and their consequences have had their time."""

    def __init__(self, state: RunState, injector: FaultInjector, zombies: Zombies, recorder: Recorder | None) -> None:
        self._state = state
        self._injector = injector
        self._zombies = zombies
        self._recorder = recorder
        self._counted: dict[str, int] = {}
        self._since = 0.0
        self.current: Waiting | None = None

    def begin(self, waiting: Waiting) -> None:
        self.current = waiting
        self._since = self._state.fair_seconds

    def advance(self, *, frozen: bool = False) -> None:
        """`frozen` says that nothing more can happen until the gate opens."""
        state, waiting = self._state, self.current
        if not waiting or self._injector.busy:
            return
        if frozen:
            self._zombies.report("forever")
        elif not self._is_calm():
            return
        if waiting.what == "count":
            counts = take_census(state)
            grew = any(count > self._counted.get(what, count) for what, count in counts.items())
            if grew and not frozen and state.fair_seconds - self._since < state.contract.zombie_grace:
                return
            self._counted = counts
            stacks = [] if state.usual_lines is None else take_stacks(state)
            state.record(Census(state.now, counts, stacks, descriptors_by_kind(state)))
        elif state.plan.lives > 1:
            state.note_segments()
        self._injector.lapse()
        if self._recorder:
            self._recorder.settled()
        self._open(waiting)

    def cut_short(self) -> bool:
        """Let an owner that waits for the pool to settle go on, though a fault is at work."""
        if not (waiting := self.current) or waiting.what != "settle":
            return False
        self._open(waiting)
        return True

    def _open(self, waiting: Waiting) -> None:
        self.current = None
        self._state.progressed()
        self._state.journal.open_gate(waiting.gate)

    def _is_calm(self) -> bool:
        state = self._state
        if state.plan.initializer in ("raises", "dies") and state.now - state.last_birth < QUIET_NS:
            return False
        if any(process.dead for process in state.present.values()) or self._zombies.pending():
            return False
        return state.fair_seconds - self._since > _RESTLESS_SECONDS or state.at_rest()
