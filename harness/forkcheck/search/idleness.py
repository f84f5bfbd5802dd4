"""Whether the cores that this process may use have time to spare."""

import math
import os
import time

import psutil

_WINDOW_SECONDS = 0.25
_IDLE_SHARE, _FULL_SHARE = 0.1, 0.02


class Idleness:
    def __init__(self) -> None:
        self._since, self._idle = time.monotonic(), _idle_seconds()

    def room_beside(self, jobs: int) -> int:
        """How many more jobs would fill the cores, and at most as many again. If they are full, one fewer.

        It answers once in a window, so that the new jobs show in the next.
        """
        now = time.monotonic()
        if now - self._since < _WINDOW_SECONDS:
            return 0
        idle = _idle_seconds()
        share = (idle - self._idle) / (now - self._since)
        self._since, self._idle = now, idle
        return math.ceil(jobs * share / max(1 - share, share)) if share > _IDLE_SHARE else -(share < _FULL_SHARE)


def _idle_seconds() -> float:
    """For each core, on average."""
    cores = os.sched_getaffinity(0)
    return sum(times.idle for core, times in enumerate(psutil.cpu_times(percpu=True)) if core in cores) / len(cores)
