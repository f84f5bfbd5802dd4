"""pebble.ProcessPool. A busy worker's death fails its task, and an idle one's can break the pool."""

from __future__ import annotations

import multiprocessing
import multiprocessing.popen_fork
import multiprocessing.synchronize
from collections.abc import Iterable
from typing import Any, ClassVar

import pebble

from forkcheck.driver.adapter import EXECUTOR_USES, FORKS_BESIDE_THREADS, Done, ExecutorAdapter, Function

_TIMERS = {"sleep_unit": 0.01, "term_timeout": 0.2}
"""Keys of `pebble.CONSTS`, in seconds. With its own 0.1 and 3, and 60 for the lock, a search would mostly sleep."""


class Pebble(ExecutorAdapter):
    version = pebble.__version__
    contract: ClassVar = {"worker_death": "either"}
    options: ClassVar = {"start_method": ["fork", "spawn", "forkserver"], "max_tasks": [1, 2]}
    conflicts: ClassVar = FORKS_BESIDE_THREADS
    broken_errors = (RuntimeError,)
    # Its cancel() also ends a running task, which is what "stop" means here. So does the timeout of its map.
    offers = (ExecutorAdapter.offers | EXECUTOR_USES) - {"cancel", "callback-cancels", "shutdown-cancel", "map-timeout"}
    offers |= {"stop", "task-timeout", "initializer", "shutdown-kill", "kill-stubborn", "in-handler", "busy-thread"}

    def open(self, workers: int, start_method: str = "fork", **options: Any) -> None:
        """A plan means the same on each version of Python, and a fork costs a fraction of the other methods."""
        # Workers queue for one lock, so on a busy machine many of them would run out a short timeout.
        for name, seconds in (_TIMERS | {"channel_lock_timeout": max(1, workers // 2)}).items():
            setattr(pebble.CONSTS, name, float(options.pop(name, seconds)))
        context: Any = multiprocessing.get_context(start_method)
        self.pool = pebble.ProcessPool(workers, context=context, **options)

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        return self.watched(self.pool.schedule(function, (argument,), timeout=timeout), done)

    def stop(self, handle: Any) -> None:
        handle.cancel()

    def map(self, via: str, function: Function, items: list[Any], chunk: int | None) -> Iterable[object]:
        results: Iterable[object] = self.pool.map(function, items, chunksize=chunk or 1).result()
        return results

    def shutdown(self, mode: str) -> None:
        if mode == "kill":
            self.pool.stop()
        else:
            self.pool.close()
        if mode != "nowait":
            self.pool.join()


ADAPTER = Pebble
