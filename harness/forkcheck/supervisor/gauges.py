"""Samples the resources of a run's processes."""

from collections import Counter
from contextlib import suppress

import psutil

from forkcheck.model.history import Gauge
from forkcheck.supervisor.scene import Scene


class Gauges:
    def __init__(self, scene: Scene, interval_ms: int) -> None:
        self._scene = scene
        self._interval_ns = interval_ms * 1_000_000
        self._due = 0

    def advance(self) -> None:
        scene = self._scene
        if scene.now < self._due:
            return
        self._due = scene.now + self._interval_ns
        totals: Counter[str] = Counter()
        for present in scene.present.values():
            with suppress(psutil.Error):
                process = psutil.Process(present.pid)
                totals.update(pss_bytes=process.memory_full_info().pss, descriptors=process.num_fds(), processes=1)
        # Not through `record`: a sample is no progress.
        scene.history.events.append(Gauge(scene.now, dict(totals)))
