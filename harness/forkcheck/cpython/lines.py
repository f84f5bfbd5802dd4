"""The line of an instruction, by the three formats of a code object's table of lines."""

import functools
import re
import struct
from collections.abc import Iterator

_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
_NO_LINE = -128


@functools.lru_cache(4096)
def line_of(offset: int, first_line: int, table: bytes, minor: int) -> int:
    """`offset` is in bytes from the start of the bytecode."""
    line, end = first_line, 0
    for length, change in _locations(table) if minor >= 11 else struct.iter_unpack("Bb", table):
        end += length
        # Up to 3.9, an entry's change of line comes after its bytes.
        if minor == 9 and end > offset:
            break
        line += 0 if minor == 10 and change == _NO_LINE else change
        if end > offset:
            break
    return line


def _locations(table: bytes) -> Iterator[tuple[int, int]]:
    for entry in _ENTRY.finditer(table):
        form, change = entry[0][0] >> 3 & 15, 0
        if form in (11, 12):
            change = form - 10
        elif form in (13, 14):
            # Six bits a byte, of which the lowest of all is the sign.
            for place, byte in enumerate(entry[0][1:]):
                change |= (byte & 63) << 6 * place
                if not byte & 64:
                    break
            change = -(change >> 1) if change & 1 else change >> 1
        yield 2 * (entry[0][0] & 7) + 2, change
