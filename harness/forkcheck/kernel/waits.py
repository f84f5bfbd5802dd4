"""What a sleeping thread waits in, for what, and for how long.

/proc/TID/syscall gives the call and its arguments for a thread that is off the CPU. A signal that is ignored still
interrupts a traced thread, and a poll, a timed futex or a relative sleep then goes on as `restart_syscall`, with its
old arguments.
"""

import math
import select
import struct
import time
from typing import NamedTuple

from forkcheck.kernel import procfs, syscalls

READS = {"read", "readv", "recvfrom", "recvmsg", "recvmmsg", "accept", "accept4"}
WRITES = {"write", "writev", "sendto", "sendmsg", "sendmmsg", "sendfile"}
EPOLLS = {"epoll_wait", "epoll_pwait", "epoll_pwait2"}
FOR_CHILDREN = {"wait4", "waitid"}
FOR_SIGNALS = {"pause", "rt_sigsuspend", "rt_sigtimedwait"}
FILE_LOCKS = {"fcntl", "flock"}
FUTEXES = {"futex", "futex_wait", "futex_waitv"}

_WITHOUT_TIMEOUT = {
    *READS, *WRITES, *FOR_CHILDREN, *FILE_LOCKS, "pause", "rt_sigsuspend",
    "semop", "msgrcv", "msgsnd", "connect", "open", "openat", "splice", "io_uring_enter",
}  # fmt: skip
_MILLISECONDS_AT = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
_TIMESPEC_AT = {
    "futex": 3, "futex_waitv": 3, "futex_wait": 4, "ppoll": 2, "select": 4, "pselect6": 4, "epoll_pwait2": 3,
    "nanosleep": 0, "clock_nanosleep": 2, "rt_sigtimedwait": 2, "semtimedop": 3,
    "mq_timedreceive": 4, "mq_timedsend": 4, "io_getevents": 4, "io_pgetevents": 4,
}  # fmt: skip
_CLOCK_IDS = range(16)
_FUTEX_COMMAND, _FUTEX_WAIT, _FUTEX_LOCK_PI, _FUTEX_REALTIME = 127, 0, 6, 256
_RING_EXTENDED, _RING_ABSOLUTE, _RING_REGISTERED = 8, 32, 64
_POLL_ENTRY = struct.Struct("ihh")


class Wait(NamedTuple):
    """`seconds` is the most that the wait may still take: infinite with no timeout, 0 if unknown or not waiting."""

    call: str
    seconds: float
    arguments: tuple[int, ...] = (-1,)

    @property
    def descriptor(self) -> int:
        """For a call that takes one first."""
        return self.arguments[0]


class Awaited(NamedTuple):
    descriptor: int
    writing: bool


def wait_of(tid: int) -> Wait:
    fields = procfs.read(tid, "syscall").split()
    if len(fields) < 7:
        return Wait("running", 0)
    call, arguments = syscalls.name(int(fields[0])), tuple(int(field, 16) for field in fields[1:7])
    if call == "restart_syscall":
        # A restarted sleep has no name of its own in /proc. glibc's starts with a clock, and musl's with a pointer.
        sleep = "clock_nanosleep" if arguments[0] in _CLOCK_IDS else "nanosleep"
        inside = procfs.read(tid, "wchan").decode()
        call = next((name for name in ("poll", "futex") if name in inside), sleep)
    return Wait(call, _seconds(tid, call, arguments), arguments)


def _seconds(tid: int, call: str, arguments: tuple[int, ...]) -> float:
    if call in _MILLISECONDS_AT:
        milliseconds = arguments[_MILLISECONDS_AT[call]] & 0xFFFFFFFF
        return math.inf if milliseconds >> 31 else milliseconds / 1000
    if call in _TIMESPEC_AT:
        address = arguments[_TIMESPEC_AT[call]]
    elif call == "io_uring_enter" and arguments[3] & (_RING_EXTENDED | _RING_REGISTERED) == _RING_EXTENDED:
        address = procfs.read_words(tid, arguments[4], 3)[2]
    else:
        return math.inf if call in _WITHOUT_TIMEOUT else 0
    if not address:
        return math.inf
    whole, fraction = procfs.read_words(tid, address, 2)
    seconds = whole + fraction / (1e6 if call == "select" else 1e9)
    clock = clock_of(call, arguments)
    return max(seconds - (0 if clock is None else time.clock_gettime(clock)), 0)


def clock_of(call: str, arguments: tuple[int, ...]) -> int | None:
    """The clock on which the call's timeout is a point in time. None if it is a duration."""
    match call:
        case "futex" if (command := arguments[1] & _FUTEX_COMMAND) != _FUTEX_WAIT:
            is_realtime = command == _FUTEX_LOCK_PI or arguments[1] & _FUTEX_REALTIME
            return time.CLOCK_REALTIME if is_realtime else time.CLOCK_MONOTONIC
        case "futex_waitv" | "futex_wait":
            return arguments[_TIMESPEC_AT[call] + 1] & 1
        case "clock_nanosleep" if arguments[1] & 1:
            return arguments[0] if arguments[0] in _CLOCK_IDS else time.CLOCK_MONOTONIC
        case "mq_timedreceive" | "mq_timedsend":
            return time.CLOCK_REALTIME
        case "io_uring_enter" if arguments[3] & _RING_ABSOLUTE:
            return time.CLOCK_MONOTONIC
    return None


def descriptors_of(tid: int, wait: Wait) -> list[Awaited] | None:
    """None for a wait that is not on descriptors, or whose set cannot be read."""
    call, _, arguments = wait
    if call == "splice":
        return [Awaited(arguments[0], writing=False), Awaited(arguments[2], writing=True)]
    if call in READS | WRITES | EPOLLS:
        return [Awaited(arguments[0], call in WRITES)]
    count = arguments[call in ("poll", "ppoll")] & 0xFFFFFFFF
    if call in ("poll", "ppoll"):
        if (memory := procfs.read_memory(tid, arguments[0], count * _POLL_ENTRY.size)) is None:
            return None
        entries = _POLL_ENTRY.iter_unpack(memory)
        return [Awaited(number, bool(events & select.POLLOUT)) for number, events, _ in entries if number >= 0]
    if call not in ("select", "pselect6"):
        return None
    awaited = []
    for address, writing in zip(arguments[1:4], (False, True, False), strict=True):
        if (memory := procfs.read_memory(tid, address, (count + 7) // 8 if address else 0)) is None:
            return None
        bits = int.from_bytes(memory, "little")
        awaited += [Awaited(number, writing) for number in range(min(count, bits.bit_length())) if bits >> number & 1]
    return awaited
