"""joblib.Parallel. It takes work only as a whole map, and keeps its workers until the program exits."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import joblib

from forkcheck.driver.adapter import INPUTS, Done, Function, takes
from forkcheck.driver.adapters._batching import MapAdapter

_RETURN_AS = {"imap": "generator"} if takes(joblib.Parallel, "return_as") else {}
if tuple(map(int, joblib.__version__.split(".")[:2])) >= (1, 4):
    _RETURN_AS["imap-unordered"] = "generator_unordered"


class Joblib(MapAdapter):
    version = joblib.__version__
    contract: ClassVar = {"worker_death": "breaks-pool", "helper_commands": [r"^(\S*/)?pgrep "]}
    options: ClassVar = {"backend": ["multiprocessing"], "pre_dispatch": ["all", "n_jobs"]}
    conflicts: ClassVar = [["backend=multiprocessing", use] for use in (*_RETURN_AS, "busy-thread")]
    # With one, it runs the tasks in the calling process.
    fewest_workers = 2
    offers = (
        MapAdapter.offers | INPUTS | {*_RETURN_AS, "chunks", "half-read-map", "other-thread", "busy-thread", "fork"}
    ) | {"task-timeout", "timed-map"}

    def open(self, workers: int, **options: Any) -> None:
        if workers < self.fewest_workers:
            raise ValueError(f"joblib needs {self.fewest_workers} workers to start any")
        self.pool = {}
        self._keywords = {"n_jobs": workers, **options}
        self._held_timeout: float | None = None

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        """A time limit is for a whole map, so only tasks with the same one are held together."""
        if timeout != self._held_timeout:
            self._release()
            self._held_timeout = timeout
        return super().submit(function, argument)

    def run_map(self, via: str, function: Function, items: Iterable[Any], chunk: int | None) -> Iterable[Any]:
        return self._call(via, function, items, chunk, self._held_timeout)

    def map(self, via: str, function: Function, items: Iterable[Any], chunk: int | None) -> Iterable[object]:
        return self._call(via, function, items, chunk, None)

    def timed_map(self, via: str, function: Function, items: Iterable[Any], timeout: float) -> Iterable[object]:
        return self._call(via, function, items, None, timeout)

    def _call(
        self, via: str, function: Function, items: Iterable[Any], chunk: int | None, timeout: float | None
    ) -> Iterable[Any]:
        """A `Parallel` is used again for each call of its kind."""
        if (kind := (via, chunk, timeout)) not in self.pool:
            keywords = self._keywords | ({"return_as": _RETURN_AS[via]} if via in _RETURN_AS else {})
            keywords |= {} if timeout is None else {"timeout": timeout}
            self.pool[kind] = joblib.Parallel(batch_size=chunk or "auto", **keywords)
        results: Iterable[Any] = self.pool[kind](map(joblib.delayed(function), items))
        return results

    def close(self, mode: str) -> None:
        self.pool.clear()


ADAPTER = Joblib
