"""Tells a watched program's workers from the commands that it runs, one at a time, beside its copies of itself."""

from forkcheck.model.node import Node

_EXEC_NS = 20_000_000
"""A child that is killed sooner may have been on its way to another program."""


class Errands:
    """Follows the children of one process."""

    def __init__(self, parent: Node) -> None:
        self._parent = parent
        self._copies: set[Node] = set()
        """The children that run the parent's own program."""
        self._strangers: set[Node] = set()
        """The live ones that run another."""
        self._strangers_overlap = False

    def __contains__(self, node: Node) -> bool:
        return bool(node.command and self._copies and node not in self._copies and not self._strangers_overlap)

    def born(self, node: Node) -> None:
        if not node.declared_helper:
            self._copies.add(node)

    def executed(self, node: Node) -> None:
        is_copy = node.program == self._parent.program or (self._parent.runs_python and node.runs_python)
        if node in self._copies and (node.declared_helper or not is_copy):
            self._copies.remove(node)
            if not node.declared_helper:
                self._strangers.add(node)
                self._strangers_overlap |= len(self._strangers) > 1

    def died(self, node: Node) -> None:
        self._strangers.discard(node)

    def exited(self, node: Node, at: int) -> None:
        if node.status and not node.command and at - node.born < _EXEC_NS:
            self._copies.discard(node)
