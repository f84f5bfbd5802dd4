"""Hides from a program the interruptions that only tracing causes.

The kernel drops a signal that a process ignores, unless it is traced. Then the signal wakes a thread. Most calls go on
by themselves after that, but those in `_AT_TIMEOUT` return EINTR. So their result is changed to the code by which the
kernel restarts a call, or else returns EINTR if a handler runs. After a stop signal they return EINTR untraced too.

A restarted call begins its timeout anew, so the tracer ends it when the first one would have run out. The kernel does
not tell when a wait began. The threads of parents, which get SIGCHLD, are therefore looked at in turns.
"""

import errno
import math
import time
from collections import deque
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from forkcheck.kernel import procfs, ptrace, waits
from forkcheck.supervisor.timers import Timers

_AT_TIMEOUT = {
    **dict.fromkeys([*waits.EPOLLS, "io_getevents"], 0),
    **dict.fromkeys([*waits.READS, *waits.WRITES, "splice", "connect"], -errno.EAGAIN),
    **dict.fromkeys(["rt_sigtimedwait", "semop", "semtimedop"], -errno.EAGAIN),
    "io_uring_enter": -errno.ETIME,
}
_RESTART_UNLESS_HANDLED = -514
_LOOK_SECONDS, _THREADS_IN_A_LOOK = 0.02, 8


class _Sleep(NamedTuple):
    number: int
    since: float
    schedule: procfs.Schedule | None


@dataclass
class _Interrupted:
    call: ptrace.Entry
    deadline: float
    is_hidden: bool = True


class Interruptions:
    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        self._calls: dict[int, _Interrupted] = {}
        self._sleeps: dict[int, _Sleep | None] = {}
        self._turns: deque[int] = deque()
        self._next_look = 0.0

    def watch(self, tid: int) -> None:
        if tid not in self._sleeps:
            self._sleeps[tid] = None
            self._turns.append(tid)

    def forget(self, tid: int) -> None:
        self._calls.pop(tid, None)
        if self._sleeps.pop(tid, False) is not False:
            self._turns.remove(tid)

    def steps(self, tid: int) -> bool:
        return tid in self._calls

    def advance(self) -> float:
        """Returns the seconds until a call is to be ended."""
        now = time.monotonic()
        if now >= self._next_look:
            self._next_look = now + _LOOK_SECONDS
            for tid in islice(self._turns, _THREADS_IN_A_LOOK):
                self._look_at(tid)
            self._turns.rotate(-_THREADS_IN_A_LOOK)
        deadlines = {tid: each.deadline for tid, each in self._calls.items() if each.is_hidden}
        for tid, deadline in deadlines.items():
            if deadline <= now:
                ptrace.interrupt(tid)
        return min((deadline - now for deadline in deadlines.values() if deadline > now), default=math.inf)

    def _look_at(self, tid: int) -> None:
        schedule, sleep = procfs.schedule_of(tid), self._sleeps[tid]
        # A thread that has not run since is in the same sleep, and its status costs several times as much to read.
        if sleep and schedule and schedule.turns and schedule == sleep.schedule:
            return
        if (status := procfs.status_of(tid)) and status.state == "S":
            since = sleep.since if sleep and sleep.number == status.sleeps else time.monotonic()
            self._sleeps[tid] = _Sleep(status.sleeps, since, schedule)

    def at_syscall(self, tid: int) -> None:
        call, interrupted = ptrace.current_syscall(tid), self._calls.get(tid)
        if call == -errno.EINTR:
            self._hide(tid)
        elif interrupted and not (interrupted.is_hidden and interrupted.call == call):
            del self._calls[tid]

    def at_signal(self, tid: int) -> None:
        if ptrace.result_of(tid) == -errno.EINTR:
            self._hide(tid)

    def at_job_stop(self, tid: int) -> None:
        self.at_signal(tid)
        if interrupted := self._calls.get(tid):
            interrupted.is_hidden = False
            if ptrace.result_of(tid) == _RESTART_UNLESS_HANDLED:
                ptrace.set_result(tid, -errno.EINTR)

    def _hide(self, tid: int) -> None:
        wait = self._timers.wait_of(tid)
        if wait.call not in _AT_TIMEOUT:
            return
        if tid not in self._calls:
            is_relative = waits.clock_of(wait.call, wait.arguments) is None
            deadline = self._asleep_since(tid) + wait.seconds if is_relative else math.inf
            self._calls[tid] = _Interrupted(ptrace.Entry(wait.call, wait.arguments), deadline)
        if not self._calls[tid].is_hidden:
            return
        if self._calls[tid].deadline <= time.monotonic():
            del self._calls[tid]
            ptrace.set_result(tid, _AT_TIMEOUT[wait.call])
        else:
            ptrace.set_result(tid, _RESTART_UNLESS_HANDLED)

    def _asleep_since(self, tid: int) -> float:
        """Never too early, so that no timeout is. The stop that the thread is in counts as its next sleep."""
        sleep = self._sleeps.get(tid)
        if sleep and (status := procfs.status_of(tid)) and status.sleeps == sleep.number + 1:
            return sleep.since
        return time.monotonic()
