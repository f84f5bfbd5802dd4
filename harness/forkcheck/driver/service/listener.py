"""The owner's own socket, to which a service's workers connect."""

from __future__ import annotations

import contextlib
import os
import socket
import threading
from collections.abc import Callable


class Listener:
    """It serves each connection in a thread."""

    def __init__(self, path: str, serve: Callable[[socket.socket], None]) -> None:
        self._path, self._serve = path, serve
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.bind(path)
        self._socket.listen(socket.SOMAXCONN)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve_one, args=(self._socket.accept()[0],), daemon=True).start()

    def _serve_one(self, connection: socket.socket) -> None:
        # The worker may be killed at any moment.
        with connection, contextlib.suppress(OSError):
            self._serve(connection)

    def close(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()
        os.unlink(self._path)
