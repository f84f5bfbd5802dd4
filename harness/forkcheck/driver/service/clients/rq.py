"""RQ."""

from __future__ import annotations

import math
import time
from typing import Any

import redis
import rq
from rq.registry import StartedJobRegistry

from forkcheck.driver.service.clients import QUEUE, QueueClient

_NO_TIMEOUT = -1
_YEAR_SECONDS = 365 * 86400


class RqClient(QueueClient):
    wait = "retried once its heartbeat has lapsed and a worker cleans up, within about 12 min by default"

    def __init__(self, broker: str, options: dict[str, Any]) -> None:
        self._redis = redis.Redis(unix_socket_path=broker)
        self._queue: Any = rq.Queue(QUEUE, connection=self._redis)
        self._started: Any = StartedJobRegistry(QUEUE, connection=self._redis)
        self._retry = {"retry": rq.Retry(max=options["retries"])} if options.get("retries") else {}

    def send(self, name: str, call: str, timeout: float | None) -> None:
        limit = _NO_TIMEOUT if timeout is None else math.ceil(timeout)
        task = "forkcheck.driver.service.work.run_task"
        self._queue.enqueue(task, name, call, job_id=name, job_timeout=limit, description=name, **self._retry)

    def holdings(self) -> tuple[set[str], set[str]]:
        return set(self._queue.get_job_ids()), set(self._started.get_job_ids())

    def redeliver(self, names: set[str]) -> None:
        self._started.cleanup(time.time() + _YEAR_SECONDS)

    def close(self) -> None:
        self._redis.connection_pool.disconnect()


CLIENT = RqClient
