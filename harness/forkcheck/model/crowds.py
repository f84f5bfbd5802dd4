"""How many of some processes were alive at once."""

from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import NamedTuple

from forkcheck.model.node import Node


class Change(NamedTuple):
    at: int
    node: Node
    is_birth: bool


class Width(NamedTuple):
    side_by_side: int
    """The most at once, where a process and its descendants count as one until it has two."""
    under_one: int
    """The most at once that one process had beneath it, not counting what those had beneath them."""


def changes(nodes: Collection[Node]) -> Iterator[Change]:
    """A death goes before a birth of the same instant, except the process's own."""
    order = [(node.born, 1, node.number, node) for node in nodes]
    order += [
        (node.died, 0 if node.died > node.born else 2, node.number, node) for node in nodes if node.died is not None
    ]
    return (Change(at, node, rank == 1) for at, rank, _, node in sorted(order))


def peak(nodes: Collection[Node]) -> int:
    return max(accumulate(1 if change.is_birth else -1 for change in changes(nodes)), default=0)


def width(nodes: Collection[Node]) -> Width:
    beneath: dict[Node | None, int] = {None: 0}
    """For each live one, and for the root above them all."""
    shortcuts: dict[Node, Node | None] = {}

    def live_ancestor(node: Node) -> Node | None:
        passed, above = [node], shortcuts.get(node, node.parent)
        while above and above not in beneath:
            passed.append(above)
            above = shortcuts.get(above, above.parent)
        shortcuts.update(dict.fromkeys(passed, above))
        return above

    leaves = most_leaves = most_beneath = 0
    for _, node, is_birth in changes(nodes):
        above = live_ancestor(node)
        leaves -= bool(above) and not beneath[above]
        if is_birth:
            beneath[node] = 0
            beneath[above] += 1
            leaves += 1
        else:
            orphans = beneath.pop(node)
            beneath[above] += orphans - 1
            leaves -= not orphans
        leaves += bool(above) and not beneath[above]
        most_leaves, most_beneath = max(most_leaves, leaves), max(most_beneath, beneath[above])
    return Width(most_leaves, most_beneath)
