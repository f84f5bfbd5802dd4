"""Reaping the keepers that outlast their pools, on one thread however many they are."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from forkpool.kernel.retries import start_thread

_PAUSE_SECONDS = 0.25

_lingering: set[int] = set()
_reapers: dict[None, object] = {}  # holds the token of the one thread that runs


def reap_later(keeper: int) -> None:
    _lingering.add(keeper)
    if _take_turn():
        try:
            start_thread("forkpool-reaper", _reap)
        except RuntimeError:  # the interpreter is ending, or the next keeper tries again
            _reapers.clear()


def _take_turn() -> bool:
    token = object()
    return _reapers.setdefault(None, token) is token


def _reap() -> None:
    while True:
        time.sleep(_PAUSE_SECONDS)
        for keeper in _lingering.copy():
            with suppress(ChildProcessError):
                if not os.waitpid(keeper, os.WNOHANG)[0]:
                    continue
            _lingering.discard(keeper)
        if not _lingering:
            _reapers.clear()
            if not (_lingering and _take_turn()):  # one may have come just now
                return


os.register_at_fork(after_in_child=_lingering.clear)
os.register_at_fork(after_in_child=_reapers.clear)
