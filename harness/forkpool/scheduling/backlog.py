"""The work that no worker holds yet: submitted calls and the streams of `map` and `imap`, in order of arrival.

Any thread appends to `entries`. Only the dispatcher takes from it.
"""

from __future__ import annotations

from collections import deque
from concurrent.futures import CancelledError
from types import BuiltinFunctionType, FunctionType
from typing import Any

from forkpool.scheduling.batch import Batch, Pace
from forkpool.scheduling.callbacks import Callbacks
from forkpool.scheduling.future import Task
from forkpool.scheduling.stream import Stream
from forkpool.transport import worker
from forkpool.transport.pickling import Failure


class Backlog:
    def __init__(self) -> None:
        self.entries: deque[Task[Any] | Stream] = deque()
        self.pace = Pace()
        self.callbacks = Callbacks()

    def take(self, most: int, takers: int) -> Batch | None:
        """A batch from the front, leaving a fair share for the other idle workers. None if it was all cancelled."""
        entries = self.entries
        first = entries[0]
        if isinstance(first, Stream):
            entries.popleft()
            return first.take(most, takers)
        tasks = []
        for _ in range(min(most, self.pace.size, -(-len(entries) // takers))):
            entry = entries.popleft()
            if isinstance(entry, Stream):
                entries.appendleft(entry)
                break
            if entry.claim():
                tasks.append(entry)
        return Calls(self, tasks) if tasks else None

    def cancel_all(self) -> None:
        """Cancel what has never started. A task that awaits a retry has, so it stays."""
        staying: list[Task[Any] | Stream] = []
        for _ in range(len(self.entries)):
            entry = self.entries.popleft()
            if isinstance(entry, Stream):
                if entry.reject(CancelledError(), spare_retries=True):
                    staying.append(entry)
            elif not self.cancel(entry) and not entry.done():
                staying.append(entry)
        self.entries.extendleft(reversed(staying))

    def cancel(self, task: Task[Any]) -> bool:
        cancelled = task.withdraw()
        if cancelled and task._done_callbacks:
            self.callbacks.run(task)
        return cancelled

    def fail_all(self, error: BaseException) -> None:
        while self.entries:
            entry = self.entries.popleft()
            if isinstance(entry, Stream):
                entry.reject(error, spare_retries=False)
            elif entry.claim():
                Calls(self, [entry]).deliver([Failure(error)])


class Calls(Batch):
    """A batch of submitted calls, each with its future."""

    def __init__(self, backlog: Backlog, tasks: list[Task[Any]]) -> None:
        self._backlog = backlog
        self._tasks = tasks
        self.pace = backlog.pace
        function = tasks[0].function
        # Any other callable may have state, of which each task must get its own copy.
        if len(tasks) == 1 or (
            isinstance(function, (FunctionType, BuiltinFunctionType))
            and all(task.function is function for task in tasks)
        ):
            self.style, self.function = worker.CALL, function
        else:
            self.style, self.function = worker.OWN_CALL, None

    def __len__(self) -> int:
        return len(self._tasks)

    def items(self) -> list[Any]:
        if self.style == worker.CALL:
            return [task.arguments for task in self._tasks]
        return [(task.function, *task.arguments) for task in self._tasks]

    def deliver(self, values: list[Any]) -> None:
        for task, value in zip(self._tasks, values):
            if task.settle(None, value.error) if type(value) is Failure else task.settle(value, None):
                self._backlog.callbacks.run(task)
        del self._tasks[: len(values)]

    def give_back(self, keep: int) -> None:
        while len(self._tasks) > keep:
            task = self._tasks.pop()
            task.unclaim()
            self._backlog.entries.appendleft(task)

    def count_death(self) -> int:
        self._tasks[0].deaths += 1
        return self._tasks[0].deaths

    def time_limit(self) -> float | None:
        return self._tasks[0].time_limit

    def holds(self, task: object) -> bool:
        return task in self._tasks
