"""How tasks reach a queue, one to a module, each under the name `CLIENT`."""

from __future__ import annotations

from typing import Any

QUEUE = "forkcheck"


class QueueClient:
    """Each task has a name, and is a call of `forkcheck.driver.service.work.run_task` with that name and a text."""

    wait: str
    """When the service itself would redeliver a task that nobody has acknowledged."""

    def __init__(self, broker: str, options: dict[str, Any]) -> None:
        raise NotImplementedError

    def send(self, name: str, call: str, timeout: float | None) -> None:
        raise NotImplementedError

    def holdings(self) -> tuple[set[str], set[str]]:
        """The tasks that the broker has queued, and those that it has handed out and still keeps."""
        raise NotImplementedError

    def redeliver(self, names: set[str]) -> None:
        """Do now what the service would do for these after its `wait`."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError
