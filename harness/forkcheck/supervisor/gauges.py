"""Samples the resources of a run's processes."""

import time
from collections import Counter
from contextlib import suppress

import psutil

from forkcheck.model.history import Gauge
from forkcheck.supervisor.run_state import RunState

_MOST_SHARE = 0.02
"""Reading PSS walks a process's page tables. The interval grows until that takes no more than this share of a core."""


class Gauges:
    """It samples at an interval, and whenever the owner has gone on to another step."""

    def __init__(self, state: RunState, interval_ms: int) -> None:
        self._state = state
        self._interval_ns = interval_ms * 1_000_000
        self._due = 0
        self._step = 0

    def advance(self) -> None:
        state = self._state
        if state.now < self._due and state.step == self._step:
            return
        at, began = time.monotonic_ns() - state.origin, time.thread_time_ns()
        totals: Counter[str] = Counter()
        for present in state.present.values():
            with suppress(psutil.Error):
                totals.update(_resources(psutil.Process(present.pid)))
        self._step = state.step
        self._due = at + max(self._interval_ns, int((time.thread_time_ns() - began) / _MOST_SHARE))
        if totals:
            # Not through `record`: a sample is no progress.
            state.history.events.append(Gauge(at, dict(totals)))


def _resources(process: psutil.Process) -> dict[str, float]:
    """The CPU time of a reaped process lives on in its parent's count."""
    times = process.cpu_times()
    return {
        "cpu_seconds": times.user + times.system + times.children_user + times.children_system,
        "pss_bytes": process.memory_full_info().pss,
        "descriptors": process.num_fds(),
        "processes": 1,
    }
