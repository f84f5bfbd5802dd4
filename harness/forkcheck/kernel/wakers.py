"""Who could end a wait that has no timeout: a process of the run, a signal, or something outside.

Whatever is not known to be shared within the run alone counts as outside. An object with no name can be reached only
by those who hold it. One with a name can be opened by anybody, at any time.

Only the run can end a wait for:
- a child, or a lock in private memory;
- a pipe or Unix socket whose ends only the run holds, unless it is a named FIFO;
- a semaphore or lock in shared memory that has no name, or one that `multiprocessing` drew at random;
- a lock on a file that has no name, or that the run has locked whole for writing;
- `poll`, `select` or `epoll` of only such descriptors, or of the run's eventfds and pidfds;
- a signal, or a client of its Unix socket, in a pool that runs only forkcheck's tasks.
"""

import os
import re
import select
import signal
import stat
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

import psutil

from forkcheck.kernel import procfs, sockets, syscalls, waits
from forkcheck.kernel.waits import Awaited, Wait

Waker = Literal["nothing", "signal", "outside"]

_UNLINKED = " (deleted)"
_SEMAPHORES = "/dev/shm"
_SECRET_SEMAPHORE = re.compile(r"sem\.(mp|loky)-")
"""multiprocessing and its forks draw a name at random, and tell it only to their children."""
_EPOLL_ENTRY = re.compile(rb"tfd: *(\d+) events: *(\w+) .* ino:(\w+)")


class Cause(NamedTuple):
    """What a thread sleeps for. `waker` leaves out the other threads of the run."""

    waker: Waker
    blocked: bool = False
    """Whether it waits to write or for a lock, and not for input, a signal or a child."""


class Wakers:
    """One look at a run, whose processes are given as a live thread for each pid.

    Nobody else knows of a run that `is_private`: it has no clients, and shares only what has a name.
    `gates` is a file whose locks the supervisor holds for as long as the run sleeps.
    """

    def __init__(self, processes: Mapping[int, int], gates: os.stat_result, *, is_private: bool) -> None:
        self._processes = processes
        self._gates = gates
        self._is_private = is_private

    def causes_of(self, tid: int, wait: Wait) -> Iterator[Cause]:
        if wait.call in waits.FOR_CHILDREN or (wait.call == "rt_sigsuspend" and _handles_only_children(tid)):
            yield Cause("nothing")
        elif wait.call in waits.FOR_SIGNALS:
            yield Cause("signal")
        elif wait.call in waits.FUTEXES:
            addresses = syscalls.shared_futexes(tid, wait.call, wait.arguments)
            yield Cause(_outside_unless(all(self._is_our_memory(tid, each) for each in addresses)), blocked=True)
        elif wait.call in waits.FILE_LOCKS:
            yield Cause(_outside_unless(self._is_our_lock(tid, wait)), blocked=True)
        elif (descriptors := waits.descriptors_of(tid, wait)) is None:
            yield Cause("outside", blocked=wait.call in ("semop", "semtimedop", "msgsnd", "mq_timedsend"))
        elif not descriptors:
            yield Cause("signal")  # A poll of nothing is how some programs pause.
        else:
            for awaited in descriptors:
                yield from self._causes_at(tid, awaited)

    def _causes_at(self, tid: int, awaited: Awaited) -> Iterator[Cause]:
        descriptor, writing = awaited
        target = procfs.target_of(tid, descriptor)
        if target == "anon_inode:[signalfd]":
            yield Cause("signal")
        elif target == "anon_inode:[eventpoll]":
            for number, events, inode in _EPOLL_ENTRY.findall(procfs.descriptor_info(tid, descriptor)):
                # The set keeps a file for as long as anybody has it open, whatever has its number now.
                if (file := procfs.file_behind(tid, int(number))) and file.st_ino == int(inode, 16):
                    yield from self._causes_at(tid, Awaited(int(number), bool(int(events, 16) & select.EPOLLOUT)))
                else:
                    yield Cause("outside")
        else:
            yield Cause(_outside_unless(self._is_our_file(tid, awaited, target)), writing)

    def _is_our_file(self, tid: int, awaited: Awaited, target: str) -> bool:
        if not (file := procfs.file_behind(tid, awaited.descriptor)):
            return False
        if stat.S_ISFIFO(file.st_mode):
            return (target.startswith("pipe:") or not file.st_nlink) and self._is_our_pipe(target, awaited.writing)
        if stat.S_ISSOCK(file.st_mode):
            return self._is_our_socket(file.st_ino)
        if target == "anon_inode:[timerfd]":
            return b"it_value: (0, 0)\nit_interval: (0, 0)" in procfs.descriptor_info(tid, awaited.descriptor)
        return target == "anon_inode:[eventfd]" or procfs.pid_behind(tid, awaited.descriptor) in (*self._processes, -1)

    def _is_our_pipe(self, target: str, writing: bool) -> bool:
        """If its other end is not in the run, then a process that we may not see has it."""
        other_end = stat.S_IRUSR if writing else stat.S_IWUSR
        return self._is_private or (
            any(procfs.access_of(*holder) & other_end for holder in self._holders[target])
            and target not in self._held_outside
        )

    def _is_our_socket(self, inode: int) -> bool:
        if not (socket := sockets.unix_socket(inode)):
            return False
        if socket.peer is None:
            return self._is_private
        ends = {f"socket:[{end}]" for end in (inode, socket.peer)}
        if all(self._holders[end] for end in ends):
            return ends.isdisjoint(self._held_outside)
        # The end of a socket pair belongs to nobody while it is being passed on.
        peer = sockets.unix_socket(socket.peer)
        return self._is_private and not socket.has_address and peer is not None and not peer.has_address

    def _is_our_lock(self, tid: int, wait: Wait) -> bool:
        """Nobody else has a lock on a file that the run has locked whole, for writing."""
        if not (file := procfs.file_behind(tid, wait.descriptor)):
            return False
        target = procfs.target_of(tid, wait.descriptor)
        if os.path.samestat(file, self._gates) or (not file.st_nlink and target not in self._held_outside):
            return True
        kind = b"FLOCK" if wait.call == "flock" else b"(?:POSIX|OFDLCK)"
        whole = re.compile(rb"^lock:.* %s .* WRITE .*:%d 0 EOF$" % (kind, file.st_ino), re.MULTILINE)
        return any(whole.search(procfs.descriptor_info(*holder)) for holder in self._holders[target])

    def _is_our_memory(self, tid: int, address: int) -> bool:
        mapping = procfs.mapping_at(tid, address)
        if not mapping or not mapping.is_shared:
            return mapping is not None
        if mapping.name.startswith("/SYSV") or (mapping.inode, os.path.dirname(mapping.name)) in self._mapped_outside:
            return False
        if os.path.dirname(mapping.name) != _SEMAPHORES:
            return mapping.name.endswith(_UNLINKED) and mapping.name not in self._held_outside
        # A new semaphore is mapped under a temporary name, and only then linked to its own.
        with suppress(OSError), os.scandir(_SEMAPHORES) as entries:
            return all(_SECRET_SEMAPHORE.match(entry.name) for entry in entries if entry.inode() == mapping.inode)
        return False

    @cached_property
    def _holders(self) -> defaultdict[str, list[tuple[int, int]]]:
        """A thread and a descriptor for each time that the run has a file open."""
        holders = defaultdict(list)
        for tid in self._processes.values():
            for descriptor, target in procfs.descriptors_of(tid).items():
                holders[target].append((tid, descriptor))
        return holders

    @cached_property
    def _outsiders(self) -> list[int]:
        return [] if self._is_private else [pid for pid in psutil.pids() if pid not in self._processes]

    @cached_property
    def _held_outside(self) -> set[str]:
        return {target for pid in self._outsiders for target in procfs.descriptors_of(pid).values()}

    @cached_property
    def _mapped_outside(self) -> set[tuple[int, str]]:
        """By inode and folder: two processes may know one file by two names."""
        mappings = (mapping for pid in self._outsiders for mapping in procfs.shared_mappings(pid))
        return {(inode, os.path.dirname(name)) for inode, name in mappings}


def _outside_unless(is_ours: bool) -> Waker:
    return "nothing" if is_ours else "outside"


def _handles_only_children(tid: int) -> bool:
    """As a shell with no trap does while it waits for its jobs. It takes Ctrl-C only to end."""
    status = procfs.status_of(tid)
    return status is not None and status.caught & ~procfs.bit(signal.SIGINT) == procfs.bit(signal.SIGCHLD)
