"""A sound `Executor` with resident workers, in methods so small that a specimen can spoil just one.

One thread, the manager, forks, feeds and reaps. A worker is forked only for a waiting task, which its death costs,
so workers that die at start cannot cause a storm. Work that is pending when the interpreter exits is dropped.
"""

from __future__ import annotations

import functools
import os
import pickle
import select
import socket
import threading
from collections import deque
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Callable

import jobs
from channel import Channel
from jobs import Job, WorkerLost


@dataclass(eq=False)
class Worker:
    pid: int
    channel: Channel
    job: Job | None = None
    replies: int = 0


class Resident(Executor):
    channel_class = Channel
    max_tasks: int | None = None
    retries = 0

    def __init__(self, workers: int, initializer: Callable[[], object] | None = None) -> None:
        self.size = workers
        self.initializer = initializer
        self.owner = os.getpid()
        self.workers: list[Worker] = []
        self.backlog: deque[Job] = deque()
        self.lock = threading.RLock()
        self.closing = False
        self.bell, self.bell_rope = socket.socketpair()
        self.prepare()
        self.manager = threading.Thread(target=self.manage, daemon=True)
        self.manager.start()

    def prepare(self) -> None:
        """For a subclass to set up its own state before the manager starts."""

    # In the caller's threads.

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        job = Job(functools.partial(function, *arguments, **keywords))
        with self.lock:
            if self.closing:
                raise RuntimeError("the pool is shut down")
            self.enqueue(job)
        return job.future

    def enqueue(self, job: Job) -> None:
        self.backlog.append(job)
        self.ring()

    def ring(self) -> None:
        # The bell may be full of rings already, or closed by a manager that has finished.
        with suppress(OSError):
            self.bell_rope.send(b"!", socket.MSG_DONTWAIT)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self.announce_closing()
        for job in self.backlog.copy() if cancel_futures else ():
            job.future.cancel()
        if wait:
            self.manager.join()

    def announce_closing(self) -> None:
        with self.lock:
            self.closing = True
            self.ring()

    # In the manager.

    def manage(self) -> None:
        self.dispatch()
        while not self.is_finished():
            self.listen()
            self.dispatch()
        for worker in self.workers.copy():
            self.dismiss(worker)
        self.release()

    def is_finished(self) -> bool:
        return self.closing and not self.backlog and not any(worker.job for worker in self.workers)

    def dispatch(self) -> None:
        while self.backlog and (self.idle_worker() or self.has_room()):
            job = self.backlog.popleft()
            if self.claim(job):
                self.start(job)

    def idle_worker(self) -> Worker | None:
        return next((worker for worker in self.workers if not worker.job), None)

    def has_room(self) -> bool:
        return len(self.workers) < self.size

    def claim(self, job: Job) -> bool:
        return job.future.running() or job.future.set_running_or_notify_cancel()

    def start(self, job: Job) -> None:
        try:
            request = pickle.dumps(job.call)
        except Exception as error:
            job.future.set_exception(error)
            return
        try:
            worker = self.idle_worker() or self.spawn()
        except OSError as error:
            self.spawn_failed(job, error)
        else:
            self.assign(worker, job, request)

    def spawn(self) -> Worker:
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                worker = Worker(self.fork(self.channel_class(theirs)), self.channel_class(ours))
            except OSError:
                ours.close()
                raise
        self.workers.append(worker)
        return worker

    def fork(self, channel: Channel) -> int:
        return jobs.fork(lambda: self.work(channel))

    def spawn_failed(self, job: Job, error: OSError) -> None:
        job.future.set_exception(error)

    def assign(self, worker: Worker, job: Job, request: bytes) -> None:
        worker.job = job
        job.attempts += 1
        try:
            worker.channel.send(request)
        except OSError:
            self.send_failed(worker)

    def send_failed(self, worker: Worker) -> None:
        self.bury(worker)

    def listen(self) -> None:
        ready = self.wait_for([self.bell, *(worker.channel for worker in self.workers)])
        if self.bell in ready:
            self.hush()
        for worker in [worker for worker in self.workers if worker.channel in ready]:
            self.hear(worker)

    def wait_for(self, sources: list[Any]) -> list[Any]:
        return select.select(sources, [], [])[0]

    def hush(self) -> None:
        with suppress(BlockingIOError):
            self.bell.recv(4096, socket.MSG_DONTWAIT)

    def hear(self, worker: Worker) -> None:
        try:
            reply = worker.channel.receive()
        except EOFError as error:
            self.hung_up(worker, error)
            return
        job, worker.job = worker.job, None
        worker.replies += 1
        assert job
        self.deliver(job, reply)
        if worker.replies == self.max_tasks:
            self.retire(worker)

    def hung_up(self, worker: Worker, error: EOFError) -> None:
        self.bury(worker)

    def deliver(self, job: Job, reply: bytes) -> None:
        job.settle(reply)

    def bury(self, worker: Worker) -> None:
        self.forget(worker)
        self.reap(worker)
        if worker.job:
            self.lose(worker.job)

    def lose(self, job: Job) -> None:
        if job.attempts <= self.retries:
            self.backlog.appendleft(job)
        else:
            job.future.set_exception(WorkerLost())

    def retire(self, worker: Worker) -> None:
        self.dismiss(worker)

    def dismiss(self, worker: Worker) -> None:
        self.forget(worker)
        self.reap(worker)

    def forget(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.channel.close()

    def reap(self, worker: Worker) -> None:
        os.waitpid(worker.pid, 0)

    def release(self) -> None:
        with self.lock:
            self.bell.close()
            self.bell_rope.close()

    # In a worker.

    def work(self, channel: Channel) -> None:
        self.follow_owner()
        self.set_up(channel)
        with suppress(EOFError):
            while True:
                self.serve(channel)

    def follow_owner(self) -> None:
        jobs.die_with(self.owner)

    def set_up(self, channel: Channel) -> None:
        if self.initializer:
            self.initializer()

    def serve(self, channel: Channel) -> None:
        self.reply(channel, jobs.perform(channel.receive()))

    def reply(self, channel: Channel, reply: bytes) -> None:
        channel.send(reply)


class Replenishing(Resident):
    """Retires a worker after two tasks, and forks its successor without waiting for work."""

    max_tasks = 2

    def retire(self, worker: Worker) -> None:
        super().retire(worker)
        with suppress(OSError):
            self.spawn()


class Retrying(Resident):
    retries = 1
