"""Pools that work for a polite caller, and fail a real program."""

from __future__ import annotations

import os
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from jobs import Job
from resident import Resident


class ForksInConstructor(Resident):
    """A worker's death signal is tied to the thread that forked it, which here is whichever made the pool."""

    def prepare(self) -> None:
        for _ in range(self.size):
            with suppress(OSError, EOFError):
                channel = self.spawn().channel
                channel.send(pickle.dumps(int))
                channel.receive()


class CallsBackUnderLock(Resident):
    """A callback that submits waits for the lock that its own thread holds."""

    def prepare(self) -> None:
        self.lock = threading.Lock()

    def deliver(self, job: Job, reply: bytes) -> None:
        with self.lock:
            super().deliver(job, reply)


class SwallowsInputError(Resident):
    """Takes any exception from a map's input for its end."""

    def map(self, function: Callable[..., Any], items: Iterable[Any], **_: Any) -> Iterator[Any]:
        futures = []
        with suppress(Exception):
            for item in items:
                futures.append(self.submit(function, item))
        return (future.result() for future in futures)


class WaitsForAllChildren(Resident):
    """Its shutdown also waits for the workers of another pool."""

    def release(self) -> None:
        with suppress(ChildProcessError):
            while True:
                os.wait()
        super().release()
