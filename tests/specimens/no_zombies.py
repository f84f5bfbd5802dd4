"""Pools that leave dead children unreaped."""

from __future__ import annotations

import os
import signal
from contextlib import suppress

from channel import Channel, Truncated
from jobs import WorkerLost
from resident import Resident, Worker


class ReapsTooSoon(Resident):
    """Asks once, without waiting, though a process closes its descriptors before it can be reaped."""

    def reap(self, worker: Worker) -> None:
        os.waitpid(worker.pid, os.WNOHANG)


class ForgetsOnBrokenPipe(Resident):
    """The path for a worker that dies as its task is sent does everything but wait."""

    def send_failed(self, worker: Worker) -> None:
        self.forget(worker)
        assert worker.job
        self.lose(worker.job)


class ForgetsOnHalfReply(Resident):
    """Takes half a reply for a fault of the connection, and drops the worker without waiting for it."""

    def hung_up(self, worker: Worker, error: EOFError) -> None:
        if isinstance(error, Truncated) and worker.job:
            self.forget(worker)
            worker.job.future.set_exception(WorkerLost("the reply is incomplete"))
        else:
            self.bury(worker)


class SkipsTheDeadAtShutdown(Resident):
    """Says goodbye and waits within one `try`, so a worker that has just died is not waited for."""

    def dismiss(self, worker: Worker) -> None:
        with suppress(OSError):
            worker.channel.write(b"\0")
            super().dismiss(worker)


class KillsMissingGroup(Resident):
    """Ends a worker's process group and then waits, but not if the worker died before it had made the group."""

    def set_up(self, channel: Channel) -> None:
        os.setpgid(0, 0)
        super().set_up(channel)

    def reap(self, worker: Worker) -> None:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
            super().reap(worker)
