"""The processes of a run, both while it goes on and afterwards."""

import re
from collections.abc import Callable
from typing import Self

from forkcheck.model.faults import Role
from forkcheck.model.history import (
    OWNER,
    Backgrounded,
    Born,
    Called,
    Died,
    Event,
    Executed,
    Exited,
    Fired,
    History,
    Named,
)
from forkcheck.model.node import Node
from forkcheck.model.plan import SecondPool

RoleRule = Callable[["Tree", Node], Role]


class Tree:
    """While a run goes on, its target's `rule` gives the roles. At its end they go into the history."""

    def __init__(self, history: History, rule: RoleRule | None = None) -> None:
        self.history = history
        self.nodes: dict[int, Node] = {}
        self.changes = 0
        """Grows with all that could change a role."""
        self._rule = rule
        self._helpers_due = history.contract.helpers
        self._helper_commands = list(map(re.compile, history.contract.helper_commands))

    @classmethod
    def of(cls, history: History, rule: RoleRule | None = None) -> Self:
        tree = cls(history, rule)
        for event in history.events:
            tree.add(event)
        for process in tree.nodes.keys() & set(history.started.value.items):
            tree.nodes[process].ran_task = True
        return tree

    def add(self, event: Event) -> None:
        self.changes += 1
        match event:
            case Born():
                self._add_birth(event)
            case Died():
                self.nodes[event.process].died = event.at
            case Exited():
                self.nodes[event.process].status = event.status
            case Executed(is_title=True):
                self.nodes[event.process].titles.append(event.command)
            case Executed():
                node = self.nodes[event.process]
                node.commands.append(event.command)
                node.titles.clear()
                # Python's own helpers use up none of those that the contract counts.
                self._helpers_due += node.is_pythons_helper and node.declared_helper and node.is_owners_child
                node.declared_helper |= node.is_pythons_helper or any(
                    each.search(node.command) for each in self._helper_commands
                )
            case Backgrounded():
                self.nodes[event.process].in_background = True
            case Named() if event.process in self.nodes:
                node = self.nodes[event.process]
                node.named_role = event.role
                node.declared_helper = not node.calls_itself_worker
            case Called(step=0):
                self._helpers_due = self.history.contract.helpers
            case Called() if isinstance(self.history.plan.steps[event.step], SecondPool):
                self._helpers_due += self.history.contract.helpers
            case Fired() if self.history.plan.faults[event.fault].lethal:
                # The owner's next child takes the place of a helper that a fault struck.
                self._helpers_due += sum(self.nodes[victim].declared_helper for victim in event.victims)

    def _add_birth(self, birth: Born) -> None:
        parent = self.nodes.get(birth.parent)
        node = self.nodes[birth.process] = Node(birth.process, birth.pid, parent, birth.at, self._role_of)
        if parent:
            parent.children.append(node)
            node.inherited_command = parent.command_line
            if node.is_owners_child:
                node.declared_helper = self._helpers_due > 0
                self._helpers_due -= node.declared_helper

    def _role_of(self, node: Node) -> Role:
        return self._rule(self, node) if self._rule else self.history.roles.get(node.number, "worker")

    def with_role(self, role: Role) -> list[Node]:
        return [node for node in self.nodes.values() if node.role == role]

    def first_children(self) -> list[Node]:
        """Those among which the contract's `helpers` are counted."""
        return [node for node in self.nodes.values() if node.is_owners_child and not node.is_pythons_helper]

    def holder(self, process: int) -> Node | None:
        """The process in whose hands a task is, given the one that reported its start.

        A worker may have a command write its lines, and an owner that writes them only hands the tasks out.
        """
        node = self.nodes.get(process)
        if not node or node.number == OWNER:
            return None
        if node.role == "worker" or node.status != 0:
            return node
        return next((each for each in node.ancestors if each.role == "worker"), None)

    def stillborn(self) -> list[Node]:
        """The pool's processes that died without having started a task."""
        dead = (node for node in self.nodes.values() if node.died is not None and not node.ran_task)
        return [node for node in dead if node.role in ("worker", "helper")]
