"""Dramatiq, on Redis."""

from __future__ import annotations

from typing import Any

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from forkcheck.driver.service.clients import QUEUE, QueueClient

_ALWAYS = 1_000_000
_SILENT_MS = 2500
"""An idle worker asks for messages at least once a second."""


class DramatiqClient(QueueClient):
    wait = "redelivered after the heartbeat timeout, 60 s by default, by a maintenance that 1 command in 1,000 starts"

    def __init__(self, broker: str, options: dict[str, Any]) -> None:
        make: Any = RedisBroker
        self._broker = make(url=f"unix://{broker}", middleware=[], maintenance_chance=0)
        self._janitor = make(
            client=self._broker.client, middleware=[], maintenance_chance=_ALWAYS, heartbeat_timeout=_SILENT_MS
        )

    def send(self, name: str, call: str, timeout: float | None) -> None:
        self._broker.enqueue(dramatiq.Message(QUEUE, "run_task", (name, call), {}, {}))

    def holdings(self) -> tuple[set[str], set[str]]:
        key = f"{self._broker.namespace}:{QUEUE}"
        ids, messages = self._broker.client.pipeline().lrange(key, 0, -1).hgetall(f"{key}.msgs").execute()
        names = {each: dramatiq.Message.decode(message).args[0] for each, message in messages.items()}
        queued = {names[each] for each in ids if each in names}
        return queued, set(names.values()) - queued

    def redeliver(self, names: set[str]) -> None:
        self._janitor.do_qsize(QUEUE)

    def close(self) -> None:
        self._broker.client.connection_pool.disconnect()


CLIENT = DramatiqClient
