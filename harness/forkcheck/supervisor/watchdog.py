"""Keeps the fair clock, and decides when a run will never move again.

A deadlock is proved when every thread sleeps with no timeout, no signal or timer is pending, nothing outside the run
can wake one, and no thread has had a CPU from the previous tick until after all were inspected. A thread that could
have woken another would have had one.
Without a proof, a run has stalled when it has made no progress for the contract's patience, in fair time, and every
timeout that was pending has run out.
"""

import math
import os

from forkcheck.kernel import procfs, waits
from forkcheck.model.history import OWNER, Cut, Orphans, Stall
from forkcheck.model.plan import Flow
from forkcheck.supervisor.gates import Calm, Meetings
from forkcheck.supervisor.saboteur import Saboteur
from forkcheck.supervisor.scene import Scene
from forkcheck.supervisor.stacks import take_stacks
from forkcheck.supervisor.zombies import Zombies

TICK_NS = 10_000_000
_LONGEST_TICK_NS = 100_000_000
"""A longer one means that the supervisor itself was suspended or starved, and perhaps the pool with it."""
_LONGEST_TIMEOUT_SECONDS = 65
_HASTY_TIMEOUT_SECONDS = 1.1
_HASTY_SHARE = 0.1
_STARVED_SECONDS = 120

Schedules = dict[int, procfs.Schedule | None]


class Watchdog:
    def __init__(
        self, scene: Scene, saboteur: Saboteur, zombies: Zombies, meetings: Meetings, calm: Calm, *, hasty: bool
    ) -> None:
        self._scene = scene
        self._saboteur = saboteur
        self._zombies = zombies
        self._meetings = meetings
        self._calm = calm
        self._hasty = hasty
        self._patience = scene.contract.patience * (_HASTY_SHARE if hasty else 1) + scene.plan.longest_wait_ms / 1000
        self._ticked = 0
        self._schedules: Schedules = {}
        self._progress = -1
        self._progressed = 0.0
        self._idle_ns = 0
        self._extension: float | None = None
        self._stop_noted = False
        self._runs_users_code = scene.plan.program or any(
            isinstance(step, Flow) and step.job for step in scene.plan.steps
        )
        self._orphaned: float | None = None

    @property
    def suspicious(self) -> bool:
        """Whether the run may be on its way to a failure by waiting."""
        return self._idle_ns / 1e9 > self._patience * _HASTY_SHARE

    def advance(self) -> None:
        scene = self._scene
        if scene.now - self._ticked < TICK_NS or scene.awaits_owner:
            return
        elapsed, self._ticked = min(scene.now - self._ticked, _LONGEST_TICK_NS), scene.now
        scene.output.trim()
        moved = scene.progress != self._progress or self._saboteur.busy
        if self._is_stopping and not self._stop_noted:
            self._stop_noted, self._progressed = True, scene.fair_seconds
        # The time that a program has to stop in runs on, whatever it does.
        if moved and self._is_stopping:
            self._progress = scene.progress
        elif moved:
            self._progress, self._progressed, self._idle_ns, self._extension = (
                scene.progress,
                scene.fair_seconds,
                0,
                None,
            )
        else:
            self._idle_ns += elapsed
        timed = self._zombies.pending() or scene.owner_exited or self._calm.current or self._is_stopping
        if self._saboteur.stifles or (moved and not timed):
            self._schedules = {}
            return
        before, self._schedules = self._schedules, self._sample()
        if before:
            scene.fair_seconds += (elapsed - _longest_wait_ns(before, self._schedules)) / 1e9
        self._zombies.report("grace")
        self._judge(frozen=not moved and before == self._schedules and self._is_frozen())

    def _sample(self) -> Schedules:
        return {thread.tid: procfs.schedule_of(thread.tid) for thread in self._scene.threads()}

    def _is_frozen(self) -> bool:
        scene = self._scene
        return (
            scene.tracer.exact
            and bool(self._schedules)
            and all(schedule and schedule.turns for schedule in self._schedules.values())
            and all(map(waits.sleeps_for_good, self._schedules))
            and not self._may_be_woken()
            and self._sample() == self._schedules
            and not scene.journal.has_unread
        )

    @property
    def _is_stopping(self) -> bool:
        return bool(self._scene.plan.program and self._scene.step)

    def _may_be_woken(self) -> bool:
        """By a timer, or from outside the run."""
        if self._awaits_stop():
            return True
        pids = [process.pid for process in self._scene.present.values()]
        targets = {target for pid in pids for target in procfs.descriptor_targets(pid)}
        if waits.may_have_timer(pids, targets) or waits.have_outside_socket(targets):
            return True
        if not self._runs_users_code:
            return False
        ours = [target for target in procfs.descriptor_targets(os.getpid()) if target.startswith("pipe:")]
        return waits.may_hear_from_outside(targets, ours)

    def _awaits_stop(self) -> bool:
        """An idle daemon is not hung: it waits for the signal to stop."""
        scene, program = self._scene, self._scene.plan.program
        if not program or self._is_stopping or scene.owner_exited:
            return False
        status, stop = procfs.status_of(scene.tree.nodes[OWNER].pid), procfs.bit(program.stop_signal.number)
        return bool(program.time or not status or (status.caught | status.blocked) & stop)

    def _judge(self, *, frozen: bool) -> None:
        scene = self._scene
        if scene.owner_exited:
            self._judge_orphans(frozen=frozen)
        elif self._calm.current:
            self._calm.advance(frozen=frozen)
        elif frozen or self._is_out_of_patience():
            if self._meetings.current:
                self._meetings.part("stuck" if frozen else "waited")
            else:
                stall = Stall(scene.now, frozen, scene.fair_seconds - self._progressed, [])
                scene.end_with(stall)
                scene.history.output = scene.output.text()
                stall.stacks = take_stacks(scene)
        if not scene.plan.program and self._idle_ns / 1e9 > _STARVED_SECONDS + self._patience + (self._extension or 0):
            scene.end_with(Cut(scene.now, "starved"))

    def _judge_orphans(self, *, frozen: bool) -> None:
        scene = self._scene
        if self._orphaned is None:
            self._orphaned = scene.fair_seconds
        alive = [number for number, process in scene.present.items() if not process.dead]
        if alive and (frozen or scene.fair_seconds - self._orphaned > scene.contract.orphan_grace):
            scene.end_with(Orphans(scene.now, alive, frozen))

    def _is_out_of_patience(self) -> bool:
        waited = self._scene.fair_seconds - self._progressed
        if program := self._scene.plan.program:
            return self._is_stopping and waited >= program.stop_grace
        if waited < self._patience:
            return False
        if self._extension is None:
            limit = _HASTY_TIMEOUT_SECONDS if self._hasty else _LONGEST_TIMEOUT_SECONDS
            timeouts = [waits.wait_of(tid).seconds for tid in self._schedules]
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
