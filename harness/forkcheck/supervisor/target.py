"""What the supervisor asks of the thing under test. `forkcheck.targets` has the kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Literal, Protocol

from forkcheck.model.contract import Subject
from forkcheck.model.history import Event
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process, Thread

Marks = list[tuple[str, int]] | None
"""The events at which a thread waits for the supervisor. None is all of them."""


class Listener(Protocol):
    def admit(self, process: Process) -> None:
        """Make the process part of the run. The first is the owner."""

    def on_event(self, event: Event, thread: Thread | None) -> None: ...
    def on_task(self, event: Literal["task-start", "task-end"], task: int, thread: Thread | None) -> None: ...


class Target(ABC):
    subject: Subject

    def __init__(self, scratch: str, still_wanted: Callable[[], None]) -> None:
        self.scratch = scratch
        self.still_wanted = still_wanted
        """Raises when nobody waits for the supervisor any more."""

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
    def finish(self) -> None:
        """Called when the run's processes are gone."""

    def steps(self, thread: Thread) -> bool:
        return False

    def at_filter(self, thread: Thread) -> None:
        """Only a watched program has a filter."""
        return
