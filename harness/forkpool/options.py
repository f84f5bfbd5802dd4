"""A pool's settings, and the checks that every public entry point makes of its arguments."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Sequence
from typing import Any, Callable, NamedTuple


class Options(NamedTuple):
    retries: int
    task_allowance: int  # of one worker, before it is replaced
    task_timeout: float | None
    initializer: Callable[..., object] | None
    initargs: Sequence[Any]
    standard: bool  # whether to do as the standard executor does, where `Pool` has a way of its own


UNLIMITED = sys.maxsize


def usable_processors() -> int:
    return len(os.sched_getaffinity(0))


def check_count(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def check_seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        raise TypeError(f"{name} must be a number of seconds, not {value!r}")
    if not value > 0:
        raise ValueError(f"{name} must be more than 0 seconds, not {value}")
    return float(value)


def check_callable(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {value!r}")


def either(name: str, value: Any, alias: str, alias_value: Any) -> Any:
    """The value of an option that also goes by the name that `ProcessPoolExecutor` uses."""
    if value is not None and alias_value is not None:
        raise TypeError(f"{name} and {alias} are the same option: give only one")
    return alias_value if value is None else value
