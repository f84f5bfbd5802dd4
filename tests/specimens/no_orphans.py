"""Pools whose workers can outlive the owner."""

from __future__ import annotations

import os
import signal

import jobs
from resident import Resident


class PoliteDeathSignal(Resident):
    """Asks for SIGTERM at the owner's death, and inherits the owner's handler for it."""

    def follow_owner(self) -> None:
        jobs.set_death_signal(signal.SIGTERM)
        if os.getppid() != self.owner:
            os._exit(1)


class LateDeathSignal(Resident):
    """Misses an owner that dies between the fork and the prctl."""

    def follow_owner(self) -> None:
        jobs.set_death_signal(signal.SIGKILL)


class LooksBeforeAsking(Resident):
    """Looks for the owner first and asks for the signal second, so it misses a death between the two."""

    def follow_owner(self) -> None:
        if os.getppid() != self.owner:
            os._exit(1)
        jobs.set_death_signal(signal.SIGKILL)


class ExpectsInit(Resident):
    """Knows an early death of the owner by having init for a parent, which is not so under a subreaper."""

    def follow_owner(self) -> None:
        jobs.set_death_signal(signal.SIGKILL)
        if os.getppid() == 1:
            os._exit(1)
