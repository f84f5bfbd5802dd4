"""The C library calls that Python, or some build of it, does not offer: the only ctypes in forkpool.

Kernel behaviour relied on:

- A parent-death signal is sent whenever the *thread* that is the parent ends, not for a parent that is already gone,
  and is cleared by fork and by a change of user. So callers compare `getppid()` as well.
- A subreaper adopts every orphan below it, whatever its session or process group.
- A blocked signal stays pending even if its action is to be ignored, and a signalfd then reads as ready.
- A POSIX semaphore in shared memory is a counter changed by one atomic instruction. It has no holder, so a death
  cannot strand it. A post makes earlier writes visible to whoever takes from it later, on any processor.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import time
from functools import partial

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_SYS_PIDFD_OPEN = 434  # the same on every processor; most C libraries have no function for it
_MFD_CLOEXEC = 1
_SIG_SETMASK = 2
_SIGNAL_SET_BYTES = 128

ALL_SIGNALS = b"\xff" * _SIGNAL_SET_BYTES
SEMAPHORE_BYTES = 64  # twice what the C libraries need, and a cache line of its own

_blocking = ctypes.CDLL(None, use_errno=True)
_instant = ctypes.PyDLL(None)  # keeps the interpreter lock, which a busy thread would not give back for 5 ms

# Looked up at import: the dynamic loader takes a lock, which is not safe after a fork.
_prctl, _signalfd, _sem_wait = _blocking.prctl, _blocking.signalfd, _blocking.sem_wait
_sem_init, _sem_post, _sem_trywait = _instant.sem_init, _instant.sem_post, _instant.sem_trywait
_sem_timedwait, _memfd_create, _syscall = _blocking.sem_timedwait, _blocking.memfd_create, _blocking.syscall
_sem_getvalue, _pthread_sigmask = _instant.sem_getvalue, _instant.pthread_sigmask
_prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]
_TIMESPEC = struct.Struct("ll")
_SignalSet = ctypes.c_char * _SIGNAL_SET_BYTES

run_pending_handlers = ctypes.pythonapi.PyErr_CheckSignals
"""In a fork of any thread but the main one, Python 3.13 and later run them only when a blocking call is interrupted."""


def _checked(result: int) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result


def signal_on_parent_death(signal_number: int) -> None:
    _checked(_prctl(_PR_SET_PDEATHSIG, signal_number, 0, 0, 0))


def become_subreaper() -> None:
    _checked(_prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))


def memory_descriptor() -> int:
    """An empty file in memory, with no name that could leak."""
    return _checked(_memfd_create(b"forkpool", _MFD_CLOEXEC))


def process_descriptor(pid: int) -> int:
    """A pidfd, which is readable once the process has ended."""
    return _checked(_syscall(*map(ctypes.c_long, (_SYS_PIDFD_OPEN, pid, 0))))


def signal_mask() -> bytes:
    """The signals that this thread blocks. (`signal.pthread_sigmask` spends 100 µs on making enums.)"""
    mask = _SignalSet()
    _pthread_sigmask(_SIG_SETMASK, None, mask)
    return mask.raw


def set_signal_mask(mask: bytes) -> None:
    _pthread_sigmask(_SIG_SETMASK, mask, None)


def signal_descriptor(signal_number: int) -> int:
    """A descriptor that is readable while this signal, which must be blocked, is pending."""
    mask = (1 << signal_number - 1).to_bytes(_SIGNAL_SET_BYTES, "little")
    return _checked(_signalfd(-1, mask, os.O_CLOEXEC))


class Semaphore:
    """A counter in shared memory. Its operations are bare C calls, because they run once for each task."""

    def __init__(self, memory: mmap.mmap, offset: int) -> None:
        self._address = address = ctypes.byref(ctypes.c_char.from_buffer(memory, offset))  # keeps `memory` mapped
        self.reset: partial[int] = partial(_sem_init, address, 1)
        """Set the count. Nobody else may be using the semaphore."""
        self.post: partial[int] = partial(_sem_post, address)
        self.try_take: partial[int] = partial(_sem_trywait, address)
        """Take one if there is one. Returns 0 for success, as C does."""

    def take(self) -> None:
        while _sem_wait(self._address):
            pass  # interrupted: the signal's Python handler runs here

    def take_within(self, seconds: float) -> bool:
        """Gives up after that long, or at a signal."""
        return not _sem_timedwait(self._address, _TIMESPEC.pack(*divmod(time.time_ns() + int(seconds * 1e9), 10**9)))

    def value(self) -> int:
        value = ctypes.c_int()
        _sem_getvalue(self._address, ctypes.byref(value))
        return value.value
