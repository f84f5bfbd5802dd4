"""concurrent.futures.ProcessPoolExecutor. Its docs say that a worker's abrupt end breaks it."""

from __future__ import annotations

import multiprocessing
import multiprocessing.popen_fork
import multiprocessing.synchronize
from concurrent.futures import ProcessPoolExecutor
from typing import Any, ClassVar

from forkcheck.driver.adapter import ExecutorAdapter, takes

_RECYCLING = [1, 2] if takes(ProcessPoolExecutor, "max_tasks_per_child") else []
_FORCED = {"shutdown-kill", "kill-stubborn"} if hasattr(ProcessPoolExecutor, "kill_workers") else set()


class Futures(ExecutorAdapter):
    contract: ClassVar = {"worker_death": "breaks-pool"}
    options: ClassVar = {"start_method": ["fork", "spawn", "forkserver"], "max_tasks_per_child": _RECYCLING}
    conflicts: ClassVar = [["start_method=fork", f"max_tasks_per_child={count}"] for count in _RECYCLING]
    offers = ExecutorAdapter.offers | {"initializer", "nested"} | _FORCED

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
