"""A filter that stops a process, and all its descendants, for its tracer at chosen system calls only.

Without privileges a filter needs no_new_privs, under which set-user-ID programs gain nothing. Tracing does the same.
"""

import ctypes
import os
import struct
from collections.abc import Sequence

from forkcheck.kernel import ptrace, syscalls

TRACE = 0x7FF00000
_ALLOW = 0x7FFF0000
_LOAD, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}


def install(calls: Sequence[str], action: int) -> None:
    count = len(calls)
    program = [
        (_LOAD, 0, 0, 4),
        (_JUMP_IF_EQUAL, 0, count + 1, _ARCHITECTURES[os.uname().machine]),
        (_LOAD, 0, 0, 0),
        *((_JUMP_IF_EQUAL, count - position, 0, syscalls.number(call)) for position, call in enumerate(calls)),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, action),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in program))
    header = ctypes.create_string_buffer(struct.pack("HP", len(program), ctypes.addressof(code)))
    ptrace.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    ptrace.prctl(_PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(header))
