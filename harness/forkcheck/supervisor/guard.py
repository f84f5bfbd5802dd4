"""Ends a run whose sampling supervisor is killed. The kernel does that only for a tracer."""

import os
import signal

from forkcheck.kernel import linux
from forkcheck.model.errors import HarnessError
from forkcheck.supervisor.sampler import Sampler

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


def go_on_under_guard() -> None:
    """Returns in a child. This process stays as its subreaper, and each ends the run if the other dies."""
    guard = os.getpid()
    try:
        linux.signal_process(own := linux.pidfd_open(guard), 0)
        os.close(own)
    except OSError as error:
        needs = "forkcheck needs ptrace or pidfds (Linux 5.3), and this host allows neither"
        raise HarnessError(f"{needs}: {error.filename}: {error.strerror}") from None
    linux.become_subreaper()
    if not (child := os.fork()):
        linux.signal_at_parents_death(signal.SIGTERM)
        if os.getppid() != guard:
            raise SystemExit
        return
    pidfd = linux.pidfd_open(child)
    for number in _PASSED_ON:
        signal.signal(number, lambda number, _: linux.signal_process(pidfd, number))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    Sampler().kill_all()
    raise SystemExit(status if status >= 0 else 128 - status)
