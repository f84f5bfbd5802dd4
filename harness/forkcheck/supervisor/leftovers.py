"""The files that a run's processes make, and cannot remove once they are killed."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from forkcheck.kernel import procfs

_SHARED = Path("/dev/shm")
_RECORD = ".segments"


class Segments:
    """Named shared memory and semaphores. One is the run's if it is new and a process of the run can write to it.

    They are told by inode, since a semaphore is mapped under a name that it then loses. A record of them is kept in
    the scratch folder, in case the supervisor is killed.
    """

    def __init__(self, scratch: str, *, are_ours: bool) -> None:
        """What a user's own code makes may be its result, so it is never ours to remove."""
        self._are_ours = are_ours
        self._record = Path(scratch, _RECORD)
        self._before = set(_entries().values())
        self._examined: set[int] = set()
        self._ours: set[int] = set()

    def note(self, pids: Iterable[int], *, again: bool = True) -> None:
        """`again` also examines those that were not in use at an earlier look."""
        if not self._are_ours:
            return
        if new := set(_entries().values()) - self._before - (self._ours if again else self._examined):
            self._examined |= new
            if found := {inode for pid in pids for inode in new & procfs.inodes_in_use(pid, str(_SHARED))}:
                self._ours |= found
                with suppress(OSError), self._record.open("a") as record:
                    record.write("".join(f"{inode}\n" for inode in found))

    def existing(self) -> list[Path]:
        return _paths(self._ours)

    def remove(self) -> None:
        _remove(self._ours)

    def close(self) -> None:
        if self._ours:
            self._record.unlink(missing_ok=True)


def remove_recorded_segments(scratch: str) -> None:
    with suppress(OSError, ValueError):
        _remove(set(map(int, Path(scratch, _RECORD).read_bytes().split())))


def _remove(inodes: set[int]) -> None:
    for path in _paths(inodes):
        with suppress(OSError):
            path.unlink()


def _paths(inodes: set[int]) -> list[Path]:
    return [_SHARED / name for name, inode in (_entries() if inodes else {}).items() if inode in inodes]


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
