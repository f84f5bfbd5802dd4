"""When a watched program is at work, and when it is so again after a worker's death."""

import math

from forkcheck.kernel import procfs
from forkcheck.model.errors import UsageError
from forkcheck.model.history import Unready
from forkcheck.model.program import Program
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process
from forkcheck.targets.command.commands import Commands
from forkcheck.targets.command.live_roles import LiveRoles
from forkcheck.targets.command.recovery import recovery_of

_CHECK_NS = 50_000_000
_LOOK_NS, _LOOK_NS_EACH = 10_000_000, 1_000_000
_LONGEST_NS = 60_000_000_000
_STEADY_NS = 150_000_000
"""Workers that are booting grow. Those of a program that says nothing are up once they have not for this long."""
_BOOTING_NS = 3_000_000_000
"""Work may make them grow too, so they are taken to be up this long after the first."""


class Readiness:
    def __init__(self, state: RunState, program: Program, commands: Commands, roles: LiveRoles) -> None:
        self._state = state
        self._program = program
        self._commands = commands
        self._roles = roles
        self._check: Process | None = None
        self._due = self._pages = self._grew = 0
        self._first_worker = math.inf
        self._stop_due: float | None = None

    def has_come(self) -> bool:
        state, program = self._state, self._program
        if program.ready:
            if state.now > _LONGEST_NS and not program.time:
                raise UsageError(f"the readiness check did not pass within a minute: {program.ready}")
            return self._check_passes(program.ready)
        if state.history.names:
            return bool(len(state.history.started) or len(state.history.outcomes))
        if state.now < self._due:
            return False
        self._due = state.now + max(_LOOK_NS, _LOOK_NS_EACH * len(state.present))
        return self._workers_are_up()

    def _workers_are_up(self) -> bool:
        state, reading = self._state, self._roles.reading(self._state.tree)
        if not reading.workers:
            return False
        self._first_worker = min(self._first_worker, state.now)
        alive = state.alive("worker")
        if (pages := sum(procfs.resident_pages(process.pid) for process in alive.values())) > self._pages:
            self._pages, self._grew = pages, state.now
        if state.now - self._grew >= _STEADY_NS or state.now - self._first_worker >= _BOOTING_NS:
            return True
        # Workers that come and go are at work. So are all that there should be, once they wait.
        has_turnover = bool(reading.teams) and any(node.status == 0 for node in reading.workers)
        is_full = self._program.bounded and len(alive) >= state.plan.workers
        return has_turnover or (is_full and self._grew < state.now and state.at_rest())

    def _check_passes(self, command: str) -> bool:
        if self._check and self._check.gone:
            status, self._check, self._due = self._check.status, None, self._state.now + _CHECK_NS
            return status == 0
        if not self._check and self._state.now >= self._due:
            self._check = self._commands.start_check(command)
        return False

    def allows_stop(self) -> bool:
        """A program that owes a recovery gets the contract's patience for it, however late the last kill came."""
        state, check = self._state, self._program.ready
        if not state.has_casualties:
            return True
        if self._stop_due is None:
            self._stop_due, self._due = state.fair_seconds, 0
        is_late = state.fair_seconds - self._stop_due >= state.contract.patience
        if not is_late and not self._check and state.now < self._due:
            return False
        recovery = recovery_of(state.tree, state.now)
        if recovery and recovery.has < recovery.had:
            self._due = state.now + _CHECK_NS
            return is_late
        if not recovery or not check or self._check_passes(check):
            return True
        if is_late:
            state.record(Unready(state.now))
        return is_late
