"""The work that no worker holds yet: submitted calls and the streams of `map` and `imap`, in order of arrival.

Any thread appends to `entries`. Only the dispatcher takes from it.
"""

from __future__ import annotations

from collections import deque
from concurrent.futures import CancelledError
from itertools import chain
from operator import itemgetter
from typing import Any

from forkpool.scheduling.batch import Batch, Pace, are_small_scalars
from forkpool.scheduling.callbacks import Callbacks
from forkpool.scheduling.future import Task
from forkpool.scheduling.stream import Stream
from forkpool.transport import styles
from forkpool.transport.failures import Failure
from forkpool.transport.pickling import SCALARS, Captured, Codec
from forkpool.transport.stateless import is_stateless

_PIPE_BYTES = 1 << 16
_INSIDE = object()  # a task's function, once that is in the same pickle as its arguments


class Backlog:
    def __init__(self, codec: Codec, standard: bool) -> None:
        self.codec = codec
        self.entries: deque[Task[Any] | Stream] = deque()
        self.pace = Pace()
        self.callbacks = Callbacks(standard)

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

    def capture_ahead(self, most: int) -> None:
        """Pickle the tasks that are next, so that later changes to their arguments do not reach them.

        The standard executor does so for a few more tasks than it has workers, until they fill a pipe. Pickling all
        would cost a copy of the arguments for each.
        """
        entries, passed = self.entries, []
        waiting = size = 0
        while entries and waiting < most and size <= _PIPE_BYTES:
            entry = entries.popleft()
            if isinstance(entry, Stream):
                sizes = entry.capture_ahead()
            elif (captured_bytes := self._capture(entry)) is not None:
                sizes = iter((captured_bytes,))
            else:
                continue
            passed.append(entry)
            for captured_bytes in sizes:
                waiting += 1
                size += captured_bytes
                if waiting == most or size > _PIPE_BYTES:
                    break
        entries.extendleft(reversed(passed))

    def commit_ahead(self, most: int) -> None:
        """Let the next tasks count as running, so that they cannot be cancelled, as the standard executor does."""
        for entry in self._first(most):
            if most <= 0:
                break
            if isinstance(entry, Stream):
                most -= entry.commit(most)
            else:
                entry._committed = entry._committed or entry.claim()
                most -= 1

    def _first(self, most: int) -> list[Task[Any] | Stream]:
        """By index, because an iterator fails if another thread appends."""
        return [self.entries[index] for index in range(min(most, len(self.entries)))]

    def waiting(self, most: int) -> int:
        """How many tasks there are, if that is under `most`."""
        return sum(entry.waiting() if isinstance(entry, Stream) else 1 for entry in self._first(most))

    def _capture(self, task: Task[Any]) -> int | None:
        """The size of its pickle, or None if it is out of the queue: cancelled, or not to be pickled."""
        function, arguments = task._function, task._arguments
        if task.done():
            return None
        if type(arguments) is Captured:
            return arguments.size()
        alone = self.codec.name(function) or is_stateless(function, self.codec.by_name)
        if alone and not arguments[1] and SCALARS.issuperset(map(type, arguments[0])):
            return 0
        captured = self.codec.capture(arguments if alone else (function, arguments), not alone)
        if captured.failure is not None:
            self.fail(task, captured.failure.error)
            return None
        _hold(task, captured)
        return captured.size()

    def fail(self, task: Task[Any], error: BaseException) -> None:
        if task.claim():
            self.callbacks.settle(task, None, error)

    def cancel_all(self) -> None:
        """Cancel what has never started. A task that is committed stays."""
        staying: list[Task[Any] | Stream] = []
        for _ in range(len(self.entries)):
            entry = self.entries.popleft()
            if isinstance(entry, Stream):
                if entry.reject(CancelledError(), spare_committed=True):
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
                entry.reject(error, spare_committed=False)
            else:
                self.fail(entry, error)


def _hold(task: Task[Any], captured: Captured) -> None:
    task._arguments = captured
    if captured.with_function:
        task._function = _INSIDE
    if captured.duplicates:
        task._committed = task.claim()


class Calls(Batch):
    """A batch of submitted calls, each with its future."""

    def __init__(self, backlog: Backlog, tasks: list[Task[Any]]) -> None:
        self._backlog = backlog
        self._tasks = tasks
        self.pace, self.codec = backlog.pace, backlog.codec
        function, head = tasks[0]._function, None
        if function is not _INSIDE and all(task._function is function for task in tasks):
            head = styles.shared_head(self.codec, styles.CALL, function)
        self.with_function = head is None
        self.head = head or styles.plain_head(styles.CALL)

    def __len__(self) -> int:
        return len(self._tasks)

    def records(self) -> list[Any]:
        if not self.with_function:
            return [task._arguments for task in self._tasks]
        return [
            task._arguments if task._function is _INSIDE else (task._function, task._arguments) for task in self._tasks
        ]

    def can_pack(self, records: list[Any]) -> bool:
        if set(map(type, records)) != {tuple} or any(map(itemgetter(1), records)):
            return False
        return are_small_scalars(list(chain.from_iterable(map(itemgetter(0), records))))

    def hold(self, index: int, captured: Captured) -> None:
        _hold(self._tasks[index], captured)

    def deliver(self, values: list[Any]) -> None:
        callbacks = self._backlog.callbacks
        for task, value in zip(self._tasks, values):
            if type(value) is Failure:
                callbacks.settle(task, None, value.error)
            elif task._done_callbacks:
                callbacks.settle(task, value, None)
            elif task.settle(value, None):  # the usual case, spared a call
                callbacks.run(task)
        del self._tasks[: len(values)]

    def give_back(self, keep: int) -> None:
        while len(self._tasks) > keep:
            task = self._tasks.pop()
            task.unclaim()
            self._backlog.entries.appendleft(task)

    def count_death(self) -> int:
        self._tasks[0]._deaths += 1
        self._tasks[0]._committed = True
        return self._tasks[0]._deaths

    def time_limit(self) -> float | None:
        return self._tasks[0]._time_limit

    def holds(self, task: object) -> bool:
        return task in self._tasks
