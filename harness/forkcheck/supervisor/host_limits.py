"""The host's limits. A pool that is refused a descriptor or a process may fail in any way, and that is no finding."""

import errno
import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from forkcheck.model import codec
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.history import Born, History
from forkcheck.model.verdict import Result, Verdict

_SPARE = 32
_DESCRIPTORS_EACH, _THREADS_EACH = 8, 4
"""What a pool may need for each of its processes, beyond the spare ones."""
_CGROUP = Path("/sys/fs/cgroup")
_NO_DESCRIPTOR = (os.strerror(errno.EMFILE),)
_NO_PROCESS = (os.strerror(errno.EAGAIN), "can't start new thread")
_NO_MEMORY = (os.strerror(errno.ENOMEM), "MemoryError", "can't start new thread", "failed to map segment")


def excuse(result: Result, history: History) -> None:
    """Make a failed run inconclusive if a limit may have been its cause. Most pools do not say what was refused."""
    if not result.breaches and result.doubt != "pool did not open":
        return
    said = "" if history.plan.faults else codec.encode([history.events, history.output]).decode()
    if limit := _scarce(min(len(history.all(Born)), history.plan.room + 1)) or _named_in(said):
        result.verdicts = dict.fromkeys(result.verdicts, Verdict("inconclusive"))
        result.doubt, result.host_limit = "host limit", limit


@contextmanager
def named_limits() -> Iterator[None]:
    """Turns an error that comes of a limit into one that names it."""
    try:
        yield
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        is_ours = isinstance(error, UsageError | HarnessError)
        limit = _open_files() if any(words in said for words in _NO_DESCRIPTOR) else _named_in(said)
        limit = limit or (_scarce(1) if any(words in said for words in _NO_PROCESS) else "")
        if not limit or limit in said:
            raise
        raise HarnessError(f"{limit} is too low: {error if is_ours else said}") from None


def _soft(kind: int) -> int | None:
    soft, _ = resource.getrlimit(kind)
    return None if soft == resource.RLIM_INFINITY else soft


def _open_files() -> str:
    return f"the host's limit of {_soft(resource.RLIMIT_NOFILE)} open files (ulimit -n)"


def _scarce(processes: int) -> str:
    """A limit that leaves too little room for so many processes."""
    if (most := _soft(resource.RLIMIT_NOFILE)) and most < _SPARE + _DESCRIPTORS_EACH * processes:
        return _open_files()
    wanted = _SPARE + _THREADS_EACH * processes
    if os.getuid() and (most := _soft(resource.RLIMIT_NPROC)) and most - _threads_of_user() < wanted:
        return f"the host's limit of {most} processes (ulimit -u)"
    with suppress(OSError, ValueError):
        most, used = (int((_CGROUP / f"pids.{name}").read_text()) for name in ("max", "current"))
        if most - used < wanted:
            return f"the container's limit of {most} processes (pids.max)"
    return ""


def _threads_of_user() -> int:
    infos = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    return sum(info["num_threads"] or 1 for info in infos if info["uids"] and info["uids"].real == os.getuid())


def _named_in(said: str) -> str:
    if (most := _soft(resource.RLIMIT_AS)) and any(words in said for words in _NO_MEMORY):
        return f"the host's limit of {most >> 20} MiB of memory (ulimit -v)"
    return ""
