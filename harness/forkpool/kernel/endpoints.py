"""Pipes and sockets: the descriptors whose other end, or whose port, waits until every copy is closed."""

from __future__ import annotations

import os
from contextlib import suppress


def open_endpoints() -> set[tuple[int, str]]:
    """This process's, each as its number and the kernel's name for what it refers to."""
    found = set()
    with suppress(OSError):
        for number in os.listdir("/proc/self/fd"):
            with suppress(OSError):  # the listing's own has been closed
                name = os.readlink(f"/proc/self/fd/{number}")
                if name.startswith(("pipe:", "socket:")):
                    found.add((int(number), name))
    return found


def blank(descriptor: int) -> None:
    """Let go of an endpoint, but keep its number taken, since some object still counts it as its own."""
    if descriptor in dict(open_endpoints()):
        with suppress(OSError), open(os.devnull, "r+b", buffering=0) as nothing:
            os.dup2(nothing.fileno(), descriptor, os.get_inheritable(descriptor))
