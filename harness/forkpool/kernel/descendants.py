"""Ending everything below the keeper.

The keeper is a subreaper, so killing its children hands it their children, until none is left. It signals only its
own unreaped children and the groups that they lead: such a pid cannot have been given to another process.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

_FRUITLESS_SCANS = 10


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def end_all(known: Iterable[int]) -> None:
    """Kill and reap every descendant, the `known` children first. Only one that may not be signalled is left."""
    _end(known)
    fruitless = 0
    while _has_child(os.P_ALL) and fruitless < _FRUITLESS_SCANS:
        if not _end(_children()):
            time.sleep(0.001 * 2**fruitless)
            fruitless += 1


def _end(children: Iterable[int]) -> int:
    killed = []
    for pid in children:
        kill_group(pid)
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            killed.append(pid)
    for pid in killed:
        os.waitpid(pid, 0)
    return len(killed)


def _has_child(selector: int, pid: int = 0) -> bool:
    try:
        os.waitid(selector, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _children() -> list[int]:
    """The children that /proc shows now. It may miss some, so the caller asks again while any is left."""
    keeper = os.getpid()
    with suppress(OSError), open(f"/proc/{keeper}/task/{keeper}/children", "rb") as listing:
        return [int(pid) for pid in listing.read().split()]
    with suppress(OSError):  # not every kernel is built with that file
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and _has_child(os.P_PID, int(name))]
    return []
