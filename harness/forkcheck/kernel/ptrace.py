"""The few ptrace calls that the supervisor needs, on x86-64 and aarch64.

A seized process passes its tracer on to every thread and process that it creates. Each of them stops at its birth, at
each fork, exec and exit, and before each signal is delivered. A tracee can be killed at any moment, even while it is
stopped, so any request may find it gone; its death is then reported by the next wait.
"""

import ctypes
import errno
import os
import struct
from typing import NamedTuple

from forkcheck.kernel import syscalls

EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_EXIT, EVENT_FILTER, EVENT_STOP = 1, 2, 3, 4, 6, 7, 128
SYSCALL_STOP = 0x85
WAIT_ALL = 0x40000000

_CONT, _SYSCALL, _GETEVENTMSG, _GETREGSET, _SETREGSET = 7, 24, 0x4201, 0x4204, 0x4205
_DETACH, _SEIZE, _INTERRUPT, _LISTEN, _GET_SYSCALL_INFO = 17, 0x4206, 0x4207, 0x4208, 0x420E
_TRACESYSGOOD, _EXITKILL = 1, 1 << 20
_TRACED_EVENTS = (EVENT_FORK, EVENT_VFORK, EVENT_CLONE, EVENT_EXEC, EVENT_EXIT, EVENT_FILTER)
_NT_PRSTATUS, _NT_ARM_SYSTEM_CALL = 1, 0x404
_AT_ENTRY, _AT_EXIT, _AT_FILTER = 1, 2, 3
_SYSCALL_INFO = struct.Struct("B23xq6Q8x")
_SyscallInfo = ctypes.c_char * _SYSCALL_INFO.size

# Each is a register set, an offset in it and a struct format.
if os.uname().machine == "aarch64":
    _NUMBER_REGISTER, _RESULT_REGISTER = (_NT_ARM_SYSTEM_CALL, 0, "i"), (_NT_PRSTATUS, 0, "q")
else:
    _NUMBER_REGISTER, _RESULT_REGISTER = (_NT_PRSTATUS, 15 * 8, "q"), (_NT_PRSTATUS, 10 * 8, "q")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


class Entry(NamedTuple):
    name: str
    arguments: tuple[int, ...]


def _succeeded(result: int) -> bool:
    """False if the tracee is gone."""
    if result != -1:
        return True
    if (code := ctypes.get_errno()) != errno.ESRCH:
        raise OSError(code, os.strerror(code))
    return False


def seize(pid: int) -> None:
    """Trace `pid` and all that it will create. The kernel kills them all if this process dies."""
    _succeeded(_libc.ptrace(_SEIZE, pid, 0, _TRACESYSGOOD | _EXITKILL | sum(1 << event for event in _TRACED_EVENTS)))


def resume(tid: int, signal: int = 0, *, stepping: bool = False) -> None:
    _succeeded(_libc.ptrace(_SYSCALL if stepping else _CONT, tid, 0, signal))


def detach(tid: int, signal: int = 0) -> None:
    _succeeded(_libc.ptrace(_DETACH, tid, 0, signal))


def listen(tid: int) -> None:
    """Leave a thread in the stop that a job-control signal put it in, until SIGCONT."""
    # EIO: it was killed meanwhile, and now stands at its exit stop.
    if _libc.ptrace(_LISTEN, tid, 0, 0) == -1 and ctypes.get_errno() != errno.EIO:
        _succeeded(-1)


def interrupt(tid: int) -> None:
    """Make the thread's next blocking call return early, as a signal would."""
    _succeeded(_libc.ptrace(_INTERRUPT, tid, 0, 0))


def event_message(tid: int) -> int | None:
    message = ctypes.c_ulong()
    return message.value if _succeeded(_libc.ptrace(_GETEVENTMSG, tid, 0, ctypes.addressof(message))) else None


def current_syscall(tid: int) -> Entry | int | None:
    """At a system call's entry, the call; at its exit, the result."""
    info = _SyscallInfo()
    if not _succeeded(_libc.ptrace(_GET_SYSCALL_INFO, tid, _SYSCALL_INFO.size, info)):
        return None
    fields = _SYSCALL_INFO.unpack(info)
    if fields[0] in (_AT_ENTRY, _AT_FILTER):
        return Entry(syscalls.name(fields[1]), fields[2:])
    return int(fields[1]) if fields[0] == _AT_EXIT else None


def skip_syscall(tid: int) -> None:
    _set_register(tid, _NUMBER_REGISTER, -1)


def set_result(tid: int, result: int) -> None:
    _set_register(tid, _RESULT_REGISTER, result)


def result_of(tid: int) -> int:
    """Of the call that a stopped thread is leaving. For any other thread the register means nothing."""
    register_set, offset, layout = _RESULT_REGISTER
    result: int = struct.unpack_from(layout, registers(tid, register_set), offset)[0]
    return result


def registers(tid: int, register_set: int = _NT_PRSTATUS) -> bytes:
    """Zeros if the tracee is gone."""
    buffer = ctypes.create_string_buffer(512)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(buffer))
    _succeeded(_libc.ptrace(_GETREGSET, tid, register_set, ctypes.addressof(vector)))
    return buffer.raw[: vector[1]]


def set_registers(tid: int, values: bytes, register_set: int = _NT_PRSTATUS) -> None:
    buffer = ctypes.create_string_buffer(values)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(values))
    _succeeded(_libc.ptrace(_SETREGSET, tid, register_set, ctypes.addressof(vector)))


def _set_register(tid: int, register: tuple[int, int, str], value: int) -> None:
    register_set, offset, layout = register
    values = bytearray(registers(tid, register_set))
    struct.pack_into(layout, values, offset, value)
    set_registers(tid, bytes(values), register_set)
