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
    try:  # noqa: SIM105 - this runs for every worker, and `suppress` is slow just after a fork
        os.killpg(leader, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        pass


def any_left() -> bool:
    return _has_child(os.P_ALL)


def end_all(known: Iterable[int]) -> None:
    """Kill and reap every descendant, the `known` children first. Only one that may not be signalled is left."""
    _end(known)
    fruitless = 0
    while any_left() and fruitless < _FRUITLESS_SCANS:
        if not _end(_children()):
            time.sleep(0.001 * 2**fruitless)
            fruitless += 1


def below(ancestor: int) -> set[int]:
    """The descendants that /proc shows now."""
    children: dict[int, list[int]] = {}
    for name in _process_names():
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            children.setdefault(int(stat.read().rpartition(b")")[2].split()[1]), []).append(int(name))
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return set(found)


def end_adopted(doomed: set[int]) -> None:
    """Kill and reap each of these as it becomes our child."""
    while adopted := {pid for pid in doomed if _has_child(os.P_PID, pid)}:
        doomed -= adopted
        _end(adopted)


def close_descriptors(spared: Iterable[int]) -> None:
    low = 0
    for descriptor in sorted(spared):
        if low < descriptor:  # for an empty range at 0, some Pythons close everything
            os.closerange(low, descriptor)
        low = descriptor + 1
    os.closerange(low, os.sysconf("SC_OPEN_MAX"))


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
    return [int(name) for name in _process_names() if _has_child(os.P_PID, int(name))]  # a kernel without that file


def _process_names() -> list[str]:
    with suppress(OSError):
        return [name for name in os.listdir("/proc") if name.isdigit()]
    return []
