"""A prefork WSGI server: python server.py SOCKET WORKERS MODULE:APP. TERM stops it, and HUP replaces its workers."""

import http.client
import os
import pkgutil
import select
import signal
import socket
import sys
from contextlib import suppress

SIGNALS = {signal.SIGCHLD, signal.SIGHUP, signal.SIGTERM}


def answer(connection, app):
    with connection, connection.makefile("rb") as request:
        request.readline()
        environ = {"wsgi.input": request, "CONTENT_LENGTH": http.client.parse_headers(request)["Content-Length"]}
        body = b"".join(app(environ, lambda status, headers: None))
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))


def start_worker(listener, app, leashes):
    """A worker leaves, between two requests, once the master has closed its pipe."""
    reading, writing = os.pipe()
    if pid := os.fork():
        os.close(reading)
        leashes[pid] = writing
        return
    for leash in (writing, *leashes.values()):
        os.close(leash)
    while reading not in select.select([reading, listener], [], [])[0]:
        with suppress(OSError):
            answer(listener.accept()[0], app)
    os._exit(0)


def main(path, size, app):
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen()
    listener.setblocking(False)
    leashes, received = {}, None
    while received != signal.SIGTERM:
        while len(leashes) < size:
            start_worker(listener, app, leashes)
        received = signal.sigwait(SIGNALS)
        while leashes and received != signal.SIGCHLD:
            os.close(leashes.popitem()[1])
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, 0 if received == signal.SIGTERM else os.WNOHANG)[0]:
                if pid in leashes:
                    os.close(leashes.pop(pid))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), pkgutil.resolve_name(sys.argv[3]))
