"""concurrent.futures.ProcessPoolExecutor. Its docs say that a worker's abrupt end breaks it."""

from __future__ import annotations

import multiprocessing
import multiprocessing.popen_fork
import multiprocessing.synchronize
from concurrent.futures import ProcessPoolExecutor
from typing import Any, ClassVar

from forkcheck.driver.adapter import EXECUTOR_USES, FORKS_BESIDE_THREADS, ExecutorAdapter, takes

_RECYCLING = [1, 2] if takes(ProcessPoolExecutor, "max_tasks_per_child") else []
_FORCED = {"shutdown-kill", "kill-stubborn"} if hasattr(ProcessPoolExecutor, "kill_workers") else set()
_BUFFERED = {"buffered-map"} if takes(ProcessPoolExecutor.map, "buffersize") else set()


class Futures(ExecutorAdapter):
    contract: ClassVar = {"worker_death": "breaks-pool"}
    options: ClassVar = {"start_method": ["fork", "spawn", "forkserver"], "max_tasks_per_child": _RECYCLING}
    conflicts: ClassVar = [["start_method=fork", f"max_tasks_per_child={count}"] for count in _RECYCLING]
    conflicts += FORKS_BESIDE_THREADS
    offers = ExecutorAdapter.offers | EXECUTOR_USES | _FORCED | _BUFFERED
    offers |= {"initializer", "nested-kept", "in-handler", "at-exit", "busy-thread", "drop"}

    def open(self, workers: int, start_method: str | None = None, **options: Any) -> None:
        """A plan means the same on each version of Python, and a fork costs a fraction of the other methods."""
        usual = "spawn" if options.get("max_tasks_per_child") else "fork"
        context = multiprocessing.get_context(start_method or usual)
        self.pool = ProcessPoolExecutor(workers, mp_context=context, **options)

    def shutdown(self, mode: str) -> None:
        if mode == "kill":
            self.pool.kill_workers()
        else:
            super().shutdown(mode)


ADAPTER = Futures
