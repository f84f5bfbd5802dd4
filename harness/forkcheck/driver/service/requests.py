"""Tasks as requests to a server, by HTTP or FastCGI. Each has a connection of its own."""

from __future__ import annotations

import http.client
import os
import pickle
import socket
import struct
import threading
from concurrent.futures import Future
from typing import Any

from forkcheck.driver.service import backend, work
from forkcheck.driver.service.listener import Listener

_QUEUED_REQUESTS = 8
"""How many may wait in the socket's backlog, beyond one for each worker."""

_RECORD = struct.Struct(">BBHHBx")
_BEGIN, _END, _PARAMETERS, _INPUT, _OUTPUT = 1, 3, 4, 5, 6
_RESPONDER = struct.pack(">H6x", 1)
_MOST_BYTES = 0xFFFF


class Requests:
    def __init__(self, folder: str, protocol: str, workers: int) -> None:
        self.workers = workers
        self._folder = folder
        self._protocol = protocol
        self._changed = threading.Condition()
        self._open: set[Future[object]] = set()
        self._backend = Listener(os.path.join(folder, work.BACKEND), backend.serve)

    def send(self, call: object, timeout: float | None) -> Future[object]:
        future: Future[object] = Future()
        with self._changed:
            self._changed.wait_for(lambda: len(self._open) < self.workers + _QUEUED_REQUESTS)
            threading.Thread(target=self._exchange, args=(call, future), daemon=True).start()
            self._open.add(future)
        return future

    def wait_for(self, future: Future[object]) -> None:
        future.exception()

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._open)

    def close(self) -> None:
        self._backend.close()

    def _exchange(self, call: object, future: Future[object]) -> None:
        try:
            body = pickle.dumps(call)
            with socket.socket(socket.AF_UNIX) as server:
                server.connect(os.path.join(self._folder, work.SOCKET))
                answer = _by_http(server, body) if self._protocol == "http" else _by_fastcgi(server, body, self._folder)
            value, error = pickle.loads(answer)
        except Exception as failure:
            value, error = None, failure
        with self._changed:
            self._open.discard(future)
            self._changed.notify_all()
        settle(future, value, error)


def settle(future: Future[object], value: object, error: Any) -> None:
    if error:
        future.set_exception(error)
    else:
        future.set_result(value)


def _by_http(server: socket.socket, body: bytes) -> bytes:
    connection = http.client.HTTPConnection("forkcheck")
    connection.sock = server
    connection.request("POST", "/", body, {"Connection": "close"})
    with connection.getresponse() as response:
        if response.status != http.HTTPStatus.OK:
            raise ConnectionError(f"the server answers {response.status} {response.reason}")
        return response.read()


def _by_fastcgi(server: socket.socket, body: bytes, folder: str) -> bytes:
    script = os.path.join(folder, "index.php")
    parameters = {"REQUEST_METHOD": "POST", "SCRIPT_FILENAME": script, "CONTENT_LENGTH": str(len(body))}
    pairs = ((name.encode(), os.fsencode(value)) for name, value in parameters.items())
    packed = b"".join(_length(name) + _length(value) + name + value for name, value in pairs)
    server.sendall(_record(_BEGIN, _RESPONDER) + _stream(_PARAMETERS, packed) + _stream(_INPUT, body))
    output = bytearray()
    with server.makefile("rb") as records:
        while len(header := records.read(_RECORD.size)) == _RECORD.size:
            _, kind, _, size, padding = _RECORD.unpack(header)
            content = records.read(size + padding)[:size]
            output += content if kind == _OUTPUT else b""
            if kind == _END:
                head, _, answer = bytes(output).partition(b"\r\n\r\n")
                if b"Status:" in head:
                    raise ConnectionError(f"the server answers {head.splitlines()[0].decode(errors='replace')}")
                return answer
    raise ConnectionError("the server closed the connection before the end of its answer")


def _length(text: bytes) -> bytes:
    return struct.pack(">I", len(text) | 1 << 31)


def _record(kind: int, content: bytes) -> bytes:
    return _RECORD.pack(1, kind, 1, len(content), 0) + content


def _stream(kind: int, content: bytes) -> bytes:
    parts = [content[start : start + _MOST_BYTES] for start in range(0, len(content), _MOST_BYTES)]
    return b"".join(_record(kind, part) for part in [*parts, b""])
