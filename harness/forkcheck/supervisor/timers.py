"""The ways to wake a process that show nowhere in /proc. The tracer sees the calls that set them, and notes them here.

- An alarm stays through an exec, and a fork has none. The same goes for the rest, or errs on the safe side.
- A timeout belongs to its socket, whoever has that open.
"""

import math
import socket
import time
from collections.abc import Collection
from typing import NamedTuple

from forkcheck.kernel import procfs, waits
from forkcheck.kernel.ptrace import Entry
from forkcheck.kernel.seccomp import When

_ITIMER_REAL = 0
_IS_FOR_SENDING = {20: False, 21: True, 66: False, 67: True}
"""SO_RCVTIMEO and SO_SNDTIMEO, each of which has two numbers."""
_ASK_FOR_SIGNALS = (8, 15, 1024, 1026)
"""F_SETOWN, F_SETOWN_EX, F_SETLEASE and F_NOTIFY."""
_SPARE_SOCKETS = 1000

CALLS = (
    "alarm",
    When("setitimer", 0, [_ITIMER_REAL]),
    When("setsockopt", 2, list(_IS_FOR_SENDING)),
    When("fcntl", 1, _ASK_FOR_SIGNALS),
    "timer_create",
    "io_setup",
    "io_uring_setup",
    "mq_notify",
)
_NAMES = {call if isinstance(call, str) else call.call for call in CALLS}


def may_set_one(call: Entry) -> bool:
    """Another filter may stop an fcntl for a reason of its own."""
    return call.name in _NAMES and (call.name != "fcntl" or call.arguments[1] & 0xFFFFFFFF in _ASK_FOR_SIGNALS)


class _Alarm(NamedTuple):
    due: float
    interval: float


class Timers:
    def __init__(self, tids: Collection[int]) -> None:
        """`tids` is a live view of all traced threads."""
        self._tids = tids
        self._alarms: dict[int, _Alarm] = {}
        self._notified: set[int] = set()
        """The processes that have made a POSIX timer, or asked the kernel for signals or for asynchronous I/O."""
        self._socket_timeouts: dict[tuple[str, bool], float] = {}
        self._room = _SPARE_SOCKETS

    def note(self, pid: int, tid: int, call: Entry) -> None:
        """`call` is about to be made."""
        match call:
            case Entry("alarm", (seconds, *_)):
                self._set_alarm(pid, seconds & 0xFFFFFFFF, 0)
            case Entry("setitimer", (_, address, *_)):
                self._set_alarm(pid, _timeval(tid, address + 16), _timeval(tid, address))
            case Entry("setsockopt", (descriptor, level, option, address, *_)) if level == socket.SOL_SOCKET:
                key = procfs.target_of(tid, descriptor), _IS_FOR_SENDING[option & 0xFFFFFFFF]
                self._socket_timeouts[key] = _timeval(tid, address) or math.inf
                if len(self._socket_timeouts) > self._room:
                    self._forget_closed_sockets()
            case Entry(name) if name != "setsockopt":
                self._notified.add(pid)

    def _forget_closed_sockets(self) -> None:
        held = {target for tid in self._tids for target in procfs.descriptors_of(tid).values()}
        self._socket_timeouts = {key: seconds for key, seconds in self._socket_timeouts.items() if key[0] in held}
        self._room = len(self._socket_timeouts) + _SPARE_SOCKETS

    def _set_alarm(self, pid: int, seconds: float, interval: float) -> None:
        if seconds:
            self._alarms[pid] = _Alarm(time.monotonic() + seconds, interval)
        else:
            self._alarms.pop(pid, None)

    def rang(self, pid: int) -> None:
        """The process takes a SIGALRM. The clock alone cannot tell, as the call was made some time after its note."""
        if (alarm := self._alarms.get(pid)) and alarm.due <= time.monotonic():
            self._set_alarm(pid, alarm.interval, alarm.interval)

    def forget(self, pid: int) -> None:
        self._alarms.pop(pid, None)
        self._notified.discard(pid)

    def has_alarm(self, pid: int) -> bool:
        return pid in self._alarms

    def seconds_to_alarm(self, pid: int) -> float:
        return max(self._alarms[pid].due - time.monotonic(), 0)

    def may_fire(self, pid: int) -> bool:
        return self.has_alarm(pid) or pid in self._notified

    def wait_of(self, tid: int) -> waits.Wait:
        """With the timeout of the socket that it waits on."""
        wait = waits.wait_of(tid)
        if not self._socket_timeouts or wait.call not in (*waits.READS, *waits.WRITES, "splice"):
            return wait
        keys = [(procfs.target_of(tid, number), writing) for number, writing in waits.descriptors_of(tid, wait) or ()]
        return wait._replace(seconds=min(self._socket_timeouts.get(key, math.inf) for key in keys))


def _timeval(tid: int, address: int) -> float:
    seconds, microseconds = procfs.read_words(tid, address, 2)
    return seconds + microseconds / 1e6
