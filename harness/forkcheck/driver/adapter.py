"""How the driver talks to a pool. docs/pools.md shows how to write an adapter."""

from __future__ import annotations

import concurrent.futures
import inspect
import threading
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

Function = Callable[[Any], Any]
Done = Callable[[Callable[[], object]], None]
"""Called when a task is over, with a function that returns its value or raises its exception."""

INPUTS = frozenset({"lazy-input", "blocking-input", "raising-input"})
"""For a `map` that takes any iterable."""
EXECUTOR_USES = INPUTS | {
    *("half-read-map", "unread-map", "map-timeout", "uncollected", "with-block", "other-thread", "late-submit"),
    *(
        "callback-submits",
        "callback-cancels",
        "callback-shuts-down",
        "stalling-callback",
        "two-pools",
        "nested",
        "fork",
    ),
}
"""What the documentation of `concurrent.futures.Executor` allows, beyond the offers of an `ExecutorAdapter`."""
POOL_USES = INPUTS | {
    *("half-read-map", "unread-map", "uncollected", "with-kill", "other-thread"),
    *("callback-submits", "callback-shuts-down", "two-pools", "fork"),
}
"""The same for `multiprocessing.Pool` and an `ApplyAdapter`."""
FORKS_BESIDE_THREADS = [[f"start_method={method}", "busy-thread"] for method in (None, "fork")]
"""The conflicts of a pool that forks unless told otherwise: `multiprocessing` warns against that beside threads."""


class Adapter:
    """One instance for each life of a pool.

    `open`, `submit`, `result` and a waiting `shutdown` are required. The rest is called only as `offers` allows.
    """

    version: ClassVar[str] = ""
    contract: ClassVar[dict[str, Any]] = {}
    options: ClassVar[dict[str, list[Any]]] = {}
    """Keywords of `open`, each with the values to draw."""
    quick_options: ClassVar[dict[str, Any]] = {}
    """Values of those under which the pool starts much faster than by default. A search mostly uses them."""
    conflicts: ClassVar[list[list[str]]] = []
    """What cannot go together: options, each written as `name=value`, and uses. An unset option has the value None."""
    fewest_workers: ClassVar[int] = 1
    is_reentrant: ClassVar[bool] = False
    """Whether a signal handler may call the pool even if it has interrupted `result` anywhere."""
    broken_errors: ClassVar[tuple[type[BaseException], ...]] = ()
    """Exceptions, beside `BrokenExecutor`, by which the pool declares itself broken."""
    offers: frozenset[str] = frozenset()
    pool: Any

    def open(self, workers: int, **options: Any) -> None:
        raise NotImplementedError

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        """Returns a handle, which by default is taken to be a `Future`."""
        raise NotImplementedError

    def shutdown(self, mode: str) -> None:
        """`mode` is "wait", or as offered "nowait", "cancel" (queued tasks, then wait) or "kill"."""
        raise NotImplementedError

    def result(self, handle: Any, timeout: float | None = None) -> object:
        return handle.result(timeout)

    def cancel(self, handle: Any) -> bool:
        return bool(handle.cancel())

    def stop(self, handle: Any) -> None:
        """End the task, whether it is queued or running."""
        raise NotImplementedError

    def resize(self, workers: int) -> None:
        self.pool.resize(workers)

    def reload(self) -> None:
        """Ask for a new set of workers."""
        raise NotImplementedError

    def operate(self, operation: str) -> None:
        """Only for a service."""
        raise NotImplementedError

    def wait(self, handles: list[Any]) -> None:
        concurrent.futures.wait(handles)

    def as_completed(self, handles: list[Any]) -> Iterable[Any]:
        return concurrent.futures.as_completed(handles)

    def map(self, via: str, function: Function, items: list[Any], chunk: int | None) -> Iterable[object]:
        """`via` is "map", "imap" or "imap-unordered"."""
        sizing = {} if chunk is None else {"chunksize": chunk}
        return getattr(self.pool, via.replace("-", "_"))(function, items, **sizing)  # type: ignore[no-any-return]

    def map_with(
        self, function: Function, items: Iterable[Any], chunk: int | None, **keywords: Any
    ) -> Iterable[object]:
        """A map with `timeout` or `buffersize`."""
        return self.pool.map(function, items, chunksize=chunk or 1, **keywords)  # type: ignore[no-any-return]

    def timed_map(self, via: str, function: Function, items: Iterable[Any], timeout: float) -> Iterable[object]:
        """A map that ends its tasks, and raises, if one of them takes longer than `timeout` seconds."""
        raise NotImplementedError


class ExecutorAdapter(Adapter):
    """For a `concurrent.futures.Executor` in `self.pool`."""

    offers = frozenset(
        {"map", "chunks", "cancel", "result-timeout", "wait", "as-completed", "callback", "raising-callback", "threads"}
        | {"shutdown-nowait", "shutdown-cancel", "shutdown-twice"}
    )

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        return self.watched(self.pool.submit(function, argument), done)

    @staticmethod
    def watched(future: Any, done: Done | None) -> Any:
        if done:
            future.add_done_callback(lambda finished: done(finished.result))
        return future

    def shutdown(self, mode: str) -> None:
        if mode == "cancel":
            self.pool.shutdown(wait=True, cancel_futures=True)
        else:
            self.pool.shutdown(wait=mode == "wait")


class ApplyAdapter(Adapter):
    """For a `multiprocessing.Pool` look-alike in `self.pool`."""

    offers = frozenset(
        {"map", "imap", "imap-unordered", "chunks", "result-timeout", "callback", "threads"}
        | {"shutdown-nowait", "shutdown-kill", "shutdown-twice"}
    )
    _joiner: threading.Thread | None = None

    def submit(
        self, function: Function, argument: object, done: Done | None = None, timeout: float | None = None
    ) -> Any:
        keywords = self.keywords(timeout)
        if done:
            keywords["callback"] = lambda value: done(lambda: value)
            keywords["error_callback"] = lambda failure: done(lambda: _raise(failure))
        return self.pool.apply_async(function, (argument,), **keywords)

    def keywords(self, timeout: float | None) -> dict[str, Any]:
        """What else to pass to `apply_async`, for a task with this time limit."""
        return {}

    def result(self, handle: Any, timeout: float | None = None) -> object:
        return handle.get() if timeout is None else handle.get(timeout)

    def shutdown(self, mode: str) -> None:
        """Such a pool reaps its workers only in `join`, so a shutdown that does not wait leaves that to a thread."""
        if self._joiner:
            self._joiner.join()
        if mode == "kill":
            self.pool.terminate()
        else:
            self.pool.close()
        if mode == "nowait":
            (joiner := threading.Thread(target=self.pool.join, daemon=True)).start()
            self._joiner = joiner
        else:
            self.pool.join()


def _raise(failure: Any) -> None:
    """An error callback gets an exception or, as from billiard, a record that holds one."""
    raise failure if isinstance(failure, BaseException) else failure.exception


def takes(function: Any, parameter: str) -> bool:
    """Whether `function` exists and names this parameter."""
    try:
        return parameter in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False
