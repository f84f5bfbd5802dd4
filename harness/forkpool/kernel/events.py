"""The one pipe on which workers, the keeper and the owner's own threads tell the owner that something happened.

The kernel makes a pipe write of at most PIPE_BUF bytes whole or not at all, whatever kills or interrupts the writer.
So fixed-size records from many processes need no lock, and they arrive in order: all that a worker said comes
before the keeper's report of its death.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator

# An event is (kind, seat, value). The value is given beside each kind.
WAKE = 0  # nothing: a thread of the owner has left work
BORN = 1  # the pid of a child that is about to run the user's start-up code
READY = 2  # the pid of a child that has started
DONE = 3  # the microseconds that a worker spent on its batch
EXITED = 4  # the exit code of a child that the keeper has reaped
NOT_FORKED = 5  # the errno
ANSWERED = 6  # nothing: a worker has finished an express task, which the dispatcher may have seen already
NOT_LOADED = 7  # nothing: a fresh worker could not import the main module, or unpickle what it is to run
LINGERING = 8  # nothing: the keeper has finished, but stays for processes that tasks left running
CLOSED = 9  # an inherited pipe or socket that a worker's initializer has closed

_RECORD = struct.Struct("iiq")
_READ_BYTES = 256 * _RECORD.size


class EventPipe:
    """Closed when its last reference goes, so that no thread can write to a descriptor that was closed and reused."""

    reader = writer = -1
    _close = staticmethod(os.close)  # `os` may have been cleared by the time that the last reference goes

    def __init__(self, writer: int | None = None) -> None:
        """Make the pipe, or take up its inherited writing end."""
        self.reader, self.writer = os.pipe() if writer is None else (-1, writer)

    def __reduce__(self) -> tuple[object, ...]:
        return EventPipe, (self.writer,)  # across an exec

    def send(self, kind: int, seat: int = 0, value: int = 0) -> None:
        os.write(self.writer, _RECORD.pack(kind, seat, value))

    def receive(self) -> Iterator[tuple[int, int, int]]:
        return _RECORD.iter_unpack(os.read(self.reader, _READ_BYTES))

    def close_reader(self) -> None:
        reader, self.reader = self.reader, -1
        if reader >= 0:
            self._close(reader)

    def close(self) -> None:
        self.close_reader()
        writer, self.writer = self.writer, -1
        if writer >= 0:
            self._close(writer)

    __del__ = close
