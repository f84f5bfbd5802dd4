"""What the supervisor asks of the thing under test. `forkcheck.targets` has the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Literal, Protocol

from forkcheck.model.contract import Subject
from forkcheck.model.history import Event, History, Stall
from forkcheck.model.node import Node
from forkcheck.model.tree import RoleRule
from forkcheck.supervisor.coverage import Coverage
from forkcheck.supervisor.deadlock import Rest
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process, Thread

Marks = list[tuple[str, int]] | None
"""The events at which a thread waits for the supervisor. None is all of them."""


class Listener(Protocol):
    def admit(self, process: Process) -> None:
        """Make the process part of the run. The first is the owner."""

    def on_event(self, event: Event, thread: Thread | None) -> None: ...
    def on_task(self, event: Literal["task-start", "task-end"], task: int, thread: Thread | None) -> None: ...


class Patience(Protocol):
    """How long a run may stand still."""

    @property
    def suspicious(self) -> bool:
        """Whether the run may be on its way to a failure by waiting."""

    def tick(self, elapsed_ns: int, *, fault_pending: bool) -> bool:
        """Returns whether the run has just moved on, so that there is no need to look at its threads."""

    def stall(self, rest: Rest | None) -> Stall | None:
        """`rest` is given if every thread sleeps with no timeout."""


class Target(ABC):
    subject: Subject
    patience: Patience
    """That of the run which has been started."""
    coverage: Coverage | None = None
    spare_processes: ClassVar[int]
    """How many live processes a run may have, beyond four for each worker."""

    def __init__(self, scratch: str, still_wanted: Callable[[], None]) -> None:
        self.scratch = scratch
        self.still_wanted = still_wanted
        """Raises when nobody waits for the supervisor any more."""

    @abstractmethod
    def role_rule(self) -> RoleRule:
        """Tells the workers from the other processes, for the length of one run."""

    @abstractmethod
    def start(self, state: RunState, listener: Listener, marks: Marks) -> None: ...

    @abstractmethod
    def born(self, process: Process) -> None:
        """Have the listener admit the process, if it belongs to the run."""

    @abstractmethod
    def drain(self) -> None:
        """Take in the lines that the run's processes have written."""

    @abstractmethod
    def advance(self) -> None: ...

    @abstractmethod
    def exited(self, node: Node) -> None:
        """Cut the run short if, with this one, more workers have died at their start than the contract allows."""

    @abstractmethod
    def finish(self) -> None:
        """Called when the run's processes are gone."""

    @staticmethod
    @abstractmethod
    def complete(history: History) -> None:
        """Add what shows only at the end, such as the roles, so that no invariant needs to know the kind of target."""

    def look_at(self, process: Process) -> None:
        """Called when it has executed a program, and when it dies."""
        return

    def steps(self, thread: Thread) -> bool:
        """Whether the thread is to stop at each system call."""
        return False

    def at_syscall(self, thread: Thread, *, filtered: bool) -> None:
        """Called if it `steps`, and at each call that the target's own seccomp filter stops."""
        return
