"""Bounded retries of what the kernel may refuse for a moment: a process, a thread, a descriptor."""

from __future__ import annotations

import threading
import time
from typing import Callable, TypeVar

_T = TypeVar("_T")
_PAUSES_SECONDS = (0.001, 0.004, 0.016, 0.064, 0.256)


def with_retries(action: Callable[[], _T], refusal: type[Exception] = OSError) -> _T:
    for pause in _PAUSES_SECONDS:
        try:
            return action()
        except refusal:
            time.sleep(pause)
    return action()


def start_thread(name: str, target: Callable[[], None]) -> threading.Thread:
    def start() -> threading.Thread:
        thread = threading.Thread(name=name, target=target, daemon=True)
        thread.start()
        return thread

    return with_retries(start, RuntimeError)
