"""In Jupyter, a forked worker would print into the cell that started it. So each task says which cell it is from."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any, Callable


def is_running() -> bool:
    return hasattr(sys.stdout, "set_parent") and isinstance(getattr(sys.stdout, "parent_header", None), dict)


def in_this_cell(function: Callable[..., Any]) -> Callable[..., Any]:
    header = getattr(sys.stdout, "parent_header", None)
    if not header:
        return function
    # Only its strings, so that the wrapper has no state.
    return partial(_call, tuple(entry for entry in header.items() if isinstance(entry[1], str)), function)


def _call(header: tuple[tuple[str, str], ...], function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "set_parent"):
            stream.set_parent(dict(header))
    return function(*args, **kwargs)
