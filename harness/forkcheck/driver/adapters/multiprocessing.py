"""multiprocessing.Pool. Its docs promise nothing about a worker's death, so any prompt answer will do."""

from __future__ import annotations

import multiprocessing
import multiprocessing.pool
import multiprocessing.popen_fork
import multiprocessing.queues
import multiprocessing.synchronize
from typing import Any, ClassVar

from forkcheck.driver.adapter import FORKS_BESIDE_THREADS, POOL_USES, ApplyAdapter


class Multiprocessing(ApplyAdapter):
    contract: ClassVar = {"worker_death": "either"}
    options: ClassVar = {"start_method": ["fork", "spawn", "forkserver"], "maxtasksperchild": [1, 2]}
    conflicts: ClassVar = FORKS_BESIDE_THREADS
    offers = ApplyAdapter.offers | POOL_USES | {"initializer", "feedback-input", "in-handler", "at-exit", "busy-thread"}
    offers |= {"raising-callback"}

    def open(self, workers: int, start_method: str = "fork", **options: Any) -> None:
        """A plan means the same on each version of Python, and a fork costs a fraction of the other methods."""
        self.pool = multiprocessing.get_context(start_method).Pool(workers, **options)


ADAPTER = Multiprocessing
