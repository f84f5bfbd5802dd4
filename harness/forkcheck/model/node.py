"""One process of a run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from forkcheck.model.faults import Role
from forkcheck.model.history import OWNER
from forkcheck.model.operations import MASTER
from forkcheck.model.units import signal_name

_PYTHON = re.compile(r"(^|/)(python|pypy)[^/ ]*( |$)")
_FORK_SERVER = re.compile(r"from multiprocessing\.forkserver import main")
_TRACKER = re.compile(r"from \S*(resource|semaphore)_tracker import main")


@dataclass(eq=False)
class Node:
    number: int
    pid: int
    parent: Node | None
    born: int
    _role_of: Callable[[Node], Role]
    inherited_command: str = ""
    commands: list[str] = field(default_factory=list)
    """Each command line that it has executed."""
    titles: list[str] = field(default_factory=list)
    """Each one that it has shown since in place of that."""
    died: int | None = None
    status: int | None = None
    children: list[Node] = field(default_factory=list)
    ran_task: bool = False
    declared_helper: bool = False
    """By the contract, or by its own word."""
    named_role: str = ""
    in_background: bool = False

    @property
    def role(self) -> Role:
        return "owner" if self.number == OWNER else self._role_of(self)

    @property
    def command(self) -> str:
        """Empty for a plain fork of its parent."""
        return self.commands[-1] if self.commands else ""

    @property
    def command_line(self) -> str:
        return self.command or self.inherited_command

    @property
    def title(self) -> str:
        """A server renames its workers at their start. Later titles only tell their state."""
        return self.titles[0] if self.titles else self.command_line

    @property
    def calls_itself_worker(self) -> bool:
        return self.named_role in ("worker", "consumer")

    @property
    def runs_python(self) -> bool:
        """As every worker of a pool does. An owner that executes nothing is the driver."""
        return not self.command_line or bool(_PYTHON.search(self.command_line))

    @property
    def is_fork_server(self) -> bool:
        """It forks on its parent's behalf."""
        return bool(_FORK_SERVER.search(self.command))

    @property
    def is_pythons_helper(self) -> bool:
        return self.is_fork_server or bool(_TRACKER.search(self.command))

    @property
    def starts_afresh(self) -> bool:
        """Whether multiprocessing has started it by spawn or by its fork server."""
        return "from multiprocessing.spawn import" in self.command or bool(self.parent and self.parent.is_fork_server)

    @property
    def is_owners_child(self) -> bool:
        """Or the child of a fork server, which forks for the owner."""
        return self.parent is not None and (self.parent.number == OWNER or self.parent.is_fork_server)

    @property
    def ancestors(self) -> Iterator[Node]:
        node = self
        while node.parent:
            yield (node := node.parent)

    @property
    def name(self) -> str:
        return "the owner" if self.number == OWNER else f"{self.noun} {self.number} (pid {self.pid})"

    @property
    def noun(self) -> str:
        return MASTER if self.named_role == MASTER else self.role

    @property
    def fate(self) -> str:
        if self.status is None:
            return "is alive"
        return f"exited with {self.status}" if self.status >= 0 else f"died of {signal_name(-self.status)}"
