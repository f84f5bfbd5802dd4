"""Pools in which a call never returns."""

from __future__ import annotations

import atexit
import multiprocessing
import os
import pickle
import signal
import socket
from contextlib import suppress
from typing import Any

import jobs
from channel import HEADER, Channel, pidfd_of
from jobs import Job
from resident import Replenishing, Resident, Worker


class TrustsReplies(Resident):
    """A reply that cannot be unpickled ends the manager."""

    def deliver(self, job: Job, reply: bytes) -> None:
        pickle.loads(reply)
        super().deliver(job, reply)


class BlockingBell(Resident):
    """A submit that finds the bell full waits with the lock held, which the manager takes before it listens."""

    def enqueue(self, job: Job) -> None:
        self.backlog.append(job)
        self.bell_rope.send(b"!")

    def is_finished(self) -> bool:
        with self.lock:
            return super().is_finished()


class SwallowsBrokenPipe(Resident):
    """Leaves a worker that died as its task was sent to the next round, and forgets the task."""

    def send_failed(self, worker: Worker) -> None:
        worker.job = None


class DropsTaskOnFailedFork(Resident):
    """Means to try the fork again later, but has already taken the task off the backlog."""

    def spawn_failed(self, job: Job, error: OSError) -> None:
        pass


class SharedReplyLock(Resident):
    """Workers reply under one lock, and one that is killed there takes it along."""

    def prepare(self) -> None:
        self.reply_lock = multiprocessing.get_context("fork").Lock()

    def reply(self, channel: Channel, reply: bytes) -> None:
        with self.reply_lock:
            super().reply(channel, reply)


class HoldsBothEnds(Resident):
    """Learns of deaths from pidfds and keeps the worker's end open, so half a message blocks it for good."""

    def prepare(self) -> None:
        self.kept: dict[int, tuple[socket.socket, int]] = {}

    def fork(self, channel: Channel) -> int:
        pid = super().fork(channel)
        self.kept[pid] = channel.end.dup(), pidfd_of(pid)
        return pid

    def wait_for(self, sources: list[Any]) -> list[Any]:
        ready = super().wait_for([*sources, *(sentinel for _, sentinel in self.kept.values())])
        for worker in self.workers.copy():
            if self.kept[worker.pid][1] in ready and worker.channel not in ready:
                self.bury(worker)
        return ready

    def reap(self, worker: Worker) -> None:
        end, sentinel = self.kept.pop(worker.pid)
        end.close()
        os.close(sentinel)
        super().reap(worker)


class WaitsForGreeting(Resident):
    """Waits for each new worker to greet it through a pipe that they all share, and so misses a death before that."""

    def prepare(self) -> None:
        self.greetings = socket.socketpair()

    def fork(self, channel: Channel) -> int:
        pid = super().fork(channel)
        self.greetings[0].recv(1)
        return pid

    def set_up(self, channel: Channel) -> None:
        self.greetings[1].send(b"!")
        super().set_up(channel)


class _WritingOnce(Channel):
    def write(self, data: bytes) -> None:
        self.end.send(data)


class ShortWrite(Resident):
    """Takes a blocking write to be complete, which it is unless a signal comes in the middle."""

    channel_class = _WritingOnce


class HushesLate(Resident):
    """Empties the bell after it has looked at the backlog, and so sleeps through a submit between the two."""

    def hush(self) -> None:
        pass

    def dispatch(self) -> None:
        super().dispatch()
        super().hush()


class RingsBeforeClosing(Resident):
    """Wakes the manager before it sets the flag that the manager is to see."""

    def announce_closing(self) -> None:
        self.ring()
        with self.lock:
            self.closing = True


class TermAtStart(Replenishing):
    """Stops workers by SIGTERM, which a new one hands to the owner's handler until it has reset that."""

    def dismiss(self, worker: Worker) -> None:
        os.kill(worker.pid, signal.SIGTERM)
        self.reap(worker)
        self.forget(worker)

    def set_up(self, channel: Channel) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        super().set_up(channel)


class BuriesTwice(Resident):
    """Leaves a worker that it could not reach on the list, and the second wait for it ends the manager."""

    def send_failed(self, worker: Worker) -> None:
        self.reap(worker)


class LockedHeartbeat(Resident):
    """Workers send a heartbeat under one lock, which is held for a single write that cannot block."""

    def prepare(self) -> None:
        self.heartbeats = socket.socketpair()
        self.heartbeat_lock = multiprocessing.get_context("fork").Lock()

    def reply(self, channel: Channel, reply: bytes) -> None:
        with self.heartbeat_lock, suppress(BlockingIOError):
            self.heartbeats[1].send(b"!", socket.MSG_DONTWAIT)
        super().reply(channel, reply)


class _Tagged(Channel):
    def send(self, message: bytes) -> None:
        self.write(b"M")
        super().send(message)

    def receive(self) -> bytes:
        self.read(1)
        (size,) = HEADER.unpack(self.read_some(HEADER.size))
        return self.read(size)


class TrustsHeader(Resident):
    """Expects a length after each tag, so a death between those two writes ends the manager with a `struct.error`."""

    channel_class = _Tagged


class FailsFinishedTask(Resident):
    """A worker has its task until it asks for more. If it dies just before that, a future is settled twice."""

    def reply(self, channel: Channel, reply: bytes) -> None:
        super().reply(channel, reply)
        channel.write(b"?")

    def hear(self, worker: Worker) -> None:
        job = worker.job
        super().hear(worker)
        if worker in self.workers and not worker.channel.read_some(1):
            worker.job = job
            self.bury(worker)


class CopiesThenClears(Resident):
    """Takes new tasks from an inbox with no lock, since each of the two calls is atomic."""

    def prepare(self) -> None:
        self.inbox: list[Job] = []

    def enqueue(self, job: Job) -> None:
        self.inbox.append(job)
        self.ring()

    def dispatch(self) -> None:
        self.backlog += self.inbox.copy()
        self.inbox.clear()
        super().dispatch()

    def is_finished(self) -> bool:
        return super().is_finished() and not self.inbox


class LocksBeforeTry(Resident):
    """Ctrl-C between `acquire` and `try` leaves the lock held, and the exit waits for a manager that needs it."""

    def prepare(self) -> None:
        atexit.register(self.shutdown)

    def enqueue(self, job: Job) -> None:
        self.lock.acquire()
        try:
            super().enqueue(job)
        finally:
            self.lock.release()

    def release(self) -> None:
        super().release()
        atexit.unregister(self.shutdown)


class WaitsThroughCtrlC(Resident):
    """An idle worker shrugs off Ctrl-C. If that comes just as it has read a task, the task is gone."""

    def serve(self, channel: Channel) -> None:
        try:
            request = channel.receive()
        except KeyboardInterrupt:
            return
        self.reply(channel, jobs.perform(request))
