"""Reads strings, bytes and attributes out of another process. A wrong address raises one of `UNREADABLE`."""

import os
import struct

from forkcheck.cpython.layouts import Layout

UNREADABLE = (OSError, ValueError, OverflowError, LookupError, struct.error)
"""A thread that runs may free what is being read."""

_MOST_BYTES = 1 << 20
_TAG_BITS = 7
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}


class Objects:
    def __init__(self, descriptor: int, layout: Layout) -> None:
        self._descriptor = descriptor
        self.layout = layout

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._descriptor, min(size, _MOST_BYTES), address)

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def follow(self, address: int, *offsets: int) -> int:
        """Newer versions keep a tag in the low bits of a reference."""
        for offset in offsets:
            address = self.number(address + offset) & ~_TAG_BITS
        return address

    def text(self, string: int) -> str:
        layout, body = self.layout, string + self.layout.head
        length, _, state = struct.unpack("qqI", self.read(body, 20))
        # The free-threaded build of 3.14 has a byte of its own for the first two bits.
        state >>= 8 if layout.free_threaded and layout.minor >= 14 else 2
        width, is_ascii = state & 7, state & 16
        data = self.read(body + (layout.ascii_text if is_ascii else layout.other_text), length * width)
        return data.decode(_ENCODINGS[width], errors="replace")

    def data(self, of_bytes: int) -> bytes:
        return self.read(of_bytes + self.layout.head + 16, self.number(of_bytes + self.layout.head))

    def type_of(self, instance: int) -> int:
        return self.follow(instance, self.layout.head - 8)

    def type_name(self, instance: int) -> bytes:
        return self.read(self.number(self.type_of(instance) + self.layout.head + 8), 64).partition(b"\0")[0]

    def attribute(self, instance: int, name: str) -> int:
        """For an instance of a plain class that is written in Python."""
        keys, values = self._keys_and_values(instance)
        if self.layout.minor >= 11:
            count, stride, first = self.number(keys + 24), 16, keys + 32 + (1 << self.number(keys + 9, 1))
        else:
            slots = self.number(keys + 8)
            count, stride, first = self.number(keys + 32), 24, keys + 48 + slots * (1 if slots <= 0xFF else 2)
        for place in range(min(count, 256)):
            key = self.follow(first, place * stride)
            if key and self.text(key) == name:
                return self.follow(values, place * 8) if values else self.follow(first, place * stride + 8)
        raise KeyError(name)

    def _keys_and_values(self, instance: int) -> tuple[int, int]:
        """An instance has a dictionary, or else only values, whose keys its class has."""
        layout = self.layout
        place = layout.head if layout.minor < 11 else -8 if layout.free_threaded else -24
        dictionary, before_values = self.number(instance + place), 8 if layout.minor >= 13 else 0
        if dictionary and not dictionary & 1:
            values = self.follow(dictionary, layout.head + 24)
            return self.follow(dictionary, layout.head + 16), values and values + before_values
        keys = self.follow(self.type_of(instance), layout.head + layout.shared_keys)
        if layout.minor >= 13:
            return keys, instance + layout.head + before_values
        return keys, dictionary + 1 if layout.minor == 12 else self.follow(instance, -32)
