"""mpire.WorkerPool. A worker's death fails every task that is under way."""

from __future__ import annotations

import importlib.metadata
from collections.abc import Iterable
from typing import Any, ClassVar

from mpire.pool import WorkerPool

from forkcheck.driver.adapter import INPUTS, Adapter, ApplyAdapter, Function, takes
from forkcheck.driver.adapters._batching import MapAdapter

_ORDERED: dict[str, Any] = {"order_tasks": True} if takes(WorkerPool, "order_tasks") else {}
"""Each worker has a queue of its own. Only when they are filled in turn do N tasks always reach N workers."""


class _Mpire(Adapter):
    version = importlib.metadata.version("mpire")
    contract: ClassVar = {"worker_death": "breaks-pool"}
    options: ClassVar = {
        "start_method": ["spawn", "forkserver"],
        "keep_alive": [True],
        "worker_lifespan": [1, 2],
        **{name: [False] for name in _ORDERED},
    }

    def open(self, workers: int, initializer: Any = None, worker_lifespan: int | None = None, **options: Any) -> None:
        self.pool = WorkerPool(workers, **_ORDERED | options)
        self._initializer = initializer
        self._lifespan = worker_lifespan

    def _map(self, via: str, function: Function, items: list[Any], chunk: int | None) -> Iterable[Any]:
        call = getattr(self.pool, via.replace("-", "_"))
        # It spreads an item that is a tuple over the function's parameters.
        wrapped = list(zip(items)) if isinstance(items, list) else zip(items)
        results: Iterable[Any] = call(
            function, wrapped, chunk_size=chunk, worker_init=self._initializer, worker_lifespan=self._lifespan
        )
        return results

    def _close(self, mode: str) -> None:
        if mode == "kill":
            self.pool.terminate()
        else:
            self.pool.stop_and_join()


class Mpire(_Mpire, ApplyAdapter):
    # It does not say that threads may share a pool, and it has no shutdown that returns at once.
    offers = ApplyAdapter.offers - {"threads", "shutdown-nowait"} | {"task-timeout", "initializer"}
    offers |= INPUTS | {"with-kill", "two-pools", "fork"}
    map = _Mpire._map
    shutdown = _Mpire._close

    def keywords(self, timeout: float | None) -> dict[str, Any]:
        return {"task_timeout": timeout, "worker_init": self._initializer}


class MpireWithoutApply(_Mpire, MapAdapter):
    offers = MapAdapter.offers | {"imap", "imap-unordered", "chunks", "initializer"}
    run_map = _Mpire._map
    close = _Mpire._close


ADAPTER = Mpire if hasattr(WorkerPool, "apply_async") else MpireWithoutApply
