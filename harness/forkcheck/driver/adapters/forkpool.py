"""forkpool.Pool. Its one helper is the keeper, whose children are the workers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import forkpool
from forkcheck.driver.adapter import EXECUTOR_USES, Done, ExecutorAdapter, Function


class Forkpool(ExecutorAdapter):
    contract: ClassVar = {
        "helpers": 1,
        "worker_death": "fails-task",
        "retries": "retries",
        "survives_helper_death": True,
        "ends_task_children": True,
    }
    options: ClassVar = {"retries": [1, 100], "max_tasks": [1, 2]}
    # Its docs say to start a pool before any thread that takes locks.
    conflicts: ClassVar = [["busy-thread", "two-pools"]]
    is_reentrant = True
    offers = ExecutorAdapter.offers | EXECUTOR_USES | {
        *("imap", "imap-unordered", "feedback-input", "buffered-map", "stop", "task-timeout", "initializer", "resize"),
        *("in-handler", "at-exit", "busy-thread", "nested-kept", "shutdown-kill", "kill-stubborn", "drop"),
    }  # fmt: skip

    def open(self, workers: int, **options: Any) -> None:
        self.pool = forkpool.Pool(workers, **options)

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        if timeout is None:
            return super().submit(function, argument, done)
        return self.watched(self.pool.schedule(function, (argument,), timeout=timeout), done)

    def stop(self, handle: Any) -> None:
        self.pool.stop(handle)

    def map(self, via: str, function: Function, items: list[Any], chunk: int | None) -> Iterable[object]:
        if via != "imap-unordered":
            return super().map(via, function, items, chunk)
        results: Iterable[object] = self.pool.imap(function, items, ordered=False, chunksize=chunk or 1)
        return results

    def shutdown(self, mode: str) -> None:
        if mode == "kill":
            self.pool.terminate()
        else:
            super().shutdown(mode)


ADAPTER = Forkpool
