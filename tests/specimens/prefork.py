"""A sound `multiprocessing.Pool` look-alike in the shape of the classic pool: a fresh consumer for each task.

A foreman thread keeps N consumers forked, and blocks in `wait()`. They all read one queue, in which each message is
the end of a private socket. N courier threads each take a job, put such an end into the queue, and talk over it.
"""

from __future__ import annotations

import functools
import os
import pickle
import queue
import socket
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import closing, suppress
from typing import Any, Callable

import jobs
from channel import Channel
from jobs import Job, WorkerLost

_MOST_CRASHES_FOR_EACH_CONSUMER = 10
"""In a row. After that the foreman gives up, and every task fails."""


class Promise:
    def __init__(self, future: Future[Any]) -> None:
        self.future = future

    def get(self, timeout: float | None = None) -> Any:
        return self.future.result(timeout)


class Prefork:
    def __init__(self, workers: int, initializer: Callable[[], object] | None = None) -> None:
        self.size = workers
        self.initializer = initializer
        self.owner = os.getpid()
        self.jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self.entrance, self.exit = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.fork_lock = threading.Lock()
        """No consumer may inherit another's end of a private socket, or that one's death would go unseen."""
        self.running = self.crashes = 0
        self.closed = self.drained = False
        self.couriers_left = workers
        self.threads = [threading.Thread(target=each, daemon=True) for each in [self.oversee, *[self.carry] * workers]]
        for thread in self.threads:
            thread.start()

    # In the caller's threads.

    def apply_async(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...] = (),
        callback: Callable[[Any], object] = id,
        error_callback: Callable[[BaseException], object] = id,
    ) -> Promise:
        if self.closed:
            raise ValueError("the pool is closed")
        job = Job(functools.partial(function, *arguments))
        job.future.add_done_callback(
            lambda done: error_callback(error) if (error := done.exception()) else callback(done.result())
        )
        self.jobs.put(job)
        return Promise(job.future)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        return list(self.imap(function, items))

    def imap(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        promises = [self.apply_async(function, (item,)) for item in items]
        return (promise.get() for promise in promises)

    def imap_unordered(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        futures = [self.apply_async(function, (item,)).future for item in items]
        return (future.result() for future in as_completed(futures))

    def close(self) -> None:
        self.closed = True
        for _ in range(self.size):
            self.jobs.put(None)

    def join(self) -> None:
        for thread in self.threads:
            thread.join()
        self.entrance.close()

    # In a courier.

    def carry(self) -> None:
        for job in iter(self.jobs.get, None):
            try:
                reply = self.exchange(pickle.dumps(job.call))
            except (EOFError, ConnectionError):
                job.future.set_exception(WorkerLost())
            except Exception as error:
                job.future.set_exception(error)
            else:
                job.settle(reply)
        with self.fork_lock:
            self.couriers_left -= 1
            if not self.couriers_left:
                self.drained = True
                self.entrance.shutdown(socket.SHUT_WR)

    def exchange(self, request: bytes) -> bytes:
        with self.fork_lock:
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(self.entrance, [b"!"], [theirs.fileno()])
        with closing(Channel(ours)) as channel:
            channel.send(request)
            return channel.receive()

    # In the foreman.

    def oversee(self) -> None:
        while self.goes_on():
            try:
                self.fork_consumer()
            except OSError:
                self.crashes += 1
            else:
                self.running += 1
                self.throttle()
        self.turn_away()
        with suppress(ChildProcessError):
            while True:
                os.wait()

    def goes_on(self) -> bool:
        return not self.drained and self.crashes < _MOST_CRASHES_FOR_EACH_CONSUMER * self.size

    def fork_consumer(self) -> None:
        with self.fork_lock:
            jobs.fork(self.consume)

    def throttle(self) -> None:
        if self.running == self.size:
            self.wait_for_one()

    def wait_for_one(self) -> None:
        _, status = os.wait()
        self.running -= 1
        self.crashes = self.crashes + 1 if status else 0

    def turn_away(self) -> None:
        """Idle consumers leave, and couriers learn that no other will come."""
        with self.exit:
            self.exit.shutdown(socket.SHUT_RDWR)

    # In a consumer.

    def consume(self) -> None:
        self.follow_owner()
        if self.initializer:
            self.initializer()
        for descriptor in socket.recv_fds(self.exit, 1, 1)[1]:
            os.set_inheritable(descriptor, False)
            channel = Channel(socket.socket(fileno=descriptor))
            channel.send(jobs.perform(channel.receive()))

    def follow_owner(self) -> None:
        jobs.die_with(self.owner)
