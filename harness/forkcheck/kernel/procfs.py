"""Facts from /proc that psutil lacks, or that are needed too often to go through it.

A process can vanish between any two reads, so each function has an answer for one that is gone.
"""

import os
import re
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

    state: str
    process: int
    tracer: int
    pending: int
    blocked: int
    caught: int
    fatal: int
    sleeps: int
    """How often the thread has given up the CPU."""


class Schedule(NamedTuple):
    running_ns: int
    waiting_ns: int
    turns: int


class Mapping(NamedTuple):
    is_shared: bool
    inode: int
    name: str


def read(tid: int, name: str) -> bytes:
    with suppress(OSError):
        descriptor = os.open(f"/proc/{tid}/task/{tid}/{name}", os.O_RDONLY)
        try:
            return os.read(descriptor, 16384)
        finally:
            os.close(descriptor)
    return b""


def _read_whole(tid: int, name: str) -> bytes:
    """For a file that may be longer than a page."""
    try:
        return Path(f"/proc/{tid}/task/{tid}/{name}").read_bytes()
    except OSError:
        return b""


def stat_of(tid: int) -> Stat | None:
    fields = read(tid, "stat").rpartition(b")")[2].split()
    return Stat(fields[0].decode(), *(int(fields[column]) for column in (1, 2, 3, 17, 19, 49))) if fields else None


def status_of(tid: int) -> Status | None:
    text = read(tid, "status")
    if not text:
        return None

    def field(name: bytes, base: int = 16) -> int:
        """0 for one that this kernel does not show."""
        start = text.find(b"\n%s:" % name)
        return int(text[start + len(name) + 2 : text.index(b"\n", start + 1)], base) if start >= 0 else 0

    blocked, caught = field(b"SigBlk"), field(b"SigCgt")
    pending = (field(b"SigPnd") | field(b"ShdPnd")) & ~blocked
    return Status(
        chr(text[text.index(b"\nState:\t") + 8]),
        field(b"Tgid", 10),
        field(b"TracerPid", 10),
        pending,
        blocked,
        caught,
        FATAL_BY_DEFAULT & ~caught & ~field(b"SigIgn"),
        field(b"voluntary_ctxt_switches", 10),
    )


def schedule_of(tid: int) -> Schedule | None:
    fields = read(tid, "schedstat").split()
    return Schedule(*map(int, fields)) if fields else None


def resident_pages(pid: int) -> int:
    fields = read(pid, "statm").split()
    return int(fields[1]) if fields else 0


def children_of(tid: int) -> list[int]:
    return [int(pid) for pid in _read_whole(tid, "children").split()]


def command_of(pid: int) -> str:
    return read(pid, "cmdline").replace(b"\0", b" ").decode(errors="replace").strip()


def environment_of(pid: int) -> bytes:
    return _read_whole(pid, "environ")


def is_native(tid: int) -> bool:
    """Whether it runs a 64-bit program."""
    return read(tid, "exe").startswith(b"\x7fELF\x02")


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


def target_of(tid: int, descriptor: int) -> str:
    try:
        return os.readlink(f"/proc/{tid}/fd/{descriptor}")
    except OSError:
        return ""


def access_of(tid: int, descriptor: int) -> int:
    """S_IRUSR if it is open for reading, and S_IWUSR if for writing."""
    try:
        return os.lstat(f"/proc/{tid}/fd/{descriptor}").st_mode
    except OSError:
        return 0


def descriptor_info(tid: int, descriptor: int) -> bytes:
    return _read_whole(tid, f"fdinfo/{descriptor}")


def descriptor_flags(tid: int, descriptor: int) -> int:
    found = re.search(rb"^flags:\t(\d+)$", descriptor_info(tid, descriptor), re.MULTILINE)
    return int(found[1], 8) if found else 0


def pid_behind(tid: int, descriptor: int) -> int | None:
    """The process that a pidfd refers to, or -1 once that is reaped. None for any other descriptor."""
    found = re.search(rb"^Pid:\t(-?\d+)$", descriptor_info(tid, descriptor), re.MULTILINE)
    return int(found[1]) if found else None


def descriptors_of(tid: int) -> dict[int, str]:
    """Each with its target."""
    try:
        numbers = map(int, os.listdir(f"/proc/{tid}/fd"))
    except OSError:
        return {}
    return {number: target for number in numbers if (target := target_of(tid, number))}


def read_memory(tid: int, address: int, size: int) -> bytes | None:
    with suppress(OSError, OverflowError), open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        if len(data := os.pread(memory.fileno(), size, address)) == size:
            return data
    return None


def write_memory(tid: int, address: int, data: bytes) -> None:
    with suppress(OSError), open(f"/proc/{tid}/mem", "wb", buffering=0) as memory:
        os.pwrite(memory.fileno(), data, address)


def read_path(tid: int, address: int) -> bytes:
    """The read stops short at the end of the mapping."""
    with suppress(OSError, OverflowError), open(f"/proc/{tid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), 4096, address).partition(b"\0")[0]
    return b""


def read_words(tid: int, address: int, count: int) -> tuple[int, ...]:
    return struct.unpack(f"{count}q", read_memory(tid, address, 8 * count) or bytes(8 * count))


def mapping_at(tid: int, address: int) -> Mapping | None:
    for row in _read_whole(tid, "maps").splitlines():
        start, end = (int(bound, 16) for bound in row.partition(b" ")[0].split(b"-"))
        if start <= address < end:
            return _mapping(row)
    return None


def shared_mappings(pid: int) -> list[tuple[int, str]]:
    """The inode and the name behind each writable shared mapping. It always has a name, if only `/dev/zero`."""
    return [_mapping(row)[1:] for row in _read_whole(pid, "maps").splitlines() if b" rw-s " in row]


def _mapping(row: bytes) -> Mapping:
    _, access, _, _, inode, *name = row.split(maxsplit=5)
    return Mapping(access.endswith(b"s"), int(inode), os.fsdecode(b"".join(name)))


def inodes_in_use(pid: int, folder: str) -> set[int]:
    """Of the files in `folder` that the process has mapped or open for writing."""
    inodes = {inode for inode, name in shared_mappings(pid) if name.startswith(f"{folder}/")}
    for descriptor, path in descriptors_of(pid).items():
        if path.startswith(f"{folder}/") and access_of(pid, descriptor) & stat.S_IWUSR:
            with suppress(OSError):
                inodes.add(os.stat(path).st_ino)
    return inodes
