"""Feeds a pool the tasks of a load experiment. It keeps nothing of a finished task, so it cannot seem to leak."""

from __future__ import annotations

import functools
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from forkcheck.driver.adapter import Adapter
from forkcheck.driver.flow_job import with_items
from forkcheck.driver.flow_task import work
from forkcheck.driver.journal import Journal, describe
from forkcheck.driver.outcomes import Clerk
from forkcheck.driver.tasks import Order


def perform_flow(step: dict[str, Any], orders: Iterator[Order], adapter: Adapter, journal: Journal) -> None:
    """Returns when every accepted task has its outcome."""
    feeder = _Feeder(adapter, journal)
    rate, window = step["rate"], step["window"] or math.inf
    began = time.monotonic_ns()
    end = began + (step["duration_ms"] or math.inf) * 1e6
    for position, order in enumerate(with_items(step, orders) if step["job"] else orders):
        if rate:
            # A task arrives when it was planned to, however late the pool lets it be submitted.
            arrival = began + round(position * 1e9 / rate)
            if (early := arrival - time.monotonic_ns()) > 0:
                time.sleep(early / 1e9)
            feeder.wait_until_fewer(math.inf)
        else:
            feeder.wait_until_fewer(window)
            arrival = time.monotonic_ns()
        if arrival > end or not feeder.offer(order, arrival):
            break
    feeder.wait_until_fewer(1)


class _Feeder(Clerk):
    """Records each outcome as the pool gives it: by a callback, or else in turn, from a thread."""

    def __init__(self, adapter: Adapter, journal: Journal) -> None:
        super().__init__(adapter, journal, interruptible=False)
        self._calls_back = "callback" in adapter.offers
        self._in_flight = 0
        self._finished: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._handles: queue.SimpleQueue[tuple[Order, Any]] = queue.SimpleQueue()
        self._collector: threading.Thread | None = None

    def offer(self, order: Order, arrival: int) -> bool:
        extras: dict[str, Any] = {"done": functools.partial(self._finish, order)} if self._calls_back else {}
        try:
            handle = self._adapter.submit(work, tuple(order), **extras)
        except Exception as error:
            self._journal.event("refused", task=order.number, error=describe(error), broken=self._is_broken(error))
            return False
        self._journal.rows("produced", (order.number,), at=arrival)
        self._in_flight += 1
        if not self._calls_back:
            self._handles.put((order, handle))
            if not self._collector:
                self._collector = threading.Thread(target=self._collect_in_turn, daemon=True)
                self._collector.start()
        return True

    def wait_until_fewer(self, count: float) -> None:
        while self._in_flight >= count or not self._finished.empty():
            self._finished.get()
            self._in_flight -= 1

    def _finish(self, order: Order, take: Callable[[], object]) -> None:
        self._record(order, *self.attempt(take))
        self._finished.put(None)

    def _collect_in_turn(self) -> None:
        while True:
            order, handle = self._handles.get()
            self._finish(order, functools.partial(self._adapter.result, handle))
