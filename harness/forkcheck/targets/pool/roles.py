"""Whatever runs a task is a worker. The role of any other process of a pool is judged from its place in the tree."""

from forkcheck.model.faults import Role
from forkcheck.model.node import Node
from forkcheck.model.tree import Tree


def role_in_pool(tree: Tree, node: Node) -> Role:
    if node.ran_task or node.calls_itself_worker:
        return "worker"
    if any(ancestor.ran_task and ancestor.parent for ancestor in node.ancestors):
        return "subprocess"
    # What forks and runs no task is a keeper or a fork server.
    if node.declared_helper or any(child.runs_python for child in node.children):
        return "helper"
    # A sample may first see a task's child when the pool has already adopted it.
    return "subprocess" if tree.history.sampled or not node.runs_python else "worker"
