"""A pipeline's producer: its process, and the socket on which it sends items and gets credit for more.

Each item goes out in its own write, with its cursor, before the next is made. The kernel keeps what was written even
if the writer dies, so the owner knows exactly the last item that it got, and drops a half-written one.
"""

from __future__ import annotations

import os
import pickle
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Callable

from forkpool.options import check_callable
from forkpool.services.service import JobSeat, entry_point, run_job, stopping
from forkpool.supervision.child import Child
from forkpool.transport.failures import RemoteFailure
from forkpool.transport.pickling import Codec

_ITEM = struct.Struct("?QI")  # whether it is an item rather than a failure to pickle one; its size; its cursor's size
_NUMBER = struct.Struct("Q")  # to the producer: the size of its cursor, the cursor itself, and then grants of credit
_CURSOR_BYTES = 1 << 15  # it must fit in an empty socket
_READ_BYTES = 1 << 18


class Resumable:
    """A producer that takes one argument: the cursor after which to go on.

    That is `start` at first. After a crash it is `cursor(item)` of the last item that reached the queue.
    """

    def __init__(self, producer: Any, cursor: Callable[[Any], Any], start: Any = None) -> None:
        entry_point("a producer", producer)
        check_callable("cursor", cursor)
        self.producer = producer
        self.cursor = cursor
        self.start = start


def produce(job: Any, codec: Codec, child: Child) -> int:
    """The producer's process."""
    resumable = job if isinstance(job, Resumable) else None
    producer = job if resumable is None else resumable.producer
    connection = socket.socket(fileno=child.descriptors[0])
    connection.setblocking(True)
    reader = connection.makefile("rb")

    def number() -> int:
        return int(_NUMBER.unpack(reader.read(_NUMBER.size))[0])

    def body() -> None:
        run, cursor = entry_point("a producer", producer), reader.read(number())
        items = run() if resumable is None else run(pickle.loads(cursor) if cursor else resumable.start)
        credit = number()
        for item in items:
            cursor = b"" if resumable is None else codec.dumps(resumable.cursor(item))
            if len(cursor) > _CURSOR_BYTES:
                raise ValueError(f"a cursor must pickle to at most {_CURSOR_BYTES} bytes, not {len(cursor)}")
            try:
                whole, pickled = True, codec.dumps(item)
            except Exception as error:
                whole, pickled = False, codec.dumps(RemoteFailure(error, codec.dumps))
            connection.sendall(_ITEM.pack(whole, len(pickled), len(cursor)) + pickled + cursor)
            credit = credit - 1 or number()  # before the next item is taken from its source, where it is safe
            if stopping():
                break

    return run_job(child, producer, body)


class ProducerSeat(JobSeat):
    """The owner's side."""

    def __init__(self, index: int, resumable: bool, allowance: int) -> None:
        super().__init__(index, index, f"producer {index}")
        self.resumable = resumable
        self.unfinished = 0  # of its items, whichever of its processes sent them
        self.connection: socket.socket | None = None
        self._allowance = allowance
        self._credit = 0  # granted to the present process, and not yet seen used
        self._cursor = b""
        self._received = bytearray()
        self._theirs: socket.socket | None = None

    def connect(self) -> int:
        """Returns the descriptor for a new process."""
        self.connection, self._theirs = socket.socketpair()
        self.connection.setblocking(False)
        self.connection.sendall(_NUMBER.pack(len(self._cursor)) + self._cursor)
        self.grant()
        return os.dup(self._theirs.fileno())  # we hold it too, so a death is never mistaken for the end of the data

    def disconnect(self) -> None:
        for end in (self.connection, self._theirs):
            if end is not None:
                end.close()
        self.connection = self._theirs = None
        self._credit = 0
        self._received.clear()

    def grant(self) -> None:
        room = self._allowance - self.unfinished - self._credit
        if room > 0 and self.connection is not None:
            with suppress(BlockingIOError):  # it has plenty of grants to read, and we try again as it uses them
                self.connection.send(_NUMBER.pack(room))
                self._credit += room

    def receive(self) -> Iterator[tuple[bool, bytes]]:
        """Every whole item that has come. Credit bounds how many that can be."""
        if self.connection is None:
            return
        received, start = self._received, 0
        with suppress(BlockingIOError):
            while data := self.connection.recv(_READ_BYTES):
                received += data
        while len(received) - start >= _ITEM.size:
            whole, item_bytes, cursor_bytes = _ITEM.unpack_from(received, start)
            middle = start + _ITEM.size + item_bytes
            if middle + cursor_bytes > len(received):
                break
            item = bytes(received[start + _ITEM.size : middle])
            start = middle + cursor_bytes
            if self.resumable:
                self._cursor = bytes(received[middle:start])
                self.setbacks = self.crashes = 0
            self._credit -= 1
            yield whole, item
        del received[:start]
