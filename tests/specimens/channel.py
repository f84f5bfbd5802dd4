"""Whole messages over one end of a socket pair."""

from __future__ import annotations

import ctypes
import socket
import struct
from contextlib import suppress

HEADER = struct.Struct("!Q")


class Truncated(EOFError):
    """The other end went away in the middle of a message."""


class Channel:
    def __init__(self, end: socket.socket) -> None:
        self.end = end

    def fileno(self) -> int:
        return self.end.fileno()

    def send(self, message: bytes) -> None:
        self.write(HEADER.pack(len(message)))
        self.write(message)

    def write(self, data: bytes) -> None:
        self.end.sendall(data)

    def receive(self) -> bytes:
        (size,) = HEADER.unpack(self.read(HEADER.size))
        try:
            return self.read(size)
        except EOFError:
            raise Truncated from None

    def read(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (piece := self.read_some(size - len(data))):
                raise EOFError
            data += piece
        return bytes(data)

    def read_some(self, most: int) -> bytes:
        with suppress(ConnectionResetError):
            return self.end.recv(most)
        return b""

    def close(self) -> None:
        """The other end sees the end of the stream, even if forked processes have copies of this one."""
        with suppress(OSError):
            self.end.shutdown(socket.SHUT_RDWR)
        self.end.close()


def pidfd_of(pid: int) -> int:
    """Some builds of Python lack `os.pidfd_open`."""
    return int(ctypes.CDLL(None).syscall(434, pid, 0))
