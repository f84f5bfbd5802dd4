"""The keeper: a single-threaded helper that forks workers, reaps them and cleans up. It decides nothing.

Forking from here, rather than from the owner, means that no worker copies a lock that some thread took after the
pool started, that no `waitpid(-1)` or ignored SIGCHLD in the owner can steal a status, and that a parent-death signal
is dependable, because the forking thread is the whole process.

The keeper blocks every signal and leads its own process group, so only a SIGKILL aimed at it can end it early.

It is not replaced, since that would fork the owner at a moment that the owner did not choose.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which are slow in a new fork
import errno
import gc
import os
import select
import socket
import struct
from contextlib import suppress
from typing import Callable, NamedTuple

from forkpool.kernel import descendants, endpoints, events, linux, parcels
from forkpool.supervision.child import Child, ChildMain, run_and_exit, share_tracker_with_forks

# A command is (kind, seat, value).
COMMAND = struct.Struct("iiq")
FORK = 0  # the value is the child's role; descriptors for the child may come with it
SIGNAL = 1  # the value is the signal
SIGNAL_GROUP = 2  # the same, for the process group that the child leads
KILL = 3  # the child, and all that it has started
FINISH = 4  # leave once all the children have
LET_GO = 5  # the value is a descriptor that came from the owner, and that the children have all closed

_TERMINAL_SIGNALS = (
    _signal.SIGTTIN,
    _signal.SIGTTOU,
)  # would stop a background group that uses the terminal


class Charter(NamedTuple):
    """What a keeper is to do."""

    owner: int
    prepare: Callable[[], ChildMain]
    """Called once, in the keeper. A child pays a page fault for each page that it touches, so it should do little."""
    isolated: bool
    """Each child leads a process group that ends with it. Otherwise children are in the owner's group, as those of
    `multiprocessing` are, and treat SIGCHLD as it does. What they start may run for as long as the owner does."""


class Keeper:
    def __init__(
        self, charter: Charter, commands: socket.socket, pipe: events.EventPipe, mask: bytes, owners_child: bool = True
    ) -> None:
        self._charter = charter
        self._commands = commands
        self._pipe = pipe
        self._child_mask = mask
        self._owners_child = owners_child
        self._seats: dict[int, int] = {}  # by pid
        self._doomed: dict[int, set[int]] = {}  # by the pid of a child that we killed: what was below it
        self._finishing = False

    def run(self) -> int:
        """Serve the owner. Every signal is already blocked."""
        gc.freeze()  # leave the owner's pages shared, and its garbage unfinalised
        self._pid = os.getpid()
        self._child_group = 0 if self._charter.isolated else os.getpgrp()
        os.setpgid(0, 0)
        _signal.set_wakeup_fd(-1)
        owners_reaping = _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # if it is ignored, exit codes are lost
        self._child_reaping = None if self._charter.isolated else owners_reaping
        for number in _TERMINAL_SIGNALS if self._charter.isolated else ():
            _signal.signal(number, _signal.SIG_IGN)
        share_tracker_with_forks(True)
        self._main = self._charter.prepare()
        self._pipe.close_reader()
        linux.become_subreaper()
        self._signals = linux.signal_descriptor(_signal.SIGCHLD)
        self._poller = select.poll()
        self._own_descriptors = [self._signals]
        if self._owners_child:
            linux.signal_on_parent_death(_signal.SIGCHLD)
        else:
            with suppress(OSError):  # without a pidfd, the end of the commands has to do
                self._own_descriptors.append(linux.process_descriptor(self._charter.owner))
        self._not_for_children = (self._commands.fileno(), *self._own_descriptors)
        for descriptor in self._not_for_children:
            self._poller.register(descriptor, select.POLLIN)
        try:
            with suppress(ConnectionError):  # the owner has gone, or wants everything ended now
                while self._seats or not self._finishing:
                    self._step()
                if not self._charter.isolated and (self._owners_child or len(self._own_descriptors) > 1):
                    self._linger()
        finally:
            descendants.end_all(self._seats)
        return 0

    def _step(self) -> None:
        if self._owners_child and os.getppid() != self._charter.owner:
            raise ConnectionError
        for descriptor, flags in self._poller.poll():
            if descriptor == self._signals:
                os.read(self._signals, 4096)
                self._reap()
            elif flags & select.POLLHUP or descriptor in self._own_descriptors:
                raise ConnectionError
            else:
                self._obey()

    def _linger(self) -> None:
        """Stay for what the tasks left running, so that it ends with the owner at the latest."""
        self._reap()
        if not descendants.any_left():
            return
        self._poller.unregister(self._commands)
        last = [self._pipe.writer, self._commands.fileno()]  # the owner takes the end of the commands for our death
        descendants.close_descriptors(spared=[*self._own_descriptors, *last])
        self._pipe.send(events.LINGERING)
        parcels.close_all(last)
        while descendants.any_left():
            self._step()

    def _obey(self) -> None:
        message, descriptors = parcels.receive_message(self._commands)
        kind, seat, value = COMMAND.unpack(message)
        if kind == FINISH:
            self._finishing = True
        elif kind == LET_GO:
            if value not in self._not_for_children:
                endpoints.blank(value)
        elif kind != FORK:
            for pid in [pid for pid, its_seat in self._seats.items() if its_seat == seat]:
                self._signal(pid, kind, value)
        elif descriptors is None:
            self._pipe.send(events.NOT_FORKED, seat, errno.EMFILE)
        else:
            self._fork(Child(self._pid, self._pipe, seat, value, descriptors, self._child_mask))

    def _signal(self, pid: int, kind: int, number: int) -> None:
        if kind == KILL and not self._charter.isolated:
            self._doomed[pid] = descendants.below(pid)
        with suppress(PermissionError, ProcessLookupError):
            (os.killpg if kind == SIGNAL_GROUP else os.kill)(pid, _signal.SIGKILL if kind == KILL else number)

    def _fork(self, child: Child) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            self._pipe.send(events.NOT_FORKED, child.seat, error.errno or 0)
        else:
            if pid == 0:
                run_and_exit(self._become, child)
            self._seats[pid] = child.seat
        parcels.close_all(child.descriptors)

    def _become(self, child: Child) -> int:
        child.die_with_keeper()
        try:
            os.setpgid(0, self._child_group)
        except PermissionError:  # the owner has left its group, which is no more
            os.setpgid(0, 0)
        for descriptor in self._not_for_children:
            os.close(descriptor)
        if self._child_reaping:  # neither the default nor a handler that C code set
            _signal.signal(_signal.SIGCHLD, self._child_reaping)
        share_tracker_with_forks(False)
        return self._main(child)

    def _reap(self) -> None:
        """Reap all who have died, adopted orphans too. A child's group dies with it, while its pid is still held."""
        try:
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                pid = dead.si_pid
                seat = self._seats.pop(pid, None)
                if seat is not None and self._charter.isolated:
                    descendants.kill_group(pid)
                _, status = os.waitpid(pid, 0)
                if pid in self._doomed:
                    descendants.end_adopted(self._doomed.pop(pid))
                if seat is not None:
                    self._pipe.send(events.EXITED, seat, os.waitstatus_to_exitcode(status))
        except ChildProcessError:
            pass
