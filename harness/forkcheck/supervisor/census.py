"""Counts what the owner holds between the lives of a pool."""

import re
from collections import Counter
from contextlib import suppress

import psutil

from forkcheck.kernel import procfs
from forkcheck.model.history import OWNER
from forkcheck.supervisor.run_state import RunState


def take_census(state: RunState, process: int = OWNER) -> dict[str, int]:
    pid = state.tree.nodes[process].pid
    with suppress(psutil.Error):
        owner = psutil.Process(pid)
        return {
            "descriptors": owner.num_fds(),
            "threads": owner.num_threads(),
            "shared mappings": len(procfs.shared_mappings(pid)),
            "files in /dev/shm": len(state.segments.existing()),
        }
    return {}


def descriptors_by_kind(state: RunState, process: int = OWNER) -> dict[str, int]:
    """Such as `pipe`, `socket`, `eventfd` or a file's path."""
    targets = procfs.descriptors_of(state.tree.nodes[process].pid).values()
    return dict(Counter(re.sub(r":\[\d+\]$|^anon_inode:\[?|\]$", "", target) for target in targets))
