"""Tasks as HTTP requests: a WSGI application that runs them, and its client.

Requests carry pickles, so nobody else may reach the server. Its Unix socket is unlinked as soon as it is bound, and the
client connects through a descriptor of the nameless file. That also leaves nothing on disk, however the run ends.
"""

from __future__ import annotations

import http.client
import os
import pickle
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from forkcheck.driver.adapter import Function

_QUEUED_REQUESTS = 8
"""How many may wait in the socket's backlog, beyond one for each worker."""


def application(environ: dict[str, Any], start_response: Callable[..., object]) -> Iterator[bytes]:
    """The first byte of the answer says that the request has been taken up."""
    body = environ["wsgi.input"].read()
    start_response("200 OK", [])
    yield b"."
    try:
        function, argument = pickle.loads(body)
        answer = pickle.dumps((function(argument), None))
    except Exception as error:
        answer = pickle.dumps((None, error))
    yield answer


class Client:
    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._changed = threading.Condition()
        self._open: set[Future[object]] = set()
        self._queued: set[Future[object]] = set()

    def listen(self) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        with tempfile.TemporaryDirectory(prefix="forkcheck-") as folder:
            # A socket's path has room for only 107 bytes.
            place = os.open(folder, os.O_PATH)
            listener.bind(path := f"/proc/self/fd/{place}/socket")
            self._address = os.open(path, os.O_PATH)
            os.close(place)
        listener.listen(socket.SOMAXCONN)
        return listener

    def request(self, function: Function, argument: object) -> Future[object]:
        future: Future[object] = Future()
        connection = http.client.HTTPConnection("forkcheck")
        connection.sock = socket.socket(socket.AF_UNIX)
        with self._changed:
            self._changed.wait_for(lambda: len(self._open) < self.workers + _QUEUED_REQUESTS)
            connection.sock.connect(f"/proc/self/fd/{self._address}")
            threading.Thread(
                target=self._exchange, args=(connection, (function, argument), future), daemon=True
            ).start()
            self._open.add(future)
            self._queued.add(future)
        return future

    def wait_until_taken_up(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._queued)

    def close(self) -> None:
        if self._address >= 0:
            os.close(self._address)
            self._address = -1

    def _exchange(self, connection: http.client.HTTPConnection, call: object, future: Future[object]) -> None:
        try:
            connection.request("POST", "/", pickle.dumps(call))
            with connection.getresponse() as response:
                self._strike_off(future, self._queued)
                if response.status != http.HTTPStatus.OK:
                    raise ConnectionError(f"the server answers {response.status} {response.reason}")
                value, error = pickle.loads(response.read()[1:])
        except Exception as failure:
            value, error = None, failure
        connection.close()
        self._strike_off(future, self._queued, self._open)
        if error:
            future.set_exception(error)
        else:
            future.set_result(value)

    def _strike_off(self, future: Future[object], *registers: set[Future[object]]) -> None:
        with self._changed:
            for register in registers:
                register.discard(future)
            self._changed.notify_all()
