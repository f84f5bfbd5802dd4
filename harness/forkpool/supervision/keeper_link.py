"""The owner's end of the keeper: starting it, commanding it, hearing events, and seeing it die.

Any thread of the owner may fork at any time and so hold a copy of any descriptor. End of file is therefore never the
only sign of a death: the owner also watches a pidfd, and the keeper has a parent-death signal. `shutdown` acts on the
socket itself, not on one descriptor, so it reaches the keeper whoever holds copies.
"""

from __future__ import annotations

import os
import select
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

from forkpool.kernel import linux
from forkpool.kernel.events import WAKE, EventPipe
from forkpool.kernel.retries import with_retries
from forkpool.supervision import keeper
from forkpool.supervision.spawning import spawn_keeper

_NEVER_WAIT = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)


class _Commands(socket.socket):
    """Closed by its last reference, as the event pipe is, because `abort` may be using it in another thread."""

    def __del__(self) -> None:
        self.close()


def _socket_pair() -> tuple[socket.socket, socket.socket]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    return _Commands(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, ours.detach()), theirs


class KeeperLink:
    def __init__(self, main: keeper.ChildMain, spawn: bool) -> None:
        self.gone = False
        self.pipe = with_retries(EventPipe)
        self._pidfd = -1
        self._commands, theirs = with_retries(_socket_pair)
        try:
            with theirs:
                self.pid = with_retries(
                    lambda: spawn_keeper(theirs, self.pipe, main) if spawn else self._fork(theirs, main)
                )
        except BaseException:
            self.abort()
            self.close()
            raise
        self._poller = select.poll()
        self._poller.register(self.pipe.reader, select.POLLIN)
        self._poller.register(self._commands, select.POLLIN)
        with suppress(OSError):  # Linux before 5.3, or a sandbox: end of file has to do
            self._pidfd = linux.process_descriptor(self.pid)
            self._poller.register(self._pidfd, select.POLLIN)
        self._signs_of_death = (self._commands.fileno(), self._pidfd)

    def _fork(self, theirs: socket.socket, main: keeper.ChildMain) -> int:
        owner, mask = os.getpid(), linux.signal_mask()

        def become_keeper() -> int:
            self._commands.close()
            return keeper.Keeper(owner, theirs, self.pipe, mask, main).run()

        keeper.flush_output()  # or each worker would print it again
        try:
            linux.set_signal_mask(linux.ALL_SIGNALS)  # no handler of the owner's may run in the keeper
            pid = os.fork()
            if pid == 0:
                keeper.run_and_exit(become_keeper)
            return pid
        finally:
            linux.set_signal_mask(mask)

    def command(self, kind: int, seat: int = 0, value: int = 0, descriptor: int | None = None) -> None:
        """Raises OSError if the keeper cannot take the command now. Its death is left for `wait` to report."""
        extras = [] if descriptor is None else [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", descriptor))]
        with suppress(ConnectionError):
            self._commands.sendmsg([keeper.COMMAND.pack(kind, seat, value)], extras, _NEVER_WAIT)

    def wake(self) -> None:
        """Make `wait` return. For any thread, at any time."""
        pipe = getattr(self, "pipe", None)
        if pipe is not None:
            pipe.send(WAKE)

    def watch(self, descriptor: int) -> None:
        """Let `wait` also return when this is readable."""
        self._poller.register(descriptor, select.POLLIN)

    def unwatch(self, descriptor: int) -> None:
        with suppress(KeyError):
            self._poller.unregister(descriptor)

    def wait(self, timeout_milliseconds: float | None) -> Iterable[tuple[int, int, int]]:
        """The next events. Sets `gone` once the keeper has ended and every event has been returned."""
        ready = self._poller.poll(timeout_milliseconds)
        if ready and ready[0][0] == self.pipe.reader:
            return self.pipe.receive()
        self.gone = any(descriptor in self._signs_of_death for descriptor, _ in ready)
        return ()

    def abort(self) -> None:
        """Have the keeper kill everything and leave."""
        with suppress(OSError, AttributeError):  # it may have ended already
            self._commands.shutdown(socket.SHUT_RDWR)

    def reap(self) -> int | None:
        """Wait for the keeper's exit code. There is none if the host ignores SIGCHLD or has reaped it."""
        try:
            return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        except ChildProcessError:
            return None

    def close(self, forked: bool = False) -> None:
        """In a fork, threads that were left behind may hold references for ever, so nothing waits for the last."""
        for name in ("_commands", "pipe"):
            end = vars(self).pop(name, None)
            if forked and end is not None:
                end.close()
        pidfd, self._pidfd = self._pidfd, -1
        if pidfd >= 0:
            os.close(pidfd)
