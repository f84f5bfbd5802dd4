"""Reads the lines of $FORKCHECK_EVENTS as they are appended, and notices when some were overwritten."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from forkcheck.supervisor.tracking import Process, Thread

_CHUNK_BYTES = 1 << 20


class Line(NamedTuple):
    text: bytes
    writer: Thread | None


class EventFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        self._offset = self._checksum = 0
        self._unfinished: dict[Process | None, Line] = {}
        """For each process, since a buffered writer may stop in the middle of a line."""

    def _chunks(self, start: int, end: int) -> Iterator[bytes]:
        while start < end and (chunk := os.pread(self._descriptor, min(end - start, _CHUNK_BYTES), start)):
            start += len(chunk)
            yield chunk

    def new_lines(self, writer: Thread | None) -> Iterator[Line]:
        process = writer.process if writer else None
        for chunk in self._chunks(self._offset, os.fstat(self._descriptor).st_size):
            self._offset, self._checksum = self._offset + len(chunk), zlib.crc32(chunk, self._checksum)
            *lines, rest = (self._unfinished.pop(process, Line(b"", None)).text + chunk).split(b"\n")
            if rest:
                self._unfinished[process] = Line(rest, writer)
            yield from (Line(line, writer) for line in lines)

    def last_lines(self, *, ended_only: bool) -> Iterator[Line]:
        """Those with no newline."""
        for process in [each for each in self._unfinished if not ended_only or (each and each.gone)]:
            yield self._unfinished.pop(process)

    def damage(self) -> str:
        """What became of the file, unless it still begins with all that was read."""
        if not self._path.exists() or not os.path.samestat(self._path.stat(), os.fstat(self._descriptor)):
            return "removed or replaced"
        checksum = 0
        for chunk in self._chunks(0, self._offset):
            checksum = zlib.crc32(chunk, checksum)
        return "" if checksum == self._checksum else "truncated or overwritten"

    def close(self) -> None:
        os.close(self._descriptor)
