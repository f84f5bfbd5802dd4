"""System calls that Python, or some build of it, does not offer. conda-forge's have no memfds and no pidfds."""

import ctypes
import os
from contextlib import suppress

from forkcheck.kernel import syscalls

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.argtypes = [ctypes.c_long] * 6
_libc.syscall.restype = ctypes.c_long


def call(name: str, first: int, second: int = 0, third: int = 0, fourth: int = 0) -> int:
    result: int = _libc.syscall(syscalls.number(name), first, second, third, fourth, 0)
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), name)
    return result


def become_subreaper() -> None:
    call("prctl", _PR_SET_CHILD_SUBREAPER, 1)


def signal_at_parents_death(signal: int) -> None:
    call("prctl", _PR_SET_PDEATHSIG, signal)


def memfd_create(name: str) -> int:
    text = ctypes.create_string_buffer(name.encode())
    return call("memfd_create", ctypes.addressof(text), _MFD_CLOEXEC)


def pidfd_open(pid: int) -> int:
    return call("pidfd_open", pid)


def signal_process(pidfd: int, signal: int) -> None:
    with suppress(ProcessLookupError):
        call("pidfd_send_signal", pidfd, signal)


def signal_thread(pid: int, tid: int, signal: int) -> None:
    with suppress(ProcessLookupError):
        call("tgkill", pid, tid, signal)
