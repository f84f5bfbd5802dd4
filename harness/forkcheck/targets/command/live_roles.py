"""The roles of a watched program's processes while it runs, by which faults choose their victims."""

from forkcheck.model.faults import Role
from forkcheck.model.node import Node
from forkcheck.model.tree import Tree
from forkcheck.targets.command.kinship import is_from_shell
from forkcheck.targets.command.roles import Reading

_RECENT_PROCESSES = 100
"""How many of the dead are looked at while the run goes on."""


class LiveRoles:
    """Reads the tree again when a role is asked for and something has changed."""

    def __init__(self) -> None:
        self._changes = -1
        self._alive: list[Node] = []
        self._known = 0

    def reading(self, tree: Tree) -> Reading:
        if self._changes != tree.changes:
            total = len(tree.nodes)
            newborn = map(tree.nodes.__getitem__, range(self._known, total))
            self._alive, self._known = [node for node in (*self._alive, *newborn) if node.status is None], total
            recent = map(tree.nodes.__getitem__, range(max(total - _RECENT_PROCESSES, 0), total))
            nodes = {each for node in (*self._alive, *recent) for each in (node, *node.ancestors)}
            self._changes, self._reading = tree.changes, Reading(tree, sorted(nodes, key=lambda node: node.number))
            self._roles = self._reading.roles()
        return self._reading

    def __call__(self, tree: Tree, node: Node) -> Role:
        workers = self.reading(tree).workers
        is_newborn = node.number == len(tree.nodes) - 1 and not node.commands and not node.declared_helper
        # It has yet to execute the workers' program.
        if is_newborn and not is_from_shell(node) and any(worker.parent is node.parent for worker in workers):
            return "worker"
        return self._roles.get(node, "subprocess")
