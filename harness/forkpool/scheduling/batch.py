"""A batch is the run of tasks that one worker holds, oldest first."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from forkpool.transport.channel import MOST_TASKS, Channel

_TARGET_MICROSECONDS = 1000  # long enough to hide the cost of a wake-up, and short enough not to be felt
_GROWTH = 8


class Pace:
    """How many tasks of one source make a batch, learnt from the last one."""

    def __init__(self) -> None:
        self.size = 1

    def observe(self, tasks: int, microseconds: int) -> None:
        fitting = tasks * _TARGET_MICROSECONDS // (microseconds + 1)
        if microseconds < _TARGET_MICROSECONDS // 4:  # a short batch is mostly overhead: no reason to shrink
            fitting = max(fitting, self.size)
        self.size = max(1, min(fitting, self.size * _GROWTH, MOST_TASKS))


class Batch(ABC):
    pace: Pace
    style: int
    function: Any

    @abstractmethod
    def __len__(self) -> int:
        """The tasks that have neither been delivered nor given back."""

    @abstractmethod
    def items(self) -> list[Any]:
        """What to send for each task."""

    @abstractmethod
    def deliver(self, values: list[Any]) -> None:
        """Give the first tasks their outcomes, each a result or a `Failure`."""

    @abstractmethod
    def give_back(self, keep: int) -> None:
        """Return all but the first `keep` tasks to the front of the backlog."""

    @abstractmethod
    def count_death(self) -> int:
        """The first task lost its worker. Returns how often that has happened to it."""

    def time_limit(self) -> float | None:
        """The first task's own limit, if it has one."""
        return None

    def holds(self, task: object) -> bool:
        return False

    def weigh(self, channel: Channel) -> None:  # noqa: B027
        """Learn how large the arguments and results are."""
