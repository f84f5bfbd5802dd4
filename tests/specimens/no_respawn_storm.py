"""Pools that fork again and again for workers that die at start. They stop far beyond any contract's limit."""

from __future__ import annotations

from contextlib import suppress

from channel import Channel
from resident import Resident, Worker

_MOST_RESPAWNS = 1000


class ReplacesAtOnce(Resident):
    """Replaces every dead worker, with no pause and whether or not there is work."""

    respawns = 0

    def bury(self, worker: Worker) -> None:
        super().bury(worker)
        self.respawns += 1
        if not self.closing and self.respawns < _MOST_RESPAWNS:
            with suppress(OSError):
                self.spawn()


class RetriesUntilReady(Resident):
    """A task whose worker never became ready has not run, so it is sent to a new one for free."""

    def spawn(self) -> Worker:
        for _ in range(_MOST_RESPAWNS):
            worker = super().spawn()
            if worker.channel.read_some(1):
                return worker
            self.bury(worker)
        raise ChildProcessError("no worker starts")

    def set_up(self, channel: Channel) -> None:
        super().set_up(channel)
        channel.write(b"!")
