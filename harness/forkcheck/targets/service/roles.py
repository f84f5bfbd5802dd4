"""A service's workers are the children of its masters, and whatever else is the first to run a task."""

import os

from forkcheck.model.faults import Role
from forkcheck.model.node import Node
from forkcheck.model.operations import MASTER
from forkcheck.model.tree import Tree


def role_in_service(tree: Tree, node: Node) -> Role:
    """No fault is aimed at a subprocess, so the broker is one."""
    if node.named_role == MASTER:
        return "helper"
    if node.ran_task:
        return "worker"
    if not node.parent or not (node.parent.named_role == MASTER or node.parent.is_fork_server):
        return "subprocess"
    if node.declared_helper or any(child.ran_task for child in node.children):
        return "helper"
    # A master may also run another program, such as `uname`.
    return "worker" if node.starts_afresh or _program(node) == _program(node.parent) else "subprocess"


def _program(node: Node) -> str:
    return os.path.basename(node.command_line.partition(" ")[0])
