"""The processes of a watched program that may be workers: all but the helpers, and what a helper or a task started."""

import re
from collections.abc import Collection

from forkcheck.model.history import OWNER, Fired, History, Returned
from forkcheck.model.node import Node
from forkcheck.model.tree import Tree
from forkcheck.targets.command.kinship import reports, shells_with_jobs, survives


def candidates_among(tree: Tree, nodes: Collection[Node], pattern: str | None) -> list[Node]:
    """`nodes` are in the order of their birth."""
    victims, shells = tree.history.victims, shells_with_jobs(nodes)
    helpers = _undeclared_helpers(tree.history, nodes)
    helpers_hold_the_pool = pattern or all(child.declared_helper for child in tree.nodes[OWNER].children)
    found: dict[Node, None] = {}
    closed: set[Node | None] = set()
    for node in (node for node in nodes if node.number != OWNER):
        parent = node.parent
        if parent and parent in found and parent.number in victims and survives(node, parent):
            # A killed worker's child may finish its task beside the next worker.
            closed.add(node)
            continue
        is_excluded = parent in closed or node.declared_helper or node.number in helpers
        if (not pattern or _matches(node, pattern, shells)) and (reports(node) or not is_excluded):
            found[node] = None
        keeps_to_itself = node.declared_helper and not (node.is_fork_server or helpers_hold_the_pool)
        if parent in closed or keeps_to_itself or (node in found and reports(node)):
            closed.add(node)
    return list(found)


def _undeclared_helpers(history: History, nodes: Collection[Node]) -> set[int]:
    """Producers, and whatever a fault ended before it could say its role."""
    reporters = [node for node in nodes if reports(node) and node.number != OWNER]
    at_work = {each.number for node in reporters for each in (node, *node.ancestors)}
    helpers = set(history.produced.value.items) - at_work if at_work else set()
    if victims := history.victims:
        ready, first = history.first(Returned), history.first(Fired)
        if not (ready and first and ready.at <= first.at) or any(node.named_role for node in nodes):
            helpers |= {node.number for node in nodes} if OWNER in victims else victims
    return helpers


def _matches(node: Node, pattern: str, shells: set[Node | None]) -> bool:
    if not node.commands and node.parent in shells and not node.in_background:
        # A subshell, such as that of `$(jobs)`, has the command line of the jobs.
        return False
    return any(re.search(pattern, line) for line in (*(node.commands or [node.inherited_command]), *node.titles))
