"""Learns which thread writes each line of the event file, without stopping a program's other writes.

A seccomp filter sees a write's descriptor and not its file. So each open for writing stops, and a descriptor for the
event file is moved to one of a few high numbers, at which writes stop. A shell copies it to a low number again; such a
process stops at every call until it has closed the copy.

Writers take turns, and what appears in the file during a turn is that thread's.
"""

import fcntl
import os
import resource
from collections import deque
from pathlib import Path

from forkcheck.kernel import procfs, ptrace
from forkcheck.kernel.injection import Injection
from forkcheck.kernel.seccomp import When
from forkcheck.supervisor.tracking import Process, Thread, Tracker

_WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2")
_COPIES = ("dup", "dup2", "dup3", "fcntl")
_PATH_AT = {"open": 0, "creat": 0, "openat": 1, "openat2": 1}
_HIGH_COUNT = 16
_SELECT_LIMIT = 1024
"""select() cannot take a higher descriptor."""


def _high_descriptors() -> range:
    end = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _SELECT_LIMIT) // _HIGH_COUNT * _HIGH_COUNT
    return range(end - _HIGH_COUNT, end)


def stopping_calls() -> list[str | When]:
    """For the filter of each process that may write to the file."""
    on_high = (When(call, 0, [_high_descriptors().start], mask=-_HIGH_COUNT) for call in (*_WRITES, *_COPIES))
    opens = (When(call, _PATH_AT[call] + 1, [os.O_WRONLY, os.O_RDWR], mask=os.O_ACCMODE) for call in ("open", "openat"))
    return [*on_high, *opens, "creat", "openat2"]


class _Move:
    """Moves the descriptor that an open has just returned."""

    def __init__(self, tid: int, low: int, high: range) -> None:
        self._injection = Injection(tid)
        self._low = low
        self.descriptor: int | None = None
        copy = fcntl.F_DUPFD_CLOEXEC if procfs.descriptor_flags(tid, low) & os.O_CLOEXEC else fcntl.F_DUPFD
        self._injection.begin("fcntl", low, copy, high.start)

    def is_done_at(self, stop: ptrace.Entry | int | None) -> bool:
        if (result := self._injection.result_at(stop)) is None:
            return False
        if self.descriptor is None and result >= 0:
            self.descriptor = result
            self._injection.begin("close", self._low)
            return False
        self._injection.end(self.descriptor or self._low)
        return True


class Writers:
    def __init__(self, tracer: Tracker, path: Path) -> None:
        self._tracer = tracer
        self._name = os.fsencode(path.name)
        self._file = path.stat()
        self._high = _high_descriptors()
        self._opening: set[Thread] = set()
        self._moves: dict[Thread, _Move] = {}
        self._holding_low: set[Process] = set()
        self._closing: set[Thread] = set()
        self._turns: deque[Thread] = deque()

    @property
    def current(self) -> Thread | None:
        return self._turns[0] if self._turns else None

    def steps(self, thread: Thread) -> bool:
        is_moving = thread in self._opening or thread in self._moves
        return is_moving or thread is self.current or thread.process in self._holding_low

    def born(self, process: Process) -> None:
        if process.parent in self._holding_low:
            self._holding_low.add(process)

    def at_filter(self, thread: Thread, call: ptrace.Entry) -> None:
        if call.name in _PATH_AT:
            path = procfs.read_path(thread.tid, call.arguments[_PATH_AT[call.name]])
            if path.endswith(self._name) and thread not in self._moves:
                self._opening.add(thread)
        elif call.name in _WRITES:
            self._take_turn(thread, call.arguments[0])
        elif call.name != "fcntl" or call.arguments[1] in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC):
            self._holding_low.add(thread.process)
            self._closing.add(thread)

    def at_syscall(self, thread: Thread, stop: ptrace.Entry | int | None) -> None:
        if move := self._moves.get(thread):
            if move.is_done_at(stop):
                del self._moves[thread]
                if move.descriptor not in self._high:
                    self._holding_low.add(thread.process)
        elif isinstance(stop, ptrace.Entry):
            if stop.name in _WRITES and stop.arguments[0] not in self._high:
                self._take_turn(thread, stop.arguments[0])
            elif stop.name.startswith(("close", "dup", "exec")):
                self._closing.add(thread)
        elif thread in self._opening:
            self._opening.remove(thread)
            self._opened(thread, stop)
        elif thread in self._closing:
            self._closing.remove(thread)
            low = (each for each in procfs.descriptors_of(thread.tid) if each not in self._high)
            if not any(self._is_the_file(thread, descriptor) for descriptor in low):
                self._holding_low.discard(thread.process)

    def _opened(self, thread: Thread, descriptor: int | None) -> None:
        if descriptor is None or descriptor in self._high or not self._is_the_file(thread, descriptor):
            return
        # A program that opens it as one of its standard streams counts on getting that number.
        if 2 < descriptor < self._high.start:
            self._moves[thread] = _Move(thread.tid, descriptor, self._high)
        else:
            self._holding_low.add(thread.process)

    def _is_the_file(self, thread: Thread, descriptor: int) -> bool:
        file = procfs.file_behind(thread.tid, descriptor)
        return file is not None and os.path.samestat(file, self._file)

    def _take_turn(self, thread: Thread, descriptor: int) -> None:
        if self._is_the_file(thread, descriptor):
            thread.held = bool(self._turns)
            self._turns.append(thread)

    def pass_turn(self) -> None:
        """Called before the stops of a moment are handled, and after the file was read up to that moment."""
        tracer, writer = self._tracer, self.current
        # The writer's next stop is the end of its write.
        if writer and (writer.tid in tracer.stopped or writer.tid not in tracer.threads):
            self._turns.popleft()
            if self._turns:
                tracer.release(self._turns[0])
