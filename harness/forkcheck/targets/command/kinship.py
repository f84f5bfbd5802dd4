"""What the processes of a watched program are to each other."""

import re
from collections.abc import Iterable

from forkcheck.model.node import Node

_SHELLS = re.compile(r"(ba|da|a|k|mk|z)?sh")
_VERSION = re.compile(r"[\d.]+t?$")


def program_of(node: Node) -> str:
    return _VERSION.sub("", node.command_line.partition(" ")[0].rpartition("/")[2])


def is_from_shell(node: Node) -> bool:
    """A shell forks for every command, and not only for the jobs that it runs side by side."""
    return node.parent is not None and bool(_SHELLS.fullmatch(program_of(node.parent)))


def reports(node: Node) -> bool:
    return node.calls_itself_worker or (node.ran_task and not node.named_role)


def survives(child: Node, parent: Node) -> bool:
    return parent.died is not None and (child.died is None or child.died > parent.died)


def outlives(child: Node, parent: Node | None) -> bool:
    """Whether a parent that was not killed left the child behind."""
    return parent is not None and parent.status == 0 and survives(child, parent)


def is_copy(node: Node) -> bool:
    """Of a parent that is no shell."""
    return node.parent is not None and program_of(node) == program_of(node.parent) and not is_from_shell(node)


def shells_with_jobs(nodes: Iterable[Node]) -> set[Node | None]:
    return {node.parent for node in nodes if node.in_background}
