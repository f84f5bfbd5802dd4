from __future__ import annotations

from typing import Any, ClassVar

from jobs import JobRunner

from forkcheck.driver.adapter import Adapter, Done, Function


class JobsAdapter(Adapter):
    contract: ClassVar = {"worker_death": "fails-task"}
    options: ClassVar = {"start_method": ["fork", "forkserver"]}

    def open(self, workers: int, **options: Any) -> None:
        self.pool = JobRunner(workers, **options)

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        return self.pool.enqueue(function, argument)

    def result(self, handle: Any, timeout: float | None = None) -> object:
        succeeded, outcome = self.pool.fetch(handle)
        if not succeeded:
            raise outcome
        return outcome

    def shutdown(self, mode: str) -> None:
        self.pool.drain()
