"""One process of a run."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from forkcheck.model.faults import Role
from forkcheck.model.history import OWNER
from forkcheck.model.units import signal_name

_PYTHON = re.compile(r"(^|/)(python|pypy)[^/ ]*( |$)")


@dataclass(eq=False)
class Node:
    number: int
    pid: int
    parent: "Node | None"
    born: int
    _role_of: "Callable[[Node], Role]"
    died: int | None = None
    status: int | None = None
    command: str = ""
    ran_task: bool = False
    inherited_command: str = ""
    children: "list[Node]" = field(default_factory=list)
    declared_helper: bool = False
    declared_worker: bool = False

    @property
    def role(self) -> Role:
        if self.number == OWNER:
            return "owner"
        return "worker" if self.ran_task or self.declared_worker else self._role_of(self)

    @property
    def program(self) -> str:
        return (self.command or self.inherited_command).partition(" ")[0].rpartition("/")[2]

    @property
    def runs_python(self) -> bool:
        """As every worker of a pool does. An owner that executes nothing is the driver."""
        command = self.command or self.inherited_command
        return not command or bool(_PYTHON.search(command))

    @property
    def name(self) -> str:
        return "the owner" if self.number == OWNER else f"{self.role} {self.number} (pid {self.pid})"

    @property
    def fate(self) -> str:
        if self.status is None:
            return "is alive"
        return f"exited with {self.status}" if self.status >= 0 else f"died of {signal_name(-self.status)}"
