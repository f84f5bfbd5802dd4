"""Errors that reach the user as one message, with no traceback."""

import os
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(Exception):
    """The input is wrong: a scenario, a pool, an option or a file."""


class HarnessError(Exception):
    """forkcheck itself could not go on, so nothing is known about the pool."""


def require_linux() -> None:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        raise UsageError("it runs only on Linux, on x86-64 or aarch64")


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest right one, or else all of them."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
