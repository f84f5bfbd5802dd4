"""The processes of a run and their roles, both while it goes on and afterwards."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from forkcheck.model.faults import Role
from forkcheck.model.history import OWNER, Born, Called, Died, Event, Executed, Exited, Fired, History, Named
from forkcheck.model.units import signal_name

_TRACKER = re.compile(r"from \S*(resource|semaphore)_tracker import main")
_FORK_SERVER = re.compile(r"from multiprocessing\.forkserver import main")
_PYTHON = re.compile(r"(^|/)(python|pypy)[^/ ]*( |$)")
_SHELL = re.compile(r"(\S*/)?(ba|da|a|k|z)?sh\b")
_EXEC_NS = 20_000_000
"""A child that is killed sooner may have been on its way to another program."""


@dataclass(eq=False)
class Node:
    number: int
    pid: int
    parent: "Node | None"
    born: int
    _role_of: "Callable[[Node], Role]"
    died: int | None = None
    status: int | None = None
    command: str = ""
    ran_task: bool = False
    inherited_command: str = ""
    children: "list[Node]" = field(default_factory=list)
    declared_helper: bool = False
    declared_worker: bool = False

    @property
    def role(self) -> Role:
        if self.number == OWNER:
            return "owner"
        return "worker" if self.ran_task or self.declared_worker else self._role_of(self)

    @property
    def runs_python(self) -> bool:
        """As every worker of a pool does. An owner that executes nothing is the driver."""
        command = self.command or self.inherited_command
        return not command or bool(_PYTHON.search(command))

    @property
    def name(self) -> str:
        return "the owner" if self.number == OWNER else f"{self.role} {self.number} (pid {self.pid})"

    @property
    def fate(self) -> str:
        if self.status is None:
            return "is alive"
        return f"exited with {self.status}" if self.status >= 0 else f"died of {signal_name(-self.status)}"


def _is_owners_child(node: Node) -> bool:
    """A fork server forks on the owner's behalf."""
    return node.parent is not None and (node.parent.number == OWNER or bool(_FORK_SERVER.search(node.parent.command)))


class Tree:
    """Whatever runs a task is a worker. The role of any other process is judged from its place in the tree."""

    def __init__(self, history: History) -> None:
        self.nodes: dict[int, Node] = {}
        self._history = history
        self._plan = history.plan
        self._contract = contract = history.contract
        self._room = history.plan.room
        self._helpers_due = contract.helpers
        self._helper_commands = [_TRACKER, _FORK_SERVER, *map(re.compile, contract.helper_commands)]
        self._owners_children: list[Node] = []
        self._copies: set[Node] = set()
        """The owner's children that run its own program."""
        self._strangers: set[Node] = set()
        """Its live children that run another."""
        self._strangers_overlap = False

    @classmethod
    def of(cls, history: History) -> Self:
        tree = cls(history)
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
                self._strangers.discard(self.nodes[event.process])
            case Exited():
                node = self.nodes[event.process]
                node.status = event.status
                if event.status and not node.command and event.at - node.born < _EXEC_NS:
                    self._copies.discard(node)
            case Executed():
                self._add_command(self.nodes[event.process], event.command)
            case Named() if event.process in self.nodes:
                node = self.nodes[event.process]
                node.declared_worker = event.role in ("worker", "consumer")
                node.declared_helper = not node.declared_worker
            case Called(step=0):
                self._helpers_due = self._contract.helpers
            case Fired() if self._plan.faults[event.fault].lethal:
                # The owner's next child takes the place of a helper that a fault struck.
                self._helpers_due += sum(self.nodes[victim].declared_helper for victim in event.victims)

    def _add_birth(self, birth: Born) -> None:
        parent = self.nodes.get(birth.parent)
        role_of = self._role_in_program if self._plan.program else self._role_in_pool
        node = self.nodes[birth.process] = Node(birth.process, birth.pid, parent, birth.at, role_of)
        if parent:
            parent.children.append(node)
            node.inherited_command = parent.command or parent.inherited_command
        if _is_owners_child(node):
            self._owners_children.append(node)
            node.declared_helper = self._helpers_due > 0
            self._helpers_due -= node.declared_helper
            if not node.declared_helper:
                self._copies.add(node)

    def _add_command(self, node: Node, command: str) -> None:
        node.command = command
        node.declared_helper |= any(pattern.search(command) for pattern in self._helper_commands)
        if node in self._copies and (node.declared_helper or not self._is_owners_program(node)):
            self._copies.remove(node)
            if not node.declared_helper:
                self._strangers.add(node)
                self._strangers_overlap |= len(self._strangers) > 1

    def _is_owners_program(self, node: Node) -> bool:
        owner = self.nodes[OWNER]
        names = {each.command.partition(" ")[0].rpartition("/")[2] for each in (owner, node)}
        return len(names) == 1 or (owner.runs_python and node.runs_python)

    def _role_in_pool(self, node: Node) -> Role:
        ancestor = node.parent
        while ancestor and ancestor.number != OWNER:
            if ancestor.ran_task:
                return "subprocess"
            ancestor = ancestor.parent
        # What forks and runs no task is a keeper or a fork server.
        if node.declared_helper or any(child.runs_python for child in node.children):
            return "helper"
        # A sample may first see a task's child when the pool has already adopted it.
        return "subprocess" if self._history.sampled or not node.runs_python else "worker"

    def _role_in_program(self, node: Node) -> Role:
        """Workers are the owner's children, or those of its helpers if it has nothing but helpers."""
        if node.declared_helper:
            return "helper"
        parent = node.parent
        kept = parent and parent.declared_helper and all(child.declared_helper for child in self._owners_children)
        if not parent or not (kept or _is_owners_child(node)):
            return "subprocess"
        in_shell = _SHELL.match(parent.command)
        if len(self._history.started):
            # Where workers report their tasks, a silent utility or subshell is none of them.
            return "subprocess" if node.command or in_shell else "worker"
        # Nor is a command that a program runs, one at a time, beside its copies of itself.
        is_errand = node.command and self._copies and node not in self._copies and not self._strangers_overlap
        return "subprocess" if is_errand and not in_shell else "worker"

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
