"""System calls by name and by family, so that a fault point means the same on every architecture and C library."""

import functools

import system_calls

from forkcheck.kernel import procfs
from forkcheck.model.faults import Family

_TABLE = system_calls.syscalls()
_CLONE_THREAD = 0x10000
_FUTEX_PRIVATE = 128
_MOST_FUTEXES = 128

_MEMBERS: dict[Family, str] = {
    "read": "read readv recvfrom recvmsg",
    "write": "write writev sendto sendmsg",
    "poll": "poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 io_uring_enter",
    "lock": "futex futex_wait futex_waitv flock semop semtimedop",
    "sleep": "nanosleep clock_nanosleep pause rt_sigsuspend rt_sigtimedwait",
    "accept": "accept accept4",
    "pipe": "pipe pipe2 socketpair eventfd2",
    "close": "close close_range shutdown",
    "fork": "fork vfork clone clone3",
    "exec": "execve execveat",
    "setup": "prctl setsid setpgid getppid",
    "sigaction": "rt_sigaction",
    "kill": "kill pidfd_send_signal",
    "wait": "wait4 waitid",
    "exit": "exit_group",
}
FAMILIES = {name: family for family, names in _MEMBERS.items() for name in names.split()}


@functools.cache
def number(call: str) -> int:
    return int(_TABLE.get(call))


def exists(call: str) -> bool:
    try:
        return number(call) >= 0
    except system_calls.NotSupportedSystemCall:
        return False


@functools.cache
def name(call: int) -> str:
    try:
        return str(_TABLE.get_name(call))
    except system_calls.NoSuchSystemCall:
        return f"syscall {call}"


def shared_futexes(tid: int, call: str, arguments: tuple[int, ...]) -> list[int]:
    """The addresses in a futex call that are not marked as private to the process."""
    if call == "futex_waitv":
        words = procfs.read_words(tid, arguments[0], 3 * min(arguments[1], _MOST_FUTEXES))
        futexes = list(zip(words[1::3], words[2::3], strict=True))
    else:
        futexes = [(arguments[0], arguments[1 if call == "futex" else 3])]
    return [address for address, flags in futexes if not flags & _FUTEX_PRIVATE]


def family_of(tid: int, call: str, arguments: tuple[int, ...]) -> Family | None:
    """The family of a call that is being entered, if it can matter to another process.

    Files, private locks and queries of a handler are left out: imports, caches and the interpreter's own lock make
    their number vary, and points that count them do not replay.
    """
    family = FAMILIES.get(call)
    if family in ("read", "write", "close") and call != "close_range":
        return family if procfs.is_channel(tid, arguments[0]) else None
    if call.startswith("futex"):
        return family if shared_futexes(tid, call, arguments) else None
    if family == "sigaction" and not arguments[1]:
        return None
    if call.startswith("clone"):
        flags = arguments[0] if call == "clone" else procfs.read_words(tid, arguments[0], 1)[0]
        return "thread" if flags & _CLONE_THREAD else "fork"
    return family
