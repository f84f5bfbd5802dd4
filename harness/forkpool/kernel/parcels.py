"""Handing bytes of any size, and descriptors, to another process without waiting for it.

The bytes go into files in memory, and their descriptors go through a Unix socket. The kernel keeps what is in flight,
also if the sender dies. `ulimit -f` bounds such a file like any other, so there are as many as it takes.
"""

from __future__ import annotations

import os
import resource
import socket
import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence

from forkpool.kernel import linux

_BEGIN, _FILES, _DESCRIPTORS, _END = b"<", b"f", b"d", b">"
_MOST_DESCRIPTORS = 32  # in one message
_NEVER_WAIT = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
_CLOSE_ON_EXEC = int(socket.MSG_CMSG_CLOEXEC)
_TRUNCATED = int(socket.MSG_CTRUNC)
_ROOM = socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS)


def largest_file() -> int:
    """The bytes that this process may put in one file."""
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return sys.maxsize if limit < 0 else limit


class Socket(socket.socket):
    """Closed by its last reference, because another thread may be using it."""

    def __del__(self) -> None:
        self.close()


def socket_pair() -> tuple[Socket, int]:
    """Our end, and the descriptor for the other process."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    return adopt(ours.detach()), theirs.detach()


def adopt(descriptor: int) -> Socket:
    end = Socket(socket.AF_UNIX, socket.SOCK_SEQPACKET, 0, descriptor)
    end.setblocking(False)  # whatever `setdefaulttimeout` says
    return end


def send_message(end: socket.socket, message: bytes, descriptors: Sequence[int] = ()) -> None:
    extras = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", descriptors))] if descriptors else []
    end.sendmsg([message], extras, _NEVER_WAIT)


def receive_message(end: socket.socket) -> tuple[bytes, list[int] | None]:
    """A short message and its descriptors, or None for those if this process has no room for them."""
    message, extras, flags, _ = end.recvmsg(64, _ROOM, _CLOSE_ON_EXEC)
    descriptors = memoryview(extras[0][2]).cast("i").tolist() if extras else []
    if flags & _TRUNCATED:
        close_all(descriptors)
        return message, None
    return message, descriptors


def close_all(descriptors: Iterable[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def send(end: socket.socket, parts: Iterable[bytes], descriptors: Sequence[int] = ()) -> None:
    send_message(end, _BEGIN)
    files: list[int] = []
    try:
        for piece, starts_a_file in _pieces(parts, max(1, largest_file())):
            if starts_a_file:
                if len(files) == _MOST_DESCRIPTORS:
                    send_message(end, _FILES, files)
                    while files:
                        os.close(files.pop())
                files.append(linux.memory_descriptor())
            while piece:
                piece = piece[os.write(files[-1], piece) :]
        send_message(end, _FILES, files)
    finally:
        close_all(files)
    for start in range(0, len(descriptors), _MOST_DESCRIPTORS):
        send_message(end, _DESCRIPTORS, descriptors[start : start + _MOST_DESCRIPTORS])
    send_message(end, _END)


def _pieces(parts: Iterable[bytes], file_bytes: int) -> Iterator[tuple[memoryview, bool]]:
    written = 0
    for part in parts:
        rest = memoryview(part)
        while rest:
            room = file_bytes - written % file_bytes
            piece, rest = rest[:room], rest[room:]
            yield piece, room == file_bytes
            written += len(piece)


def receive(end: socket.socket) -> tuple[bytes, list[int]]:
    """The next parcel, which must have been sent already. One whose sending failed halfway is passed over."""
    pieces: list[bytes] = []
    descriptors: list[int] = []
    while True:
        kind, received = receive_message(end)
        if received is None or not kind:
            raise OSError("a parcel did not arrive whole: this process may be out of descriptors")
        if kind == _END:
            return b"".join(pieces), descriptors
        if kind == _BEGIN:
            pieces.clear()
        elif kind == _DESCRIPTORS:
            descriptors += received
        else:
            for descriptor in received:
                with open(descriptor, "rb", buffering=0) as file:
                    file.seek(0)
                    pieces.append(file.read())
