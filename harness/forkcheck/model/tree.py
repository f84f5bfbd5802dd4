"""The processes of a run and their roles, both while it goes on and afterwards."""

import re
from dataclasses import dataclass
from typing import Self

from forkcheck.model.contract import Contract
from forkcheck.model.faults import Role
from forkcheck.model.history import OWNER, Born, Called, Died, Event, Executed, Exited, Fired, History, Named
from forkcheck.model.plan import Plan
from forkcheck.model.units import signal_name

_PYTHON_HELPERS = (r"from \S*(resource|semaphore)_tracker import main", r"from multiprocessing\.forkserver import main")


@dataclass(eq=False)
class Node:
    number: int
    pid: int
    parent: "Node | None"
    born: int
    died: int | None = None
    status: int | None = None
    command: str = ""
    ran_task: bool = False
    forked: bool = False
    declared_helper: bool = False

    @property
    def role(self) -> Role:
        if self.number == OWNER:
            return "owner"
        if self.ran_task:
            return "worker"
        ancestor = self.parent
        while ancestor and ancestor.number != OWNER:
            if ancestor.ran_task:
                return "subprocess"
            ancestor = ancestor.parent
        # What forks and runs no task is a keeper or a fork server.
        return "helper" if self.declared_helper or self.forked else "worker"

    @property
    def name(self) -> str:
        return "the owner" if self.number == OWNER else f"{self.role} {self.number} (pid {self.pid})"

    @property
    def fate(self) -> str:
        if self.status is None:
            return "is alive"
        return f"exited with {self.status}" if self.status >= 0 else f"died of {signal_name(-self.status)}"


class Tree:
    def __init__(self, plan: Plan, contract: Contract) -> None:
        self.nodes: dict[int, Node] = {}
        self._plan = plan
        self._contract = contract
        self._room = plan.room
        self._helpers_due = contract.helpers
        self._helper_command = re.compile("|".join(_PYTHON_HELPERS + contract.helper_commands))

    @classmethod
    def of(cls, history: History) -> Self:
        tree = cls(history.plan, history.contract)
        for event in history.events:
            tree.add(event)
        for process in tree.nodes.keys() & set(history.started.value.items):
            tree.nodes[process].ran_task = True
        return tree

    def add(self, event: Event) -> None:
        match event:
            case Born():
                self._add_birth(event)
            case Died():
                self.nodes[event.process].died = event.at
            case Exited():
                self.nodes[event.process].status = event.status
            case Executed():
                node = self.nodes[event.process]
                node.command = event.command
                node.declared_helper |= bool(self._helper_command.search(event.command))
            case Named():
                self.nodes[event.process].declared_helper = event.role not in ("worker", "consumer")
            case Called(step=0):
                self._helpers_due = self._contract.helpers
            case Fired() if self._plan.faults[event.fault].lethal:
                # The owner's next child takes the place of a helper that a fault struck.
                self._helpers_due += sum(self.nodes[victim].declared_helper for victim in event.victims)

    def _add_birth(self, birth: Born) -> None:
        parent = self.nodes.get(birth.parent)
        node = self.nodes[birth.process] = Node(birth.process, birth.pid, parent, birth.at)
        if parent:
            parent.forked = True
        if birth.parent == OWNER and self._helpers_due:
            self._helpers_due -= 1
            node.declared_helper = True

    def with_role(self, role: Role) -> list[Node]:
        return [node for node in self.nodes.values() if node.role == role]

    def stillborn(self) -> list[Node]:
        """The pool's processes that died without having started a task."""
        dead = (node for node in self.nodes.values() if node.died is not None and not node.ran_task)
        return [node for node in dead if node.role in ("worker", "helper")]

    def stillborn_allowed(self, tasks: int) -> int:
        """The bound on `stillborn`. A pool may also spend one worker on each attempt at a task."""
        attempts = tasks * (1 + self._contract.retries_under(self._plan.options))
        return self._contract.respawn_limit + 10 * self._room * self._plan.lives + attempts
