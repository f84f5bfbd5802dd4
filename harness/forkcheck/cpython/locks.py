"""Who holds a lock of multiprocessing. A semaphore does not say, but each process's `SemLock` counts its takings."""

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from forkcheck.cpython.objects import UNREADABLE, Objects

_HEAP = re.compile(r"^(\w+)-(\w+) rw-p \S+ \S+ 0 *(?:\[heap\])?$", re.MULTILINE)
_FIELDS = struct.Struct("QQii")
_CHUNK_BYTES, _MOST_CHUNKS = 1 << 20, 128


class SemLock(NamedTuple):
    """`address` is that of its fields, which begin with the semaphore's own."""

    address: int
    semaphore: int
    last_taker: int
    takings: int
    most_takings: int


def find_lock(objects: Objects, pid: int, inode: int, guess: int) -> SemLock | None:
    """The one around the semaphore in this file. A fork has it where its parent does, hence the `guess`."""
    with suppress(*UNREADABLE):
        maps = Path(f"/proc/{pid}/maps").read_text(errors="replace")
        if mapped := re.search(rf"^(\w+)-\w+ rw-s \S+ \S+ {inode} ", maps, re.MULTILINE):
            semaphore = int(mapped[1], 16)
            for address in _candidates(objects, maps, semaphore, guess):
                with suppress(*UNREADABLE):
                    lock = SemLock(address, *_FIELDS.unpack(objects.read(address, _FIELDS.size)))
                    if lock.semaphore == semaphore and objects.type_name(address - objects.layout.head).endswith(
                        b".SemLock"
                    ):
                        return lock
    return None


def _candidates(objects: Objects, maps: str, semaphore: int, guess: int) -> Iterator[int]:
    yield guess
    pointer = re.escape(semaphore.to_bytes(8, "little"))
    regions = [range(int(start, 16), int(end, 16), _CHUNK_BYTES) for start, end in _HEAP.findall(maps)]
    # The small regions hold the small objects, and the large ones buffers and stacks.
    chunks = ((start, min(_CHUNK_BYTES, each.stop - start)) for each in sorted(regions, key=len) for start in each)
    for start, size in islice(chunks, _MOST_CHUNKS):
        yield from (start + found.start() for found in re.finditer(pointer, objects.read(start, size)))
