"""Does the tasks of workers that run no Python. Such a worker passes its request on, and waits for the answer.

The kernel says which process has connected, and the task's start and end are put down to that one.
"""

from __future__ import annotations

import http.client
import pickle
import socket
import struct
import time

from forkcheck.driver.journal import NEVER, Journal
from forkcheck.driver.tasks import Order, TaskError, right_value

_CREDENTIALS = struct.Struct("3i")


def serve(connection: socket.socket) -> None:
    worker, _, _ = _CREDENTIALS.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size))
    with connection.makefile("rb") as request:
        request.readline()
        size = int(http.client.parse_headers(request).get("Content-Length", 0))
        call = request.read(size)
    if call and len(call) == size:
        answer = pickle.dumps(_perform(Order._make(pickle.loads(call)[1]), worker))
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(answer), answer))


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
