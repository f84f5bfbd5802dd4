"""Counts what the owner holds between the lives of a pool."""

import os
from contextlib import suppress

import psutil

from forkcheck.kernel import procfs
from forkcheck.model.history import OWNER
from forkcheck.supervisor.scene import Scene


class CensusTaker:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._segments: set[str] = set()

    def note_segments(self) -> None:
        """Remember the named shared memory in use, which can outlast every mapping and descriptor."""
        for process in self._scene.present.values():
            paths = procfs.shared_mappings(process.pid) + procfs.descriptor_targets(process.pid)
            self._segments.update(path for path in paths if path.startswith("/dev/shm/"))

    def count(self) -> dict[str, int]:
        pid = self._scene.tree.nodes[OWNER].pid
        with suppress(psutil.Error):
            owner = psutil.Process(pid)
            return {
                "descriptors": owner.num_fds(),
                "threads": owner.num_threads(),
                "shared mappings": len(procfs.shared_mappings(pid)),
                "files in /dev/shm": sum(map(os.path.exists, self._segments)),
            }
        return {}
