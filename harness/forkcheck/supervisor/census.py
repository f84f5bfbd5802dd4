"""Counts what the owner holds between the lives of a pool."""

from contextlib import suppress

import psutil

from forkcheck.kernel import procfs
from forkcheck.model.history import OWNER
from forkcheck.supervisor.run_state import RunState


def take_census(state: RunState) -> dict[str, int]:
    pid = state.tree.nodes[OWNER].pid
    with suppress(psutil.Error):
        owner = psutil.Process(pid)
        return {
            "descriptors": owner.num_fds(),
            "threads": owner.num_threads(),
            "shared mappings": len(procfs.shared_mappings(pid)),
            "files in /dev/shm": len(state.segments.existing()),
        }
    return {}
