"""Pools that leave something behind in the owner with each life."""

from __future__ import annotations

import atexit
import mmap
import os
import threading

from channel import Channel, pidfd_of
from resident import Resident, Worker


class LeaksPipe(Resident):
    """Closes only the writing end of a pipe."""

    def prepare(self) -> None:
        self.lifeline = os.pipe()

    def release(self) -> None:
        os.close(self.lifeline[1])
        super().release()


class LeaksOnCrash(Resident):
    """Closes a worker's pidfd when it is dismissed, but not when it dies."""

    def prepare(self) -> None:
        self.sentinels: dict[Worker, int] = {}

    def spawn(self) -> Worker:
        worker = super().spawn()
        self.sentinels[worker] = pidfd_of(worker.pid)
        return worker

    def dismiss(self, worker: Worker) -> None:
        super().dismiss(worker)
        os.close(self.sentinels.pop(worker))


class LeaksThread(Resident):
    """Never tells its monitor to stop."""

    def prepare(self) -> None:
        self.stopped = threading.Event()
        threading.Thread(target=self.stopped.wait, daemon=True).start()


class LeaksSharedMemory(Resident):
    """Leaves its scoreboard for the interpreter's exit to close."""

    def prepare(self) -> None:
        self.scoreboard = mmap.mmap(-1, mmap.PAGESIZE)
        atexit.register(self.scoreboard.close)


class LeaksOnFailedFork(Resident):
    """Closes a pipe after the fork, and so not when the fork fails."""

    def fork(self, channel: Channel) -> int:
        ends = os.pipe()
        pid = super().fork(channel)
        for end in ends:
            os.close(end)
        return pid
