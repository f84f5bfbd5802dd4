"""What a sleeping thread waits in, and for how long.

/proc/TID/syscall gives the call and its arguments for a thread that is off the CPU. A signal that is ignored still
interrupts a traced thread, and a poll or a relative sleep then goes on as `restart_syscall`, with its old arguments.
"""

import math
import os
import signal
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

from forkcheck.kernel import procfs, sockets, syscalls

_WITHOUT_TIMEOUT = {"wait4", "waitid", "pause", "rt_sigsuspend", "fcntl", "flock", "semop", "msgrcv", "msgsnd"} | {
    name for name, family in syscalls.FAMILIES.items() if family in ("read", "write", "accept")
}
_MILLISECONDS_AT = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
_TIMESPEC_AT = {
    "futex": 3, "ppoll": 2, "select": 4, "pselect6": 4, "epoll_pwait2": 3,
    "nanosleep": 0, "clock_nanosleep": 2, "rt_sigtimedwait": 2, "semtimedop": 3,
}  # fmt: skip
_RESTARTED = {"poll": "poll", "nanosleep": "clock_nanosleep", "futex": "futex"}
_FUTEX_COMMAND, _FUTEX_WAIT_BITSET, _FUTEX_REALTIME = 127, 9, 256


class Wait(NamedTuple):
    """`seconds` is the most that the wait may still take: infinite with no timeout, 0 if unknown or not waiting."""

    call: str
    seconds: float
    descriptor: int = -1
    """The first argument, for a call that takes a descriptor there."""


def wait_of(tid: int) -> Wait:
    fields = procfs.read(tid, "syscall").split()
    if len(fields) < 7:
        return Wait("running", 0)
    call, arguments = syscalls.name(int(fields[0])), [int(field, 16) for field in fields[1:7]]
    if call == "restart_syscall":
        inside = procfs.read(tid, "wchan").decode()
        call = next((original for word, original in _RESTARTED.items() if word in inside), call)
    return Wait(call, _seconds(tid, call, arguments), arguments[0])


def _seconds(tid: int, call: str, arguments: list[int]) -> float:
    if call in _MILLISECONDS_AT:
        milliseconds = arguments[_MILLISECONDS_AT[call]] & 0xFFFFFFFF
        return math.inf if milliseconds >> 31 else milliseconds / 1000
    if call not in _TIMESPEC_AT:
        return math.inf if call in _WITHOUT_TIMEOUT else 0
    if not (address := arguments[_TIMESPEC_AT[call]]):
        return math.inf
    whole, fraction = procfs.read_words(tid, address, 2)
    seconds = whole + fraction / (1e6 if call == "select" else 1e9)
    if call == "futex" and arguments[1] & _FUTEX_COMMAND == _FUTEX_WAIT_BITSET:
        seconds -= time.time() if arguments[1] & _FUTEX_REALTIME else time.monotonic()
    elif call == "clock_nanosleep" and arguments[1] & 1:
        seconds -= time.time() if arguments[0] == time.CLOCK_REALTIME else time.monotonic()
    return max(seconds, 0)


def sleeps_for_good(tid: int) -> bool:
    """Whether only a process that shares something with it can wake the thread, short of a timer of its own."""
    state, status = procfs.stat_of(tid), procfs.status_of(tid)
    if not state or not status or state.state != "S" or status.pending:
        return False
    wait = wait_of(tid)
    return wait.seconds == math.inf and not _is_for_named_object(tid, wait)


def _is_for_named_object(tid: int, wait: Wait) -> bool:
    """Whether any process of the machine may hold what it waits for: a lock on a named file, or a System V object."""
    if wait.call in ("fcntl", "flock"):
        file = procfs.file_behind(tid, wait.descriptor)
        return not file or file.st_nlink > 0
    return wait.call in ("semop", "semtimedop", "msgrcv", "msgsnd")


def have_outside_socket(targets: Iterable[str]) -> bool:
    """`targets`, here and below, are those of all the descriptors of a run's processes."""
    return sockets.lead_outside(
        {int(target[len("socket:[") : -1]) for target in targets if target.startswith("socket:[")}
    )


def may_have_timer(pids: Iterable[int], targets: Collection[str]) -> bool:
    """alarm() and setitimer() show nowhere, so a handler for their signal counts as a timer."""
    return "anon_inode:[timerfd]" in targets or any(
        not (status := procfs.status_of(pid))
        or status.caught & procfs.bit(signal.SIGALRM)
        or procfs.has_posix_timers(pid)
        for pid in pids
    )


def may_hear_from_outside(targets: Iterable[str], ours: Collection[str]) -> bool:
    """Whether any is more than a plain file, or a pipe other than `ours`, which the harness handed to the run."""
    for target in targets:
        is_inner = target.startswith(("pipe:", "/memfd:", "anon_inode:[event")) or target == os.devnull
        if target in ours or not (is_inner or os.path.isfile(target) or os.path.isdir(target)):
            return True
    return False
