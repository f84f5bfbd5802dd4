"""A byte for each line of the pool, in memory that a supervisor shares with all the processes of all its runs.

To mark a line takes no lock and no system call, so it survives SIGKILL and lets no other thread in. The memory is a
sparse file. It begins with a byte of news for each slot, and each slot has the name of a file and then its lines.
"""

from __future__ import annotations

import mmap
import os
import sys
import zlib

VARIABLE = "FORKCHECK_LINES"
"""Holds the path of the map, in a run whose lines are recorded."""

SUPERVISOR, TEMPLATE = 1, 2
"""The readers of the news. Each has a bit."""

_SLOTS, _NAME_BYTES, _MOST_LINES = 2048, 1024, 31 * 1024
_SLOT_BYTES = _NAME_BYTES + _MOST_LINES
_IS_THOROUGH, _NEEDS_TRACING = _SLOTS, _SLOTS + 1
SIZE = (1 + _SLOTS) * _SLOT_BYTES


class LineMap:
    # A destructor's lines are marked when Python may have emptied the globals of this module.
    _layout, _all_readers = (_SLOT_BYTES, _NAME_BYTES, _MOST_LINES), SUPERVISOR | TEMPLATE

    def __init__(self, path: str) -> None:
        with open(path, "r+b", buffering=0) as file:
            untracked = {"trackfd": False} if sys.version_info >= (3, 13) else {}
            self._bytes = mmap.mmap(file.fileno(), SIZE, **untracked)

    @property
    def needs_tracing(self) -> bool:
        """Whether the interpreter can only record with `sys.settrace`, which is too slow for every run."""
        return bool(self._bytes[_NEEDS_TRACING])

    @needs_tracing.setter
    def needs_tracing(self, value: bool) -> None:
        self._bytes[_NEEDS_TRACING] = value

    @property
    def is_thorough(self) -> bool:
        """Whether this run is to be recorded even where that is slow: by such an interpreter, or as one starts."""
        return bool(self._bytes[_IS_THOROUGH])

    @is_thorough.setter
    def is_thorough(self, value: bool) -> None:
        self._bytes[_IS_THOROUGH] = value

    def slot_of(self, file: str) -> int | None:
        """Every process finds the same one. None if there is no room."""
        name = os.fsencode(file) + b"\0"
        first = zlib.crc32(name)
        for turn in range(_SLOTS if len(name) <= _NAME_BYTES else 0):
            slot = (first + turn) % _SLOTS
            start = (1 + slot) * _SLOT_BYTES
            if not self._bytes[start]:
                self._bytes[start : start + len(name)] = name
            if self._bytes[start : start + len(name)] == name:
                return slot
        return None

    def file_of(self, slot: int) -> str:
        start = (1 + slot) * _SLOT_BYTES
        return os.fsdecode(self._bytes[start : start + _NAME_BYTES].partition(b"\0")[0])

    def has(self, slot: int, line: int) -> bool:
        return line >= _MOST_LINES or bool(self._bytes[(1 + slot) * _SLOT_BYTES + _NAME_BYTES + line])

    def mark(self, slot: int, line: int) -> None:
        slot_bytes, name_bytes, most_lines = self._layout
        place = (1 + slot) * slot_bytes + name_bytes + line
        if line < most_lines and not self._bytes[place]:
            self._bytes[slot] = self._all_readers
            self._bytes[place] = 1

    def lines_of(self, slot: int) -> set[int]:
        start = (1 + slot) * _SLOT_BYTES + _NAME_BYTES
        marks = self._bytes[start : max(self._bytes.rfind(b"\1", start, start + _MOST_LINES) + 1, start)]
        return {line for line, is_marked in enumerate(marks) if is_marked}

    def news(self, reader: int) -> list[int]:
        """The slots with lines that are new to this reader. To be asked between runs."""
        flags = self._bytes[:_SLOTS]
        slots = [slot for slot, bits in enumerate(flags) if bits & reader] if flags.strip(b"\0") else []
        for slot in slots:
            self._bytes[slot] &= ~reader
        return slots
