"""The keeper: a single-threaded child of the owner that forks workers, reaps them and cleans up. It decides nothing.

Forking from here, rather than from the owner, means that no worker copies a lock that some thread took after the
pool started, that no `waitpid(-1)` or ignored SIGCHLD in the owner can steal a status, and that a parent-death signal
is dependable, because the forking thread is the whole process.

The keeper blocks every signal and leads its own process group, so only a SIGKILL aimed at it can end it early.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which are slow in a new fork
import errno
import gc
import os
import select
import signal
import socket
import struct
import sys
from contextlib import suppress
from typing import Callable, NoReturn

from forkpool.kernel import descendants, events, linux

# A command is (kind, seat, value).
COMMAND = struct.Struct("iii")
FORK = 0  # the value is the child's role; a descriptor for the child may come with it
SIGNAL = 1  # the value is the signal
FINISH = 2  # leave once all the children have

_DESCRIPTOR = struct.Struct("i")
_TRUNCATED = int(socket.MSG_CTRUNC)
_OWNERS_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_TERMINAL_SIGNALS = (signal.SIGTTIN, signal.SIGTTOU)  # would stop, for good, a background group that uses the terminal


class Child:
    """What a child of the keeper knows about itself."""

    def __init__(self, keeper: int, pipe: events.EventPipe, seat: int, role: int, descriptor: int) -> None:
        self.keeper = keeper
        self.pipe = pipe
        self.seat = seat
        self.role = role
        self.descriptor = descriptor

    def die_with_keeper(self) -> None:
        linux.signal_on_parent_death(signal.SIGKILL)
        if os.getppid() != self.keeper:
            os._exit(1)

    def announce(self, kind: int) -> None:
        try:
            self.pipe.send(kind, self.seat, os.getpid())
        except BrokenPipeError:
            # The owner has died, and a traceback would only mislead.
            os._exit(1)


ChildMain = Callable[[Child], int]


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def run_and_exit(main: Callable[[], int]) -> NoReturn:
    """Run the body of a forked process, which must never return into the code that forked it."""
    status = 1
    try:
        status = main()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        flush_output()
    finally:
        os._exit(status)


class Keeper:
    def __init__(
        self, owner: int, commands: socket.socket, pipe: events.EventPipe, mask: bytes, main: ChildMain
    ) -> None:
        self._owner = owner
        self._commands = commands
        self._pipe = pipe
        self._child_mask = mask
        self._child_main = main
        self._seats: dict[int, int] = {}  # by pid
        self._finishing = False

    def run(self) -> int:
        """Serve the owner. Every signal is already blocked."""
        gc.freeze()  # leave the owner's pages shared, and its garbage unfinalised
        os.setpgid(0, 0)
        _forget_owners_handlers()
        self._pipe.close_reader()
        linux.become_subreaper()
        linux.signal_on_parent_death(signal.SIGCHLD)
        self._signals = linux.signal_descriptor(signal.SIGCHLD)
        try:
            with suppress(ConnectionError):  # the owner has gone, or wants everything ended now
                self._serve()
        finally:
            descendants.end_all(self._seats)
        return 0

    def _serve(self) -> None:
        poller = select.poll()
        poller.register(self._commands, select.POLLIN)
        poller.register(self._signals, select.POLLIN)
        while os.getppid() == self._owner and (self._seats or not self._finishing):
            for descriptor, flags in poller.poll():
                if descriptor == self._signals:
                    os.read(self._signals, 4096)
                    self._reap()
                elif flags & select.POLLHUP:
                    return
                else:
                    self._obey()

    def _obey(self) -> None:
        message, extras, flags, _ = self._commands.recvmsg(
            COMMAND.size, socket.CMSG_LEN(_DESCRIPTOR.size), socket.MSG_CMSG_CLOEXEC
        )
        kind, seat, value = COMMAND.unpack(message)
        if kind == FINISH:
            self._finishing = True
        elif kind == SIGNAL:
            for pid in [pid for pid, its_seat in self._seats.items() if its_seat == seat]:
                with suppress(PermissionError):
                    os.kill(pid, value)
        elif flags & _TRUNCATED:  # the kernel drops a descriptor that there is no room for
            self._pipe.send(events.NOT_FORKED, seat, errno.EMFILE)
        else:
            descriptor = _DESCRIPTOR.unpack(extras[0][2])[0] if extras else -1
            self._fork(Child(os.getpid(), self._pipe, seat, value, descriptor))

    def _fork(self, child: Child) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            self._pipe.send(events.NOT_FORKED, child.seat, error.errno or 0)
        else:
            if pid == 0:
                run_and_exit(lambda: self._become(child))
            self._seats[pid] = child.seat
        if child.descriptor >= 0:
            os.close(child.descriptor)

    def _become(self, child: Child) -> int:
        child.die_with_keeper()
        os.setpgid(0, 0)
        os.close(self._commands.detach())
        os.close(self._signals)
        linux.set_signal_mask(self._child_mask)
        return self._child_main(child)

    def _reap(self) -> None:
        """Reap all who have died, adopted orphans too. A child's group dies with it, while its pid is still held."""
        with suppress(ChildProcessError):
            while dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                seat = self._seats.pop(dead.si_pid, None)
                if seat is not None:
                    descendants.kill_group(dead.si_pid)
                _, status = os.waitpid(dead.si_pid, 0)
                if seat is not None:
                    self._pipe.send(events.EXITED, seat, os.waitstatus_to_exitcode(status))


def _forget_owners_handlers() -> None:
    """The owner's way of stopping, or of reaping, is wrong for any other process. Other handlers are inherited."""
    _signal.set_wakeup_fd(-1)
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
    for number in _OWNERS_SIGNALS:
        if callable(_signal.getsignal(number)):
            _signal.signal(number, _signal.SIG_DFL)
    for number in _TERMINAL_SIGNALS:
        _signal.signal(number, _signal.SIG_IGN)
