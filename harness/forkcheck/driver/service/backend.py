"""Does the tasks of workers that run no Python. Such a worker passes its request on, and waits for the answer.

The kernel says which process has connected, and the task's start and end are put down to that one.
"""

from __future__ import annotations

import pickle
import socket
import struct
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, cast

from forkcheck.driver.journal import NEVER, Journal
from forkcheck.driver.tasks import Order, TaskError, right_value

_CREDENTIALS = struct.Struct("3i")
_READ_BYTES = 4096


def serve(connection: socket.socket) -> None:
    _Exchanges(connection, "", cast(Any, None))
    # A client may write once more after it has the answer, and would get EPIPE from a closed socket.
    connection.shutdown(socket.SHUT_WR)
    while connection.recv(_READ_BYTES):
        pass


class _Exchanges(BaseHTTPRequestHandler):
    """Its base class sees to keep-alive and `Expect`."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        try:
            order = Order._make(pickle.loads(self._body())[1])
        except Exception:
            self.send_error(HTTPStatus.BAD_REQUEST, "The body is not the one that forkcheck sent")
            return
        peer = self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        self._answer(pickle.dumps(_perform(order, _CREDENTIALS.unpack(peer)[0])))

    def do_GET(self) -> None:
        """A proxy's health check."""
        self._answer(b"")

    do_HEAD = do_OPTIONS = do_GET

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        while self.rfile.readline().strip():
            pass  # A trailer.
        return b"".join(chunks)

    def _answer(self, body: bytes) -> None:
        """In one write, so that a worker has either all of a short answer or none."""
        lifetime = b"close" if self.close_connection else b"keep-alive"
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nConnection: %b\r\nContent-Length: %d\r\n\r\n%b" % (lifetime, len(body), body)
        )

    def log_message(self, format: str, *args: Any) -> None:
        """The report's output is the service's alone."""


def _perform(order: Order, worker: int) -> tuple[object, Exception | None]:
    journal = Journal.at(order.events)
    journal.rows("started", (order.number,), worker, mark=order.mark_start)
    if order.kind in ("meet", "block"):
        journal.wait_at(order.gate if order.kind == "meet" else NEVER)
    time.sleep(order.seconds)
    journal.rows("done", (order.number,), worker, mark=order.mark_end)
    if order.kind == "raise":
        return None, TaskError(f"task {order.number} fails on purpose")
    return right_value(order), None
