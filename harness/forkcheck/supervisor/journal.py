"""The reading end of the file that a run's processes append their events to, and the gates that they wait at.

The file lives in memory and has no name, so nothing of it can be left behind.
`forkcheck.driver.journal` has the format.
"""

import fcntl
import os
from collections.abc import Iterator

from forkcheck.kernel import linux


class MemoryFile:
    """A file that other processes of this user open by `path`."""

    def __init__(self, name: str) -> None:
        self.descriptor = linux.memfd_create(f"forkcheck-{name}")
        self.path = f"/proc/{os.getpid()}/fd/{self.descriptor}"

    @property
    def size(self) -> int:
        return os.fstat(self.descriptor).st_size

    def close(self) -> None:
        os.close(self.descriptor)


class Journal(MemoryFile):
    """A gate is a byte of the file that stays locked until it is opened."""

    def __init__(self) -> None:
        super().__init__("events")
        self._offset = 0
        self._unfinished = b""
        fcntl.lockf(self.descriptor, fcntl.LOCK_EX)

    @property
    def has_unread(self) -> bool:
        return self._offset < self.size

    def new_lines(self) -> Iterator[bytes]:
        end = self.size
        while self._offset < end and (
            chunk := os.pread(self.descriptor, min(end - self._offset, 1 << 20), self._offset)
        ):
            self._offset += len(chunk)
            *lines, self._unfinished = (self._unfinished + chunk).split(b"\n")
            yield from lines

    def open_gate(self, gate: int) -> None:
        fcntl.lockf(self.descriptor, fcntl.LOCK_UN, 1, gate)


class Output(MemoryFile):
    """What the processes print. A write to it never blocks."""

    _KEPT_BYTES = 16 * 1024
    _MOST_BYTES = 4 * 2**20

    def __init__(self) -> None:
        super().__init__("output")
        self._beginning = ""

    def text_from(self, offset: int) -> str:
        return os.pread(self.descriptor, self._KEPT_BYTES, offset).decode(errors="replace")

    def trim(self) -> None:
        if self.size > self._MOST_BYTES:
            self._beginning = self._beginning or self.text_from(0)
            os.ftruncate(self.descriptor, 0)

    def text(self) -> str:
        """All of it, or else its beginning and its end."""
        size, kept = self.size, self._KEPT_BYTES
        if not self._beginning and size <= 2 * kept:
            return self.text_from(0) + self.text_from(kept)
        return f"{self._beginning or self.text_from(0)}\n[...]\n{self.text_from(max(size - kept, 0))}"
