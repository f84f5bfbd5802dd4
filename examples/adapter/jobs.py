"""A small pool with calls of its own: it forks once for each job, and runs at most `limit` jobs at a time."""

from __future__ import annotations

import multiprocessing
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any


class JobRunner:
    def __init__(self, limit: int, start_method: str = "fork") -> None:
        self._limit = limit
        self._context: Any = multiprocessing.get_context(start_method)
        self._queued: deque[tuple[int, Callable[[Any], Any], Any]] = deque()
        self._running: dict[Any, tuple[int, multiprocessing.Process]] = {}
        self._finished: dict[int, tuple[bool, Any]] = {}
        self._count = 0

    def enqueue(self, function: Callable[[Any], Any], argument: Any) -> int:
        """Returns the job's number."""
        self._count += 1
        self._queued.append((self._count, function, argument))
        return self._count

    def fetch(self, job: int) -> tuple[bool, Any]:
        """Whether the job succeeded, and its value or exception."""
        while job not in self._finished:
            self._advance()
        return self._finished.pop(job)

    def drain(self) -> None:
        while self._queued or self._running:
            self._advance()

    def _advance(self) -> None:
        while self._queued and len(self._running) < self._limit:
            job, function, argument = self._queued.popleft()
            reader, writer = self._context.Pipe(duplex=False)
            with writer:
                process = self._context.Process(target=_work, args=(function, argument, writer))
                process.start()
            self._running[reader] = job, process
        reader = wait(list(self._running))[0]
        job, process = self._running.pop(reader)
        with reader:
            try:
                self._finished[job] = reader.recv()
            except Exception as error:
                self._finished[job] = False, ChildProcessError(f"job {job} gave no answer: {error!r}")
        process.join()


def _work(function: Callable[[Any], Any], argument: Any, writer: Connection) -> None:
    try:
        writer.send((True, function(argument)))
    except Exception as error:
        writer.send((False, error))
