"""Celery, on Redis."""

from __future__ import annotations

import json
from typing import Any

import redis

from forkcheck.driver.service.apps.celery_settings import TASK, app_for
from forkcheck.driver.service.clients import QUEUE, QueueClient

_UNACKED = "unacked"


class CeleryClient(QueueClient):
    wait = "redelivered after the visibility timeout, 1 h by default"

    def __init__(self, broker: str, options: dict[str, Any]) -> None:
        self._app = app_for(broker, options)
        self._redis: Any = redis.Redis(unix_socket_path=broker)
        self._connection = self._app.connection_for_write()
        self._tags: dict[str, str] = {}
        if seconds := options.get("visibility_timeout"):
            self.wait = f"redelivered after the visibility timeout of {seconds} s"

    def send(self, name: str, call: str, timeout: float | None) -> None:
        self._app.send_task(TASK, (name, call), task_id=name, time_limit=timeout, connection=self._connection)

    def holdings(self) -> tuple[set[str], set[str]]:
        queued, unacked = self._redis.pipeline().lrange(QUEUE, 0, -1).hgetall(_UNACKED).execute()
        self._tags = {json.loads(entry)[0]["headers"].get("id"): tag.decode() for tag, entry in unacked.items()}
        return {json.loads(message)["headers"]["id"] for message in queued}, set(self._tags)

    def redeliver(self, names: set[str]) -> None:
        for name in names:
            self._connection.default_channel.qos.restore_by_tag(self._tags[name])

    def close(self) -> None:
        self._connection.release()
        self._app.close()
        self._redis.close()


CLIENT = CeleryClient
