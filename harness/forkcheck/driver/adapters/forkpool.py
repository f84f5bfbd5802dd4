"""forkpool.Pool. Its one helper is the keeper, whose children are the workers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import forkpool
from forkcheck.driver.adapter import Done, ExecutorAdapter, Function


class Forkpool(ExecutorAdapter):
    contract: ClassVar = {
        "helpers": 1,
        "worker_death": "fails-task",
        "retries": "retries",
        "survives_helper_death": True,
        "ends_task_children": True,
    }
    options: ClassVar = {"retries": [1, 100], "max_tasks": [1, 2]}
    offers = ExecutorAdapter.offers | {
        *(
            "imap",
            "imap-unordered",
            "stop",
            "task-timeout",
            "initializer",
            "nested",
            "resize",
            "shutdown-kill",
            "kill-stubborn",
        )
    }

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
