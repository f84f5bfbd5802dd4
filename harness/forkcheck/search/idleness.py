"""Whether the cores that this process may use have time to spare."""

import os
import time

import psutil

_WINDOW_SECONDS = 0.25
_IDLE_SHARE = 0.3


class Idleness:
    def __init__(self) -> None:
        self._since, self._idle = time.monotonic(), _idle_seconds()

    def has_room(self) -> bool:
        """True at most once in a window, so that each new job shows in the next."""
        now = time.monotonic()
        if now - self._since < _WINDOW_SECONDS:
            return False
        idle = _idle_seconds()
        share = (idle - self._idle) / (now - self._since)
        self._since, self._idle = now, idle
        return share > _IDLE_SHARE


def _idle_seconds() -> float:
    """For each core, on average."""
    cores = os.sched_getaffinity(0)
    return sum(times.idle for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in cores) / len(cores)
