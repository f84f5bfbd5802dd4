"""A filter that stops a process, and all its descendants, for its tracer at chosen system calls only.

Without privileges a filter needs no_new_privs, under which set-user-ID programs gain nothing. Tracing does the same.
"""

import ctypes
import os
import struct
from collections.abc import Sequence
from typing import NamedTuple

from forkcheck.kernel import linux, syscalls

TRACE = 0x7FF00000
_ALLOW = 0x7FFF0000
_LOAD, _AND, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x54, 0x15, 0x06
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


class When(NamedTuple):
    """A call, only where the low 32 bits of one of its arguments, under the mask, have one of these values."""

    call: str
    argument: int
    values: Sequence[int]
    mask: int = -1


def install(calls: Sequence[str | When], action: int) -> None:
    memory = ctypes.create_string_buffer(len(image(calls, action, 0)))
    memory.raw = image(calls, action, ctypes.addressof(memory))
    linux.call("prctl", _PR_SET_NO_NEW_PRIVS, 1)
    linux.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(memory))


def image(calls: Sequence[str | When], action: int, address: int) -> bytes:
    """The filter as the kernel reads it from `address`. Calls that this architecture lacks are left out."""
    program = [(_LOAD, 0, 0, 4), (_JUMP_IF_EQUAL, 1, 0, _ARCHITECTURES[os.uname().machine]), (_RETURN, 0, 0, _ALLOW)]
    program.append((_LOAD, 0, 0, 0))
    for call in calls:
        name, body = call, [(_RETURN, 0, 0, action)]
        if not isinstance(name, str):
            name, argument, values, mask = name
            tests = [(_JUMP_IF_EQUAL, len(values) - position, 0, value) for position, value in enumerate(values)]
            body = [
                (_LOAD, 0, 0, 16 + 8 * argument),
                (_AND, 0, 0, mask & 0xFFFFFFFF),
                *tests,
                (_RETURN, 0, 0, _ALLOW),
                *body,
            ]
        if syscalls.exists(name):
            program += [(_JUMP_IF_EQUAL, 0, len(body), syscalls.number(name)), *body]
    program.append((_RETURN, 0, 0, _ALLOW))
    header = struct.pack("HP", len(program), address + struct.calcsize("HP"))
    return header + b"".join(struct.pack("HBBI", *instruction) for instruction in program)
