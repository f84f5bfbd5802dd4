"""`ProcessPoolExecutor`: a `Pool` that does as the standard executor does wherever a program could tell."""

from __future__ import annotations

import concurrent.futures
import multiprocessing
import os
from collections.abc import Iterable
from typing import Any, Callable

from forkpool.executor.pool import Pool


class ProcessPoolExecutor(Pool, concurrent.futures.ProcessPoolExecutor):
    """Takes the standard executor's arguments, and `Pool`'s further options as keywords.

    Unlike a `Pool`, it starts at its first task, by this Python's default method. Its workers are in the program's
    process group and among `active_children()`. A task that is lost raises a `BrokenProcessPool`, though it goes on.
    The standard class is a base only for the sake of `isinstance`: none of its code runs.
    """

    _standard = True

    def __init__(
        self,
        max_workers: int | None = None,
        mp_context: Any = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        *,
        max_tasks_per_child: int | None = None,
        **options: Any,
    ) -> None:
        if max_workers is None and options.get("workers") is None:
            max_workers = getattr(os, "process_cpu_count", os.cpu_count)() or 1
        if isinstance(max_workers, bool):
            max_workers = int(max_workers)
        if isinstance(max_workers, (int, float)) and max_workers <= 0:
            raise ValueError(f"max_workers must be greater than 0, not {max_workers}")
        if mp_context is None:
            mp_context = multiprocessing.get_context(None if max_tasks_per_child is None else "spawn")
        elif max_tasks_per_child is not None and mp_context is multiprocessing.get_context("fork"):
            raise ValueError("max_tasks_per_child is incompatible with the 'fork' start method: use max_tasks")
        super().__init__(
            mp_context=mp_context,
            initializer=initializer,
            initargs=() if initializer is None else initargs,
            max_workers=max_workers,
            max_tasks_per_child=max_tasks_per_child,
            **options,
        )

    @property
    def workers(self) -> Any:
        return vars(self).get("workers", self._max_workers)

    @workers.setter
    def workers(self, value: Any) -> None:
        """The standard executor has no such attribute, so a program may use the name for one of its own."""
        vars(self)["workers"] = value

    # Private in the standard executor, but the usual way for a program to end its workers, or to see if it is broken.

    @property
    def _processes(self) -> dict[int, Any]:  # type: ignore[override]
        return self._dispatcher.workers.processes()

    @property
    def _broken(self) -> str | bool:  # type: ignore[override]
        return str(self._dispatcher.broken or "") or False
