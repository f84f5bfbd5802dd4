"""billiard.Pool, under Celery. A worker's death fails its task with `WorkerLostError`."""

from __future__ import annotations

import time
from typing import Any, ClassVar

import billiard
import billiard.pool
import billiard.popen_fork
import billiard.queues
import billiard.sharedctypes
import billiard.synchronize

from forkcheck.driver.adapter import POOL_USES, ApplyAdapter

_LOST_WORKER_SECONDS = 0.5
"""How long it waits for a dead worker's result. Its own 10 s would leave a search few runs."""


class Billiard(ApplyAdapter):
    version = billiard.__version__
    contract: ClassVar = {
        "worker_death": "fails-task",
        "helper_commands": [r"from billiard\.forkserver import main"],
        # A map waits 10 s for a lost worker whatever the option says, and terminate() 5 s for lost results.
        "patience": "12s",
    }
    options: ClassVar = {"start_method": ["spawn"], "maxtasksperchild": [1, 2], "putlocks": [True]}
    conflicts: ClassVar = [["enable_timeouts=False", "task-timeout"], ["putlocks=True", "callback-submits"]]
    offers = ApplyAdapter.offers | POOL_USES | {"raising-callback", "initializer", "resize"}

    def open(self, workers: int, start_method: str | None = None, **options: Any) -> None:
        options.setdefault("lost_worker_timeout", _LOST_WORKER_SECONDS)
        self.pool = billiard.pool.Pool(workers, context=billiard.get_context(start_method), **options)
        self._workers = workers
        if self.pool.enable_timeouts:
            self.offers |= {"task-timeout"}

    def keywords(self, timeout: float | None) -> dict[str, Any]:
        return {"timeout": timeout}

    def resize(self, workers: int) -> None:
        if workers > self._workers:
            self.pool.grow(workers - self._workers)
        while self._workers > workers:
            try:
                self.pool.shrink()
                self._workers -= 1
            except ValueError:
                # It takes away only a worker that is idle.
                time.sleep(0.001)
        self._workers = workers


ADAPTER = Billiard
