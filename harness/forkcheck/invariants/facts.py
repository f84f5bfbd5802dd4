"""What several invariants need to know of a history: its processes, and the harm that its plan did to the pool."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from forkcheck.model.faults import Fail
from forkcheck.model.history import (
    NOBODY,
    OWNER,
    Called,
    Crashed,
    Ended,
    Fired,
    History,
    Operated,
    Outcome,
    Refused,
    Restored,
    Stall,
)
from forkcheck.model.operations import EXIT
from forkcheck.model.plan import POISONS, Exit, Shutdown, Step
from forkcheck.model.tree import Tree

_CERTAIN_DEATHS = {"SIGKILL", "SIGSEGV", "SIGABRT", "sigkill", "sigsegv", "abort", "os-exit"}


class Spell(NamedTuple):
    """The time for which an operation on a service lasted."""

    operation: str
    start: int
    end: float = math.inf


class Facts:
    def __init__(self, history: History) -> None:
        self.history = history
        self.plan = history.plan
        self.contract = history.contract
        self.tree = Tree.of(history)
        self.stall = history.first(Stall)
        self.ending = history.first(Ended)
        self.blows: Counter[int] = Counter()
        """For each worker, the lethal signals and crashing tasks that it was given."""
        self.deaths = 0
        """How many of the blows no worker can survive."""
        self.failed_calls = 0
        self.owner_struck = math.inf
        """When the owner was sent a signal that ends it. This and the following are times, infinite for never."""
        self.helper_struck = math.inf
        exiting = self._called(lambda step: step.by == "atexit")
        self.shutdown_began = self._called(lambda step: isinstance(step, Shutdown))
        self.shutdown_forced = min(exiting, self._called(lambda step: isinstance(step, Exit) or _ends_by(step, "kill")))
        """When the owner stopped caring for its tasks."""
        self.shutdown_cancelled = self._called(lambda step: _ends_by(step, "cancel"))
        poisoned = any(batch.kinds & POISONS for batch in self.plan.batches)
        self.harmed = 0 if poisoned or self.plan.initializer in ("raises", "dies") else exiting
        """When the plan first did something that may cost a task or break the pool. So may the interpreter's exit."""
        self.spells: list[Spell] = []
        for event in history.events:
            if isinstance(event, Fired):
                self._add_fault(event)
            elif isinstance(event, Crashed):
                self._add_blow(event.process, event.at, [event.kind])
            elif isinstance(event, Operated):
                self.spells.append(Spell(event.what, event.at))
                self.harmed = self.harmed if event.what == EXIT else min(self.harmed, event.at)
            elif isinstance(event, Restored):
                self.spells[-1] = self.spells[-1]._replace(end=event.at)
        declared = Outcome.BROKEN in history.outcomes.value.items or any(each.broken for each in history.all(Refused))
        lenient = self.contract.worker_death == "either" or self.helper_struck < math.inf
        self.may_break = self.contract.worker_death == "breaks-pool" or (declared and lenient)
        """Whether harm may make the pool fail and refuse every task."""

    def _add_fault(self, fired: Fired) -> None:
        fault = self.plan.faults[fired.fault]
        if isinstance(fault.action, Fail):
            self.failed_calls += 1
            self.harmed = min(self.harmed, fired.at)
        for victim in fired.victims if fault.lethal else ():
            if victim == OWNER:
                if self.plan.ends_owner(fault):
                    self.owner_struck = min(self.owner_struck, fired.at)
                    self.harmed = min(self.harmed, fired.at)
            elif self.tree.nodes[victim].role == "helper" or fault.victim == "helper":
                self.helper_struck = min(self.helper_struck, fired.at)
                self.harmed = min(self.harmed, fired.at)
            else:
                self._add_blow(victim, fired.at, fault.signals)

    def _add_blow(self, process: int, at: int, means: Sequence[str]) -> None:
        self.blows[process] += 1
        self.deaths += _CERTAIN_DEATHS.issuperset(means)
        self.harmed = min(self.harmed, at)

    def name(self, process: int) -> str:
        return "an unknown process" if process == NOBODY else self.tree.nodes[process].name

    @cached_property
    def finishers(self) -> set[tuple[int, int]]:
        """Each task with the processes that ran it to its end."""
        return {(task, process) for task, process, _ in self.history.done}

    @cached_property
    def sent(self) -> dict[int, int]:
        return {task: at for task, _, at in self.history.produced}

    def task_name(self, task: int) -> str:
        return self.history.names[task] if self.history.names else str(task)

    def _called(self, is_meant: Callable[[Step], bool]) -> float:
        return next((call.at for call in self.history.all(Called) if is_meant(self.plan.steps[call.step])), math.inf)


def _ends_by(step: Step, mode: str) -> bool:
    return isinstance(step, Shutdown) and step.mode == mode


def moment(at: float) -> str:
    return f"{at / 1e6:.1f} ms"


def listing(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
