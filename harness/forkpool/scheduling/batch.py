"""A batch is the run of tasks that one worker holds, oldest first."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from forkpool.transport.channel import BATCH_BYTES, MOST_TASKS
from forkpool.transport.pickling import Captured, Codec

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


def are_small_scalars(values: list[Any]) -> bool:
    """Such values cannot fail to unpickle or affect each other, so the tasks that they are for can share one pickle."""
    kinds = set(map(type, values))
    if kinds == {str} or kinds == {bytes}:
        return sum(map(len, values)) < BATCH_BYTES
    return kinds <= {float} or (kinds == {int} and max(max(values), -min(values)) < 1 << 64)


class Batch(ABC):
    pace: Pace
    codec: Codec
    head: bytes
    with_function: bool  # whether each record has the function in it, because the head cannot

    @abstractmethod
    def __len__(self) -> int:
        """The tasks that have neither been delivered nor given back."""

    @abstractmethod
    def records(self) -> list[Any]:
        """What to send for each task."""

    def can_pack(self, records: list[Any]) -> bool:
        """Whether records without the function can share one pickle."""
        return are_small_scalars(records)

    @abstractmethod
    def hold(self, index: int, captured: Captured) -> None:
        """From now on, send this in place of the task's record."""

    def capture(self, records: list[Any], index: int) -> Captured:
        captured = records[index]
        if type(captured) is not Captured:
            captured = records[index] = self.codec.capture(captured, self.with_function)
            self.hold(index, captured)
        return captured

    def renew_first(self) -> None:
        """Before a retry: the descriptors in its pickle went with the worker."""
        first = self.records()[0]
        if type(first) is Captured and first.duplicates:
            self.hold(0, self.codec.capture(first.original, first.with_function))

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

    def weigh(self, result_bytes: int, bytes_per_task: int) -> None:  # noqa: B027
        """Learn how large the results are that are about to be delivered, and a task's arguments and result."""
