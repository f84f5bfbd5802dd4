"""Finds the processes that a test started, wherever they have gone since.

Each test runs with a tag of its own in RLIMIT_LOCKS, a limit that Linux has ignored since 2.4.25. Every descendant
inherits it, through fork, exec, setsid and an emptied environment, and anyone may read it. Unlike a subreaper, the tag
changes nothing for the test: its orphans still go to init, which reaps them.
"""

import os
import re
import resource
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_RLIMIT_LOCKS = 10
_HELPER = re.compile(r"(multiprocessing|loky\.backend)\.(resource_tracker|forkserver) import main")


def obstacle() -> str:
    if sys.platform != "linux":
        return "it runs only on Linux"
    is_capped = resource.getrlimit(_RLIMIT_LOCKS)[1] != resource.RLIM_INFINITY
    return "it needs the hard limit on file locks (ulimit -Hx) to be unlimited" if is_capped else ""


def new_tag() -> int:
    """No other process has it by chance."""
    return 2**62 + secrets.randbits(61)


@contextmanager
def tagged(tag: int = resource.RLIM_INFINITY) -> Iterator[None]:
    earlier = resource.getrlimit(_RLIMIT_LOCKS)
    resource.setrlimit(_RLIMIT_LOCKS, (tag, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(_RLIMIT_LOCKS, earlier)


def helpers() -> list[psutil.Process]:
    """multiprocessing keeps these until the interpreter exits."""
    if not any(name.endswith(".resource_tracker") for name in list(sys.modules)):
        return []
    return [child for child in psutil.Process().children() if _HELPER.search(command_of(child))]


def served() -> set[psutil.Process]:
    """A fork server's children have its tag, and not that of the test which asked for them."""
    return with_descendants(set(own := helpers())) - set(own)


def bearers(tag: int) -> set[psutil.Process]:
    found = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid != os.getpid() and resource.prlimit(pid, _RLIMIT_LOCKS)[0] == tag:
                process = psutil.Process(pid)
                # A dead orphan is init's to reap, and a dead grandchild is found through its parent.
                if process.status() != psutil.STATUS_ZOMBIE or process.ppid() == os.getpid():
                    found.add(process)
    return found


def with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    family = set(processes)
    for process in processes:
        with suppress(psutil.Error):
            family.update(process.children(recursive=True))
    return family


def command_of(process: psutil.Process) -> str:
    try:
        return " ".join(process.cmdline()) if process.status() != psutil.STATUS_ZOMBIE else process.name()
    except psutil.Error:
        return ""
