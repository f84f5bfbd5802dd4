"""The owner's end of the keeper: starting it, commanding it, hearing events, and seeing it die.

Any thread of the owner may fork at any time and so hold a copy of any descriptor. End of file is therefore never the
only sign of a death: the owner also watches a pidfd, and the keeper has a parent-death signal. `shutdown` acts on the
socket itself, not on one descriptor, so it reaches the keeper whoever holds copies.
"""

from __future__ import annotations

import os
import select
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress

from forkpool.kernel import linux, parcels
from forkpool.kernel.events import WAKE, EventPipe
from forkpool.kernel.retries import with_retries
from forkpool.supervision import keeper
from forkpool.supervision.late_reaping import reap_later
from forkpool.supervision.starters import KeeperStart


class KeeperLink:
    def __init__(self, start: KeeperStart) -> None:
        self.gone = self.lingering = False
        self.pipe = with_retries(EventPipe)
        self._pidfd = -1
        self._status: int | None = None
        self._commands, theirs = with_retries(parcels.socket_pair)
        try:
            self.pid, self._status = start(self._commands, theirs, self.pipe)
        except BaseException:
            self.abort()
            self.close()
            raise
        finally:
            os.close(theirs)
        self._poller = select.poll()
        self._poller.register(self.pipe.reader, select.POLLIN)
        self._poller.register(self._commands, select.POLLIN)
        with suppress(OSError):  # Linux before 5.3, or a sandbox: end of file has to do
            self._pidfd = linux.process_descriptor(self.pid)
            self._poller.register(self._pidfd, select.POLLIN)
        self._signs_of_death = (self._commands.fileno(), self._pidfd)

    def command(self, kind: int, seat: int = 0, value: int = 0, descriptors: Sequence[int] = ()) -> None:
        """Raises OSError if the keeper cannot take the command now. Its death is left for `wait` to report."""
        with suppress(ConnectionError):
            parcels.send_message(self._commands, keeper.COMMAND.pack(kind, seat, value), descriptors)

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
        if self.lingering:
            if self._status is None:
                reap_later(self.pid)
            return 0
        try:
            if self._status is None:
                return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            from multiprocessing.forkserver import read_signed

            return int(read_signed(self._status))
        except (OSError, EOFError):
            return None

    def close(self, forked: bool = False) -> None:
        """In a fork, threads that were left behind may hold references for ever, so nothing waits for the last."""
        for name in ("_commands", "pipe"):
            end = vars(self).pop(name, None)
            if forked and end is not None:
                end.close()
        held, self._pidfd, self._status = (self._pidfd, self._status), -1, None
        parcels.close_all(descriptor for descriptor in held if descriptor is not None and descriptor >= 0)
