"""An adapter for any callable that returns an `Executor` or a `multiprocessing.Pool` look-alike."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, ClassVar

from forkcheck.driver.adapter import EXECUTOR_USES, INPUTS, POOL_USES, Adapter, ApplyAdapter, ExecutorAdapter, takes


def adapter_for(factory: Callable[..., Any]) -> type[Adapter]:
    class Undecided(Adapter):
        """Which kind of adapter it is shows only when the pool exists."""

        contract: ClassVar = {"retries": "retries"}

        def open(self, workers: int, **options: Any) -> None:
            pool = self.pool = factory(workers, **options)
            kind: type[Adapter]
            if hasattr(pool, "submit") and hasattr(pool, "shutdown"):
                kind, present = ExecutorAdapter, _of_executor(pool)
            elif all(hasattr(pool, name) for name in ("apply_async", "close", "join")):
                kind, present = ApplyAdapter, _of_look_alike(pool)
            else:
                raise TypeError(
                    f"it returned a {type(pool).__name__}, which has neither submit and shutdown, "
                    "nor apply_async, close and join"
                )
            self.__class__ = kind  # type: ignore[assignment]
            self.offers = frozenset(use for use in kind.offers if present.get(use, True))
            self.offers |= _inherited(pool, self.offers)
            if takes(factory, "initializer"):
                self.offers |= {"initializer"}

    return Undecided


def _inherited(pool: Any, offers: frozenset[str]) -> frozenset[str]:
    """A subclass of a standard pool has promised all that the standard one documents, as far as it has the calls."""
    needs = {
        "map": {*INPUTS, "half-read-map", "unread-map"},
        "callback": {"stalling-callback", "callback-submits", "callback-shuts-down"},
    }
    lacking = set().union(*(uses for need, uses in needs.items() if need not in offers))
    if isinstance(pool, Executor):
        keywords = {"map-timeout": "timeout", "buffered-map": "buffersize"}
        taken = {use for use, keyword in keywords.items() if "chunks" in offers and takes(pool.map, keyword)}
        return EXECUTOR_USES - lacking - keywords.keys() | taken
    standard = getattr(sys.modules.get("multiprocessing.pool"), "Pool", ())
    return POOL_USES - lacking if isinstance(pool, standard) else frozenset()


def _of_executor(pool: Any) -> dict[str, bool]:
    return {
        "map": hasattr(pool, "map"),
        "chunks": takes(getattr(pool, "map", None), "chunksize"),
        "shutdown-cancel": takes(pool.shutdown, "cancel_futures"),
    }


def _of_look_alike(pool: Any) -> dict[str, bool]:
    maps = {via: getattr(pool, via.replace("-", "_"), None) for via in ("map", "imap", "imap-unordered")}
    return {
        **{via: method is not None for via, method in maps.items()},
        "chunks": all(takes(method, "chunksize") for method in maps.values() if method),
        "callback": takes(pool.apply_async, "error_callback"),
        "shutdown-kill": hasattr(pool, "terminate"),
    }
