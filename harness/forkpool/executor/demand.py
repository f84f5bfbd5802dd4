"""When the standard executor would start one more worker, under spawn and forkserver.

It does so within the `submit` that finds them all busy, so that worker sees the program as it is at that call. Ours
starts a little later, on the dispatcher's thread, and is given what the caller's thread noted.
"""

from __future__ import annotations

import weakref
from typing import Any

from forkpool.scheduling.future import Task
from forkpool.scheduling.workers import Workers


class Demand:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._expected = 1  # the first comes with the pool's start
        self._unfinished: list[weakref.ref[Task[Any]]] = []

    def add(self, task: Task[Any] | None) -> bool:
        """Count a task, or with None a `map`, which may need every worker. Returns whether more may yet be needed."""
        wanted = size = self._workers.size
        if task is not None:
            self._unfinished = [held for held in self._unfinished if (other := held()) and not other.done()]
            self._unfinished.append(weakref.ref(task))
            wanted = min(len(self._unfinished), size)
        if wanted > self._expected:
            self._workers.expect(wanted - self._expected)
            self._expected = wanted
        return self._expected < size
