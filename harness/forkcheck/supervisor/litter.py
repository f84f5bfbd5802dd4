"""The files that a run's processes make, and cannot remove once they are killed."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from forkcheck.kernel import procfs

_SHARED = Path("/dev/shm")


class Segments:
    """Named shared memory and semaphores. One is the run's if it is new and a process of the run has it in use.

    They are told by inode, since a semaphore is mapped under a name that it then loses.
    """

    def __init__(self) -> None:
        self._before = _entries().keys()
        self._ours: set[int] = set()

    def note(self, pids: Iterable[int]) -> None:
        if new := {inode for name, inode in _entries().items() if name not in self._before} - self._ours:
            self._ours.update(*(new & procfs.inodes_in_use(pid, str(_SHARED)) for pid in pids))

    def existing(self) -> list[Path]:
        entries = _entries() if self._ours else {}
        return [_SHARED / name for name, inode in entries.items() if inode in self._ours and name not in self._before]

    def remove(self) -> None:
        for path in self.existing():
            with suppress(OSError):
                path.unlink()


def _entries() -> dict[str, int]:
    try:
        return {entry.name: entry.inode() for entry in os.scandir(_SHARED)}
    except OSError:
        return {}


def empty(folder: Path, kept: set[str]) -> None:
    for entry in os.scandir(folder):
        if entry.name in kept:
            continue
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            Path(entry.path).unlink(missing_ok=True)
