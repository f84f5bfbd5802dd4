"""The state of a run in progress, which the parts of the supervisor share."""

import time

from forkcheck.kernel import procfs
from forkcheck.model.contract import Contract
from forkcheck.model.faults import Role
from forkcheck.model.frames import Frame
from forkcheck.model.history import NOBODY, OWNER, Born, Cut, Event, Exited, Fired, History, Orphans, Stall
from forkcheck.model.plan import Plan
from forkcheck.model.tree import RoleRule, Tree
from forkcheck.supervisor.journal import Journal, Output
from forkcheck.supervisor.leftovers import Segments
from forkcheck.supervisor.tracking import Process, Thread, Tracker


class RunState:
    def __init__(
        self, tracer: Tracker, plan: Plan, contract: Contract, scratch: str, roles: RoleRule, *, hasty: bool
    ) -> None:
        self.tracer = tracer
        self.plan = plan
        self.contract = contract
        self.history = History(plan, contract, sampled=not tracer.exact)
        self.tree = Tree(self.history, roles)
        self.hasty = hasty
        self.usual_lines: frozenset[Frame] | None = None
        self.surveys = False
        self.journal = Journal()
        self.output = Output()
        self.segments = Segments(scratch, are_ours=not plan.runs_users_code)
        self.origin = time.monotonic_ns()
        self.now = 0
        self.fair_seconds = 0.0
        """The time that the pool has had to act in: without stops, holds and waits for a CPU."""
        self.progress = 0
        """Grows whenever anything happens."""
        self.last_birth = 0
        self.present: dict[int, Process] = {}
        """The processes that have not exited, by number."""
        self.running: dict[int, int] = {}
        """The tasks that have started and not ended, with their processes."""
        self.step = 0
        self.ready = False
        """Whether the pool has got so far that its workers can be told from its helpers."""
        self.awaits_owner = False
        """Whether the owner has been asked for and has yet to be born."""
        self.victims: set[int] = set()
        """The processes at which a lethal fault was aimed."""
        self.has_casualties = False
        """Whether there is a victim, or any process has ended badly."""
        self.over = False
        self._idle_births = 0
        self._births_for_a_set = plan.room + contract.helpers + 2

    def record(self, event: Event, *, is_progress: bool = True) -> None:
        self.history.events.append(event)
        self.tree.add(event)
        if isinstance(event, Fired) and self.plan.faults[event.fault].lethal:
            self.victims.update(event.victims)
        self.has_casualties |= bool(self.victims or (isinstance(event, Exited) and event.status))
        self._idle_births += isinstance(event, Born)
        # Starting and ending a set of workers is progress. Replacing them over and over is not.
        if is_progress and self._idle_births <= self._births_for_a_set:
            self.progress += 1

    def progressed(self) -> None:
        """A call or a task has moved on."""
        self.progress += 1
        self._idle_births = 0

    def task_started(self, task: int, process: int, at: int) -> None:
        self.history.started.add(task, process, at)
        self.running[task] = process
        if process != NOBODY and not (node := self.tree.nodes[process]).ran_task:
            node.ran_task = True
            self.tree.changes += 1

    def task_ended(self, task: int, process: int, at: int) -> None:
        self.history.done.add(task, process, at)
        self.running.pop(task, None)

    def end_with(self, event: Cut | Orphans | Stall) -> None:
        if not self.over:
            self.record(event)
            self.over = True

    @property
    def owner_exited(self) -> bool:
        return OWNER in self.tree.nodes and OWNER not in self.present

    def alive(self, role: Role) -> dict[int, Process]:
        return {
            number: process
            for number, process in self.present.items()
            if not process.dead and self.tree.nodes[number].role == role
        }

    def threads(self) -> list[Thread]:
        return [thread for thread in self.tracer.threads.values() if thread.process.number is not None]

    def at_rest(self) -> bool:
        """Whether every thread sleeps just now."""
        return all((stat := procfs.stat_of(thread.tid)) and stat.state == "S" for thread in self.threads())

    def note_segments(self, *, again: bool = True) -> None:
        self.segments.note((process.pid for process in self.present.values()), again=again)

    def close(self) -> None:
        self.journal.close()
        self.output.close()
        self.segments.close()
