"""Feeds a pool the tasks of a load experiment."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from forkcheck.driver.adapter import Adapter
from forkcheck.driver.journal import Journal
from forkcheck.driver.outcomes import Clerk
from forkcheck.driver.tasks import Order


def perform_flow(
    step: dict[str, Any], orders: Iterator[Order], adapter: Adapter, clerk: Clerk, journal: Journal
) -> None:
    began = time.monotonic()
    for position, order in enumerate(orders):
        if step["rate"]:
            time.sleep(max(began + position / step["rate"] - time.monotonic(), 0))
        if not clerk.submit(order, step["callback"]):
            return
