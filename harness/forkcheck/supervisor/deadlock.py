"""Proves that a run will never move again.

A deadlock is proved when every thread sleeps with no timeout, no signal or timer is pending, nothing outside the run
can wake one, and no thread has had a CPU from the previous tick until after all were inspected. A thread that could
have woken another would have had one.
"""

import os
from typing import Literal, NamedTuple

from forkcheck.kernel import procfs, waits
from forkcheck.model.plan import Flow
from forkcheck.supervisor.run_state import RunState

Schedules = dict[int, procfs.Schedule | None]


class Rest(NamedTuple):
    """A run in which every thread sleeps with no timeout."""

    waker: Literal["nothing", "signal", "outside"]
    """What could end it: nothing, only a signal from outside that a thread waits for, or outside input or a timer."""
    blocked: bool
    """Whether a thread waits to write or for a lock, and not for input, a signal or a child."""


def sample(state: RunState) -> Schedules:
    return {thread.tid: procfs.schedule_of(thread.tid) for thread in state.threads()}


class Prover:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._runs_users_code = state.plan.program or any(
            isinstance(step, Flow) and step.job for step in state.plan.steps
        )

    def rest(self, schedules: Schedules) -> Rest | None:
        """None if any thread may yet move by itself. `schedules` is a sample that has not changed for a tick."""
        state = self._state
        if not (
            state.tracer.exact
            and schedules
            and all(schedule and schedule.turns for schedule in schedules.values())
            and all(map(waits.sleeps_for_good, schedules))
        ):
            return None
        rest = Rest("outside" if self._may_be_woken() else "nothing", blocked=False)
        return rest if sample(state) == schedules and not state.journal.has_unread else None

    def _may_be_woken(self) -> bool:
        pids = [process.pid for process in self._state.present.values()]
        targets = {target for pid in pids for target in procfs.descriptor_targets(pid)}
        if waits.may_have_timer(pids, targets) or waits.have_outside_socket(targets):
            return True
        if not self._runs_users_code:
            return False
        ours = [target for target in procfs.descriptor_targets(os.getpid()) if target.startswith("pipe:")]
        return waits.may_hear_from_outside(targets, ours)
