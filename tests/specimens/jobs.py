"""What both sound pools do with a task, and how their workers follow the owner into death."""

from __future__ import annotations

import ctypes
import os
import pickle
import signal
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Callable

_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl


class WorkerLost(Exception):
    pass


@dataclass(eq=False)
class Job:
    call: Callable[[], Any]
    future: Future[Any] = field(default_factory=Future)
    attempts: int = 0

    def settle(self, reply: bytes) -> None:
        try:
            succeeded, value = pickle.loads(reply)
        except Exception as error:
            succeeded, value = False, error
        (self.future.set_result if succeeded else self.future.set_exception)(value)


def perform(request: bytes) -> bytes:
    try:
        outcome = True, pickle.loads(request)()
    except Exception as error:
        outcome = False, error
    try:
        return pickle.dumps(outcome)
    except Exception as error:
        return pickle.dumps((False, error))


def set_death_signal(number: int) -> None:
    """The kernel sends it when the thread that forked this process ends."""
    _prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def die_with(owner: int) -> None:
    set_death_signal(signal.SIGKILL)
    if os.getppid() != owner:
        os._exit(1)


def fork(life: Callable[[], None]) -> int:
    """Signals wait until the child is inside `try`, so that no exception carries it back into the owner's code."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        if pid := os.fork():
            return pid
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            life()
            os._exit(0)
        finally:
            os._exit(1)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
