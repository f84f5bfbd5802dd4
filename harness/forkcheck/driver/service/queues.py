"""Tasks that go through a broker, and what became of those that give no answer.

No time limit makes a task lost. It is lost if it is not running and the broker does not have it, though the service is
back at full strength and has since run later tasks, the probes. If the broker still keeps it for a worker that has
let go of it, it is delayed, and its redelivery is brought forward.
"""

from __future__ import annotations

import base64
import contextlib
import itertools
import os
import pickle
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

from forkcheck.driver.journal import Journal
from forkcheck.driver.service import work
from forkcheck.driver.service.clients import QueueClient
from forkcheck.driver.service.listener import Listener
from forkcheck.driver.service.requests import settle

_LOOK_SECONDS = 0.3
_LOOKS = 3
"""For so many in a row, each after a probe, a task must be missing. In between, a worker may have it in hand."""


class TaskLost(Exception):
    pass


class Queue:
    def __init__(
        self, folder: str, connect: Callable[[], QueueClient], journal: Journal, await_service: Callable[[], None]
    ) -> None:
        self.workers = 0
        self._folder = folder
        self._connect, self._client = connect, connect()
        self._journal = journal
        self._await_service = await_service
        self._lock = threading.Lock()
        self._count = itertools.count()
        self._open: dict[str, Future[object]] = {}
        self._numbers: dict[str, int] = {}
        """Of the tasks that are no probes."""
        self._delayed: set[str] = set()
        self._running = self._changes = 0
        self._listener = Listener(os.path.join(folder, work.BACKEND), self._attend)

    def reconnect(self) -> None:
        with contextlib.suppress(Exception):
            self._client.close()
        self._client = self._connect()

    def send(self, call: tuple[Any, Any], timeout: float | None) -> Future[object]:
        future: Future[object] = Future()
        name = f"task-{next(self._count)}"
        try:
            text = base64.b64encode(pickle.dumps(call)).decode()
        except Exception as error:
            future.set_exception(error)
            return future
        self._open[name] = future
        if call[1]:
            self._numbers[name] = call[1][0]
        self._client.send(name, text, timeout)
        return future

    def _attend(self, connection: socket.socket) -> None:
        with connection.makefile("rb") as lines:
            name = lines.readline().strip().decode()
            self._note(name, 1)
            try:
                size = int(lines.readline() or 0)
                if size and len(answer := lines.read(size)) == size:
                    self._take(name, answer)
            finally:
                self._note(name, -1)

    def _note(self, name: str, step: int) -> None:
        if name in self._numbers:
            with self._lock:
                self._running += step
                self._changes += 1

    def _take(self, name: str, answer: bytes) -> None:
        try:
            value, error = pickle.loads(answer)
        except Exception as failure:
            value, error = None, failure
        self._end(name, value, error)

    def _end(self, name: str, value: object, error: Exception | None) -> None:
        """The first answer counts. The history shows any further run."""
        if future := self._open.pop(name, None):
            settle(future, value, error)

    def probe(self) -> None:
        """Returns once a task that was sent after this call has run, or the service has ended."""
        sent = [self.send((abs, 0), None)]
        while not any(future.done() for future in sent) and not self._is_gone():
            if not wait(sent[-1:], _LOOK_SECONDS).done and self._open.keys().isdisjoint(self._client.holdings()[0]):
                sent.append(self.send((abs, 0), None))

    def _is_gone(self) -> bool:
        return os.path.exists(os.path.join(self._folder, work.GONE))

    def wait_for(self, future: Future[object]) -> None:
        misses: dict[tuple[str, bool], int] = {}
        changes, has_waited = -1, False
        while not wait([future], _LOOK_SECONDS).done:
            if self._running or changes != self._changes:
                changes, misses, has_waited = self._changes, {}, False
                continue
            if not has_waited:
                self._await_service()
                has_waited = True
            if self._is_gone():
                for name in list(self._open):
                    self._end(name, None, ConnectionRefusedError("the service has ended"))
                return
            self.probe()
            queued, kept = self._client.holdings()
            missing = [(name, name in kept) for name in self._numbers.keys() & self._open.copy() if name not in queued]
            misses = {key: misses.get(key, 0) + 1 for key in missing}
            if changes == self._changes:
                self._give_up([key for key, count in misses.items() if count >= _LOOKS])

    def _give_up(self, missing: list[tuple[str, bool]]) -> None:
        for name in (name for name, is_kept in missing if not is_kept):
            self._end(name, None, TaskLost("it is not running, and the broker will not deliver it again"))
        if kept := {name for name, is_kept in missing if is_kept}:
            for name in kept - self._delayed:
                self._journal.event("delayed", task=self._numbers[name], wait=self._client.wait)
            self._delayed |= kept
            self._client.redeliver(kept)

    def drain(self) -> None:
        for name, future in self._open.copy().items():
            if name in self._numbers:
                self.wait_for(future)

    def close(self) -> None:
        self._listener.close()
        self._client.close()
