"""What a worker does for a task of a load experiment."""

from __future__ import annotations

import time
from typing import Any

from forkcheck.driver.journal import Journal, describe
from forkcheck.driver.loader import find
from forkcheck.driver.tasks import Order, TaskError, right_value


def work(fields: tuple[Any, ...]) -> tuple[object, ...]:
    """The order comes as a plain tuple, which is several times cheaper to pickle."""
    order = Order._make(fields)
    journal = Journal.at(order.events)
    journal.task("started", order.number, mark=order.mark_start)
    try:
        if order.extra:
            return (*right_value(order), _run_job(order, journal, *order.extra))
        if order.seconds:
            (burn if order.kind == "burn" else time.sleep)(order.seconds)
        return right_value(order)
    finally:
        journal.task("done", order.number, mark=order.mark_end)


def burn(seconds: float) -> None:
    """It counts CPU time. By the clock, workers beyond the cores would seem to add throughput."""
    end = time.thread_time() + seconds
    while (left := end - time.thread_time()) > 0:
        until = time.monotonic() + left
        while time.monotonic() < until:
            pass


def _run_job(order: Order, journal: Journal, name: str, items: list[Any]) -> list[object]:
    """The job's own exception stays here, since a pool is not to blame for one that cannot be pickled."""
    function, results = find(name), []
    for item in items:
        try:
            results.append(function(item))
        except (Exception, SystemExit) as error:
            journal.event("remark", task=order.number, text=f"{describe(error)}, for the input {item!a:.100}")
            raise TaskError(f"task {order.number} fails on purpose") from None
    return results
