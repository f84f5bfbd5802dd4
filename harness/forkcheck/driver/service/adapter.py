"""The one adapter of all services. It sends the tasks, and asks the supervisor for everything else."""

from __future__ import annotations

import atexit
import itertools
import json
import os
from collections.abc import Callable
from importlib import metadata
from typing import Any, ClassVar

from forkcheck.driver.adapter import Adapter, Done, ExecutorAdapter, Function
from forkcheck.driver.journal import Journal
from forkcheck.driver.service import work
from forkcheck.driver.service.queues import Queue
from forkcheck.driver.service.requests import Requests
from forkcheck.driver.tasks import Order

_gates = itertools.count(2**31)
"""Far from those of the owner's own."""


class ServiceAdapter(Adapter):
    broken_errors = (ConnectionRefusedError,)
    folder: ClassVar[str]
    tasks: ClassVar[str]
    client: ClassVar[Any]
    """For a queue, the class of its client."""

    def open(self, workers: int, initializer: Callable[[], None] | None = None, **options: Any) -> None:
        self._journal = Journal.at(os.environ["FORKCHECK_EVENTS"])
        self._meeting = 0
        self._is_operating = False
        self._ask("start")
        self._is_running = True
        settings = work.settings(self.folder)
        may_fail = settings["initializer"] in ("raises", "dies")
        self._check_start(may_fail=may_fail)
        self._line: Queue | Requests
        if self.client:
            broker = os.path.join(self.folder, work.BROKER)
            self._line = Queue(
                self.folder, lambda: self.client(broker, settings["options"]), self._journal, self._await
            )
            if not may_fail:
                self._line.probe()
                self._check_start(may_fail=False)
        else:
            self._line = Requests(self.folder, self.tasks, workers)
        atexit.register(self._stop, "stop")

    def _check_start(self, *, may_fail: bool) -> None:
        if not may_fail and os.path.exists(path := os.path.join(self.folder, work.GONE)):
            self._ask("stop")
            with open(path) as file:
                raise RuntimeError(file.read())

    def _ask(self, what: str, number: int = 0) -> None:
        gate = next(_gates)
        self._journal.event("asked", what=what, number=number, gate=gate, mark=True)
        self._journal.wait_at(gate)

    def _await(self) -> None:
        """Until the service is at full strength, and any operation is over."""
        self._is_operating = False
        self._ask("await")

    def operate(self, operation: str) -> None:
        """It returns once the operation has begun, so that the next tasks arrive during it."""
        if self._is_operating:
            self._await()
        self._ask(operation)
        self._is_operating = True
        if isinstance(self._line, Queue) and operation.startswith("broker"):
            self._ask("await-broker")
            self._line.reconnect()

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        if isinstance(argument, Order) and argument.gate > self._meeting:
            self._meeting = argument.gate
            self._await()
        return ExecutorAdapter.watched(self._line.send((function, argument), timeout), done)

    def result(self, handle: Any, timeout: float | None = None) -> object:
        if self._is_operating:
            self._await()
        self._line.wait_for(handle)
        return handle.result()

    def resize(self, workers: int) -> None:
        self._ask("resize", workers)
        self._line.workers = workers

    def reload(self) -> None:
        self._ask("send-reload")

    def shutdown(self, mode: str) -> None:
        """A stop promises nothing to tasks that are still waiting, so a waiting one comes after their end."""
        if self._is_operating:
            self._await()
        if mode == "wait":
            self._line.drain()
        self._stop("quick-stop" if mode == "kill" else "stop")

    def _stop(self, how: str) -> None:
        if self._is_running:
            self._is_running = False
            atexit.unregister(self._stop)
            self._ask(how)
            self._line.close()


def adapter_for_service(path: str, load: Callable[[str, str], Any]) -> type[Adapter]:
    """`path` is that of the description which the supervisor has written. `load` imports a module of a package."""
    with open(path) as file:
        described = json.load(file)
    if package := described.pop("package"):
        load(package, package)
        described["version"] = metadata.version(package)
    is_queue = described["tasks"] not in ("http", "fastcgi")
    client = load(f"{__package__}.clients.{described['tasks']}", "redis").CLIENT if is_queue else None
    return type("Service", (ServiceAdapter,), {**described, "offers": frozenset(described["offers"]), "client": client})
