"""Finds the interpreter in a process, and its version, by the symbols that it exports."""

import functools
import mmap
import os
import re
import struct
from pathlib import Path
from typing import NamedTuple

from forkcheck.cpython.layouts import LAYOUTS, Layout
from forkcheck.kernel import procfs

_FILE_START = re.compile(rb"^([0-9a-f]+)-\S+ \S+ 0+ \S+ \d+ +(/.*/(?:lib)?python[^/\n]*)$", re.MULTILINE)
_HEADER, _SECTION, _SYMBOL = map(struct.Struct, ("<16xH22xQ12xH", "<4xI8xQQQI20x", "<I2xHQ8x"))
_FIXED_ADDRESS, _DYNAMIC_SYMBOLS = 2, 11
_MOST_REMEMBERED = 256


class Runtime(NamedTuple):
    address: int
    layout: Layout


_found: dict[tuple[bytes, str], Runtime] = {}


def runtime_of(pid: int) -> Runtime | None:
    """None for any other program, and for a Python whose layout is not known."""
    # The kernel's notes to a program tell where it was loaded, and are the same in its forks.
    origin = procfs.read(pid, "auxv"), os.readlink(f"/proc/{pid}/exe")
    if (runtime := _found.get(origin) or _search(pid)) and origin[0]:
        if len(_found) >= _MOST_REMEMBERED:
            _found.clear()
        _found[origin] = runtime
    return runtime


def _search(pid: int) -> Runtime | None:
    for start, path in _FILE_START.findall(Path(f"/proc/{pid}/maps").read_bytes()):
        is_fixed, runtime = _runtime_in(path)
        if runtime:
            return runtime if is_fixed else runtime._replace(address=runtime.address + int(start, 16))
    return None


@functools.cache
def _runtime_in(path: bytes) -> tuple[bool, Runtime | None]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as elf:
        if elf[:5] != b"\x7fELF\x02":
            return False, None
        kind, first, count = _HEADER.unpack_from(elf)
        sections = list(_SECTION.iter_unpack(elf[first : first + count * _SECTION.size]))
        addresses, offsets = {}, {}
        for _, _, start, size, strings in (section for section in sections if section[0] == _DYNAMIC_SYMBOLS):
            for at, home, address in _SYMBOL.iter_unpack(elf[start : start + size]):
                if 0 < home < count:
                    name = elf[(at := at + sections[strings][2]) : elf.find(b"\0", at)]
                    addresses[name], offsets[name] = address, address - sections[home][1] + sections[home][2]
        if b"Py_Version" in offsets:
            minor = elf[offsets[b"Py_Version"] + 2]
        else:
            minor = 10 if b"Py_NewRef" in offsets else 9 if b"PyFrame_GetCode" in offsets else 0
    layout, runtime = LAYOUTS.get((minor, b"_Py_DecRefShared" in offsets)), addresses.get(b"_PyRuntime")
    return kind == _FIXED_ADDRESS, Runtime(runtime, layout) if runtime and layout else None
