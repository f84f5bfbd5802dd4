"""Facts from /proc that psutil lacks, or that are needed too often to go through it.

A process can vanish between any two reads, so each function has an answer for one that is gone.
"""

import os
import signal
import stat
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SURVIVED_BY_DEFAULT = ("SIGCHLD", "SIGCONT", "SIGURG", "SIGWINCH", "SIGSTOP", "SIGTSTP", "SIGTTIN", "SIGTTOU")


def bit(number: int) -> int:
    return 1 << (number - 1)


FATAL_BY_DEFAULT = ~sum(bit(signal.Signals[name]) for name in _SURVIVED_BY_DEFAULT)


class Stat(NamedTuple):
    state: str
    parent: int
    group: int
    session: int
    threads: int
    start_time: int
    exit_status: int


class Status(NamedTuple):
    """`pending` are the signals that this thread is free to take, and `fatal` those that would end its process."""

    process: int
    tracer: int
    pending: int
    blocked: int
    caught: int
    fatal: int


class Schedule(NamedTuple):
    running_ns: int
    waiting_ns: int
    turns: int


def read(tid: int, name: str) -> bytes:
    with suppress(OSError):
        descriptor = os.open(f"/proc/{tid}/task/{tid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 16384)
        finally:
            os.close(descriptor)
    return b""


def stat_of(tid: int) -> Stat | None:
    fields = read(tid, "stat").rpartition(b")")[2].split()
    return Stat(fields[0].decode(), *(int(fields[column]) for column in (1, 2, 3, 17, 19, 49))) if fields else None


def status_of(tid: int) -> Status | None:
    text = read(tid, "status")
    if not text:
        return None

    def field(name: bytes, base: int = 16) -> int:
        start = text.index(b"\n%s:" % name) + len(name) + 2
        return int(text[start : text.index(b"\n", start)], base)

    blocked, caught = field(b"SigBlk"), field(b"SigCgt")
    pending = (field(b"SigPnd") | field(b"ShdPnd")) & ~blocked
    return Status(
        field(b"Tgid", 10),
        field(b"TracerPid", 10),
        pending,
        blocked,
        caught,
        FATAL_BY_DEFAULT & ~caught & ~field(b"SigIgn"),
    )


def schedule_of(tid: int) -> Schedule | None:
    fields = read(tid, "schedstat").split()
    return Schedule(*map(int, fields)) if fields else None


def children_of(tid: int) -> list[int]:
    return [int(pid) for pid in read(tid, "children").split()]


def command_of(pid: int) -> str:
    return read(pid, "cmdline").replace(b"\0", b" ").decode(errors="replace").strip()


def environment_of(pid: int) -> bytes:
    try:
        return Path(f"/proc/{pid}/environ").read_bytes()
    except OSError:
        return b""


def threads_of(pid: int) -> set[int]:
    try:
        return set(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return set()


def file_behind(tid: int, descriptor: int) -> os.stat_result | None:
    try:
        return os.stat(f"/proc/{tid}/fd/{descriptor}")
    except OSError:
        return None


def is_channel(tid: int, descriptor: int) -> bool:
    """Whether the descriptor is a pipe, a socket or an event counter."""
    file = file_behind(tid, descriptor)
    return file is not None and stat.S_IFMT(file.st_mode) in (stat.S_IFIFO, stat.S_IFSOCK, 0)


def descriptor_targets(pid: int) -> list[str]:
    targets = []
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                targets.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return targets


def read_words(tid: int, address: int, count: int) -> tuple[int, ...]:
    try:
        with open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
            return struct.unpack(f"{count}q", os.pread(memory.fileno(), 8 * count, address))
    except (OSError, OverflowError, struct.error):
        return (0,) * count


def has_posix_timers(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/timers", "rb") as timers:
            return bool(timers.read(1))
    except OSError:
        return False


def shared_mappings(pid: int) -> list[tuple[int, str]]:
    """The inode and the name behind each writable shared mapping. It always has a name, if only `/dev/zero`."""
    try:
        with open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
            rows = [line.split(maxsplit=5) for line in maps if " rw-s " in line]
    except OSError:
        return []
    return [(int(row[4]), row[-1].strip()) for row in rows]


def inodes_in_use(pid: int, folder: str) -> set[int]:
    """Of the files in `folder` that the process has mapped or open."""
    inodes = {inode for inode, name in shared_mappings(pid) if name.startswith(f"{folder}/")}
    for path in descriptor_targets(pid):
        with suppress(OSError):
            inodes.update([os.stat(path).st_ino] if path.startswith(f"{folder}/") else [])
    return inodes
