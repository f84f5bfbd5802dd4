"""The processes of a run and their roles, both while it goes on and afterwards."""

import re
from typing import Self

from forkcheck.model.errands import Errands
from forkcheck.model.faults import Role
from forkcheck.model.history import OWNER, Born, Called, Died, Event, Executed, Exited, Fired, History, Named
from forkcheck.model.node import Node

_TRACKER = re.compile(r"from \S*(resource|semaphore)_tracker import main")
_FORK_SERVER = re.compile(r"from multiprocessing\.forkserver import main")
_SHELL = re.compile(r"(\S*/)?(ba|da|a|k|z)?sh\b")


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
        self._errands: dict[Node, Errands] = {}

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
                node = self.nodes[event.process]
                node.died = event.at
                self._errands_beside(node).died(node)
            case Exited():
                node = self.nodes[event.process]
                node.status = event.status
                self._errands_beside(node).exited(node, event.at)
            case Executed():
                node = self.nodes[event.process]
                node.command = event.command
                node.declared_helper |= any(pattern.search(node.command) for pattern in self._helper_commands)
                self._errands_beside(node).executed(node)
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
        self._errands_beside(node).born(node)

    def _errands_beside(self, node: Node) -> Errands:
        parent = self.nodes[OWNER] if _is_owners_child(node) else node.parent
        if not parent:
            return Errands(node)
        if parent not in self._errands:
            self._errands[parent] = Errands(parent)
        return self._errands[parent]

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
        return "subprocess" if node in self._errands_beside(node) and not in_shell else "worker"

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
