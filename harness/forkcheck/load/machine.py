"""What the machine does to a trial: the CPU that other programs take, and how fast it is today."""

import os
import time
from contextlib import suppress
from typing import NamedTuple, Self

import psutil

from forkcheck.model.results import Row

_MOST_TAKEN_SHARE = 0.15
_YARDSTICK_STEPS = 50_000


class Usage(NamedTuple):
    """Running totals, in seconds."""

    at: float
    idle: float
    own: float

    @classmethod
    def now(cls, supervisor_pid: int) -> Self:
        """Between two trials. By then a trial's processes are reaped, and their time is in their parents' counts."""
        own = time.process_time()
        with suppress(psutil.Error):
            supervisor = psutil.Process(supervisor_pid)
            for times in (process.cpu_times() for process in [supervisor, *supervisor.children(recursive=True)]):
                own += times.user + times.system + times.children_user + times.children_system
        allowed = os.sched_getaffinity(0)
        idle = sum(
            each.idle + each.iowait for core, each in enumerate(psutil.cpu_times(percpu=True)) if core in allowed
        )
        return cls(time.monotonic(), idle, own)

    def other_cores(self, earlier: Self, cores: int) -> float:
        """What was neither idle nor ours since then. That includes what a hypervisor stole."""
        accounted = self.idle - earlier.idle + self.own - earlier.own
        return round(max(cores - accounted / (self.at - earlier.at), 0), 2)


def is_crowded(row: Row, cores: int) -> bool:
    """Whether other programs took cores that the workers and their owner could have used.

    That is bias, not noise: every repeat agrees that more workers are better, as they win a larger share.
    """
    wanted = min(row.cell.workers + 1, cores)
    return row.median("other_cores") > cores - wanted + _MOST_TAKEN_SHARE * wanted


def yardstick_ms() -> float:
    """The CPU time of a fixed piece of work."""
    began = time.thread_time()
    sum(step * step for step in range(_YARDSTICK_STEPS))
    return round(1000 * (time.thread_time() - began), 4)
