"""Learns which thread writes each line of the event file, without stopping a program's other writes.

A seccomp filter sees a write's descriptor and not its file, and even one that stops no write slows them all. So at
first only opens for writing stop. A process that opens the event file is made to add a filter for writes to a few high
descriptors, and to move its descriptor there. A shell copies it to a low number again; such a process stops at every
call until it has closed the copy.

Writers take turns, and what appears in the file during a turn is that thread's.
"""

import fcntl
import mmap
import os
import resource
from collections import deque
from pathlib import Path

from forkcheck.kernel import procfs, seccomp
from forkcheck.kernel.injection import Injection, Script
from forkcheck.kernel.ptrace import Entry
from forkcheck.kernel.seccomp import When
from forkcheck.supervisor.tracking import Process, Thread, Tracker

_WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2")
_COPIES = ("dup", "dup2", "dup3", "fcntl")
_PATH_AT = {"open": 0, "creat": 0, "openat": 1, "openat2": 1}
_HIGH_COUNT = 16
_SELECT_LIMIT = 1024
"""select() cannot take a higher descriptor."""
_PRIVATE_MEMORY = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
_SET_FILTER = _FOR_ALL_THREADS = 1

STOPPING_CALLS: tuple[str | When, ...] = (
    *(When(call, _PATH_AT[call] + 1, [os.O_WRONLY, os.O_RDWR], mask=os.O_ACCMODE) for call in ("open", "openat")),
    "creat",
    "openat2",
)


class Writers:
    def __init__(self, tracer: Tracker, path: Path) -> None:
        self._tracer = tracer
        self._name = os.fsencode(path.name)
        self._file = path.stat()
        end = min(resource.getrlimit(resource.RLIMIT_NOFILE)[0], _SELECT_LIMIT) // _HIGH_COUNT * _HIGH_COUNT
        self._high = range(end - _HIGH_COUNT, end)
        self._filtered: set[Process] = set()
        self._opening: set[Thread] = set()
        self._moves: dict[Thread, Injection] = {}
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
        for inherited in (self._filtered, self._holding_low):
            if process.parent in inherited:
                inherited.add(process)

    def at_filter(self, thread: Thread, call: Entry) -> None:
        if call.name in _PATH_AT:
            path = procfs.read_path(thread.tid, call.arguments[_PATH_AT[call.name]])
            if path.endswith(self._name) and thread not in self._moves:
                self._opening.add(thread)
        elif call.name in _WRITES:
            self._take_turn(thread, call.arguments[0])
        elif call.name != "fcntl" or call.arguments[1] in (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC):
            self._holding_low.add(thread.process)
            self._closing.add(thread)

    def at_syscall(self, thread: Thread, stop: Entry | int | None) -> None:
        if move := self._moves.get(thread):
            move.at_syscall(stop)
            if move.is_over:
                del self._moves[thread]
        elif isinstance(stop, Entry):
            if stop.name in _WRITES and not self._stops_at_filter(thread, stop.arguments[0]):
                self._take_turn(thread, stop.arguments[0])
            elif stop.name.startswith(("close", "dup", "exec")):
                self._closing.add(thread)
        elif thread in self._opening:
            self._opening.remove(thread)
            descriptor = -1 if stop is None else stop
            if (
                self._is_the_file(thread, descriptor)
                and not (move := Injection(thread.tid, self._move(thread, descriptor))).is_over
            ):
                self._moves[thread] = move
        elif thread in self._closing:
            self._closing.remove(thread)
            low = (each for each in procfs.descriptors_of(thread.tid) if not self._stops_at_filter(thread, each))
            if not any(self._is_the_file(thread, descriptor) for descriptor in low):
                self._holding_low.discard(thread.process)

    def _move(self, thread: Thread, descriptor: int) -> Script:
        if thread.process not in self._filtered:
            address = yield Entry("mmap", (0, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE, _PRIVATE_MEMORY, 0, 0))
            if address > 0:
                calls = [When(call, 0, [self._high.start], mask=-_HIGH_COUNT) for call in (*_WRITES, *_COPIES)]
                procfs.write_memory(thread.tid, address, seccomp.image(calls, seccomp.TRACE, address))
                if (yield Entry("seccomp", (_SET_FILTER, _FOR_ALL_THREADS, address))) == 0:
                    self._filtered.add(thread.process)
                yield Entry("munmap", (address, mmap.PAGESIZE))
        # A program that opens it as one of its standard streams counts on getting that number.
        if 2 < descriptor < self._high.start:
            closes_at_exec = procfs.descriptor_flags(thread.tid, descriptor) & os.O_CLOEXEC
            copy = fcntl.F_DUPFD_CLOEXEC if closes_at_exec else fcntl.F_DUPFD
            if (high := (yield Entry("fcntl", (descriptor, copy, self._high.start)))) >= 0:
                yield Entry("close", (descriptor,))
                descriptor = high
        if not self._stops_at_filter(thread, descriptor):
            self._holding_low.add(thread.process)
        return descriptor

    def _stops_at_filter(self, thread: Thread, descriptor: int) -> bool:
        return descriptor in self._high and thread.process in self._filtered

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
