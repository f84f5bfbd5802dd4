"""Proves that a run will never move again.

A deadlock is proved when every thread sleeps with no timeout, no signal or timer is pending, nothing that a thread
waits for can be reached from outside the run, and no thread has had a CPU from the previous tick until after all were
inspected. A thread that could have woken another would have had one.
"""

import math
import os
from typing import NamedTuple

from forkcheck.kernel import procfs
from forkcheck.kernel.waits import Wait
from forkcheck.kernel.wakers import Waker, Wakers
from forkcheck.supervisor.run_state import RunState

Schedules = dict[int, procfs.Schedule | None]

_SECOND_LOOK_NS = 1_000_000_000


class Rest(NamedTuple):
    """A run in which every thread sleeps with no timeout."""

    waker: Waker
    """What could end it: nothing, only a signal from outside that a thread waits for, or outside input or a timer."""
    blocked: bool
    """Whether a thread waits to write or for a lock, and not for input, a signal or a child."""


def sample(state: RunState) -> Schedules:
    return {thread.tid: procfs.schedule_of(thread.tid) for thread in state.threads()}


def pending_timeouts(state: RunState) -> list[float]:
    """The most seconds that each wait and each alarm of the run may still take."""
    timers = state.tracer.timers
    waits = [timers.wait_of(thread.tid).seconds for thread in state.threads()]
    return waits + [timers.seconds_to_alarm(pid) for pid in _processes(state) if timers.has_alarm(pid)]


class Prover:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._is_private = not state.plan.runs_users_code
        """A pool that runs only our tasks gets no signal, client or descriptor from outside."""
        self._rest: Rest | None = None
        self._judged: Schedules = {}
        self._judged_until = 0

    def rest(self, schedules: Schedules) -> Rest | None:
        """None if any thread may yet move by itself. `schedules` is a sample that has not changed for a tick."""
        state = self._state
        if not state.tracer.exact or not schedules or not all(each and each.turns for each in schedules.values()):
            return None
        # To judge takes a look at every process of the machine, and a daemon may rest for hours.
        known = self._rest if schedules == self._judged and state.now < self._judged_until else None
        if known and known.waker == "outside":
            return known
        waits = {}
        for tid in schedules:
            waits[tid] = state.tracer.timers.wait_of(tid)
            if waits[tid].seconds != math.inf or not _is_asleep(tid):
                return None
        if not known:
            self._rest, self._judged, self._judged_until = self._judge(waits), schedules, state.now + _SECOND_LOOK_NS
        return self._rest if sample(state) == schedules and not state.journal.has_unread else None

    def _judge(self, waits: dict[int, Wait]) -> Rest:
        state, processes = self._state, _processes(self._state)
        run = Wakers(processes, os.fstat(state.journal.descriptor), is_private=self._is_private)
        causes = [cause for tid, wait in waits.items() for cause in run.causes_of(tid, wait)]
        wakers, blocked = {cause.waker for cause in causes}, any(cause.blocked for cause in causes)
        # The calls of a 32-bit program have other numbers, so nothing that was read of them holds.
        is_understood = all(map(procfs.is_native, processes.values()))
        if "outside" in wakers or any(map(state.tracer.timers.may_fire, processes)) or not is_understood:
            return Rest("outside", blocked)
        return Rest("signal" if "signal" in wakers and not self._is_private else "nothing", blocked)


def _processes(state: RunState) -> dict[int, int]:
    """A live thread for each pid: a main thread that has exited shows no files and no memory."""
    return {thread.process.pid: thread.tid for thread in state.threads()}


def _is_asleep(tid: int) -> bool:
    status = procfs.status_of(tid)
    return status is not None and status.state == "S" and not status.pending
