"""The writing end of a run's event file.

Each event is one appended line, so it needs no lock and survives SIGKILL:

    KIND TASK VALUE NANOSECONDS     produced, started, done, outcome or cancel; a task's own events give its thread
    leaving 0 0 NANOSECONDS         the owner's exit hooks have run
    place THREAD JSON               a thread passes a place in the pool's code, which is no progress
    event THREAD JSON               anything else

Lines are written with pwrite, which Linux treats as an append here and which is no fault point. After an event that
a fault is anchored to, the thread raises a marker signal. The tracer swallows it, and reads the file while the thread
stands still.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
import threading
import time
from collections.abc import Iterable

MARKER = signal.SIGRTMAX - 1

VALUE, RAISED, CANCELLED, ERROR, BROKEN, WRONG, MISSING, ABANDONED = range(8)
REFUSED, GRANTED, STOP, ASKED = range(4)

UNTRACED = b"untraced\n"
"""The file's first line where the supervisor only samples."""

NEVER = 0
"""The gate that stays shut."""
ALONE = 2**32 - 1
"""The gate that opens for an owner that is leaving, if it is the last process of the run."""
SEEN = 2**32
"""Plus a thread's id, the gate that opens once a sample has found that thread."""

_opened: dict[tuple[int, str], Journal] = {}


class Journal:
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDWR | os.O_APPEND)
        # A marker would kill a process that nobody traces.
        self._traced = os.pread(self._descriptor, len(UNTRACED), 0) != UNTRACED
        self._seen: set[int] = set()

    @staticmethod
    def at(path: str) -> Journal:
        """One for each process, since a pool may close what its workers inherit."""
        key = (os.getpid(), path)
        if key not in _opened:
            _opened[key] = Journal(path)
        return _opened[key]

    def rows(self, kind: str, tasks: Iterable[int], value: int = 0, *, mark: bool = False, at: int = 0) -> None:
        now = at or time.monotonic_ns()
        self._append("".join([f"{kind} {task} {value} {now}\n" for task in tasks]), mark)

    def task(self, kind: str, task: int, *, mark: bool) -> None:
        """The start or the end of a task in this thread."""
        self.wait_until_seen()
        self.rows(kind, (task,), threading.get_native_id(), mark=mark)

    def event(self, name: str, *, mark: bool = False, thread: int = 0, **fields: object) -> None:
        record = json.dumps({"event": name, "at": time.monotonic_ns(), **fields})
        self._append(f"event {thread or threading.get_native_id()} {record}\n", mark)

    def place(self, fields: dict[str, object], *, mark: bool) -> None:
        record = json.dumps({"event": "passed", "at": time.monotonic_ns(), **fields})
        self._append(f"place {threading.get_native_id()} {record}\n", mark)

    def close(self) -> None:
        os.close(self._descriptor)

    def starts_of(self, task: int) -> int:
        return os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0).count(b"\nstarted %d " % task)

    def wait_at(self, gate: int) -> None:
        fcntl.lockf(self._descriptor, fcntl.LOCK_SH, 1, gate)

    def is_alone(self) -> bool:
        self.rows("leaving", (0,), mark=True)
        return self.is_open(ALONE)

    def is_open(self, gate: int) -> bool:
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, gate)
        except OSError:
            return False
        return True

    def wait_until_seen(self) -> None:
        """A tracer knows a thread from its birth. A sampler would take its first lines for nobody's."""
        if not self._traced and (thread := threading.get_native_id()) not in self._seen:
            self.wait_at(SEEN + thread)
            self._seen.add(thread)

    def _append(self, lines: str, mark: bool) -> None:
        os.pwrite(self._descriptor, lines.encode(), 0)
        if mark and self._traced:
            was_blocked = MARKER in signal.pthread_sigmask(signal.SIG_UNBLOCK, [MARKER])
            signal.pthread_kill(threading.get_ident(), MARKER)
            if was_blocked:
                signal.pthread_sigmask(signal.SIG_BLOCK, [MARKER])


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:400].encode(errors="replace").decode().rstrip(": ")
