"""The backend is a right HTTP/1.1 server, so that no proxy is blamed for its faults."""

import http.client
import pickle
import socket

import pytest

from forkcheck.driver.service import backend
from forkcheck.driver.service.listener import Listener
from forkcheck.driver.tasks import Order

CALL = pickle.dumps((None, (7,) * len(Order._fields)))
SIZED = b"Content-Length: %d\r\n\r\n" % len(CALL)


@pytest.fixture
def client(workdir, monkeypatch):
    monkeypatch.setattr(backend, "_perform", lambda order, worker: order.number)
    listener = Listener("backend", backend.serve)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect("backend")
        yield connection
    listener.close()


def answer(client):
    with http.client.HTTPResponse(client) as response:
        response.begin()
        return pickle.loads(response.read()) if response.status == 200 else response.status


def test_one_connection_carries_sized_chunked_and_expected_bodies(client):
    client.sendall(b"POST / HTTP/1.1\r\n" + SIZED + CALL)
    assert answer(client) == 7
    chunks = b"2;a=b\r\n%b\r\n%x\r\n%b\r\n0\r\nA: trailer\r\n\r\n" % (CALL[:2], len(CALL) - 2, CALL[2:])
    client.sendall(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks)
    assert answer(client) == 7
    client.sendall(b"POST / HTTP/1.1\r\nExpect: 100-continue\r\n" + SIZED)
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(CALL)
    assert answer(client) == 7


@pytest.mark.parametrize("head", [b"POST / HTTP/1.0\r\n", b"POST / HTTP/1.1\r\nConnection: close\r\n"])
def test_a_client_may_write_after_the_last_answer(client, head):
    client.sendall(head + SIZED + CALL)
    assert (answer(client), client.recv(1)) == (7, b"")
    assert client.send(b"\r\n") == 2


def test_a_damaged_body_is_refused(client):
    client.sendall(b"POST / HTTP/1.1\r\n" + SIZED + bytes(len(CALL)))
    assert answer(client) == 400
