"""What the user's code expects of a forked process at its start and its end."""

from __future__ import annotations

import sys
from typing import Any

from forkpool.supervision.keeper import flush_output


class fresh_process:
    """Flushes output at the end. Keeps inherited `multiprocessing` queues, locks and managers working, as its own
    children do, if the program uses that package at all."""

    def __enter__(self) -> None:
        if utilities := _multiprocessing("util"):
            _multiprocessing("process")._children = set()
            utilities._finalizer_registry.clear()
            utilities._run_after_forkers()

    def __exit__(self, *_: object) -> None:
        if utilities := _multiprocessing("util"):
            utilities._run_finalizers()  # a queue's last items are still with its feeder thread
        flush_output()


def _multiprocessing(module: str) -> Any:
    return sys.modules.get(f"multiprocessing.{module}")
