"""loky's reusable executor. Like the standard library's, it fails every task once a worker has died."""

from __future__ import annotations

from typing import Any, ClassVar

import loky
from loky.backend import get_context

from forkcheck.driver.adapter import EXECUTOR_USES, ExecutorAdapter


class Loky(ExecutorAdapter):
    version = loky.__version__
    contract: ClassVar = {
        "worker_death": "breaks-pool",
        # A worker that leaves for idleness is struck off first and joined afterwards, one at a time.
        "overlap": 1,
        # Without psutil, this is how it finds what a worker has started.
        "helper_commands": [r"^(\S*/)?pgrep "],
    }
    options: ClassVar = {"start_method": ["fork", "spawn", "forkserver"], "timeout": [0.01]}
    quick_options: ClassVar = {"start_method": "fork"}
    conflicts: ClassVar = [["start_method=fork", "resize"], ["start_method=fork", "busy-thread"]]
    # A program has only one reusable executor.
    offers = (ExecutorAdapter.offers | EXECUTOR_USES) - {"shutdown-cancel", "two-pools"}
    offers |= {"initializer", "resize", "shutdown-kill", "kill-stubborn"}
    offers |= {"nested-kept", "in-handler", "at-exit", "busy-thread", "drop"}

    def open(self, workers: int, start_method: str | None = None, timeout: float | None = None, **options: Any) -> None:
        self._keywords = {"context": get_context(start_method), "timeout": timeout, **options}
        if start_method == "fork":
            # The reusable executor refuses to fork.
            self.pool = loky.ProcessPoolExecutor(workers, **self._keywords)
        else:
            self.resize(workers)

    def resize(self, workers: int) -> None:
        self.pool = loky.get_reusable_executor(workers, **self._keywords)

    def shutdown(self, mode: str) -> None:
        self.pool.shutdown(wait=mode != "nowait", kill_workers=mode == "kill")


ADAPTER = Loky
