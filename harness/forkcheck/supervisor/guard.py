"""Ends a run whose sampling supervisor is killed. The kernel does that only for a tracer."""

import os
import signal
from contextlib import suppress

from forkcheck.kernel import ptrace
from forkcheck.supervisor.sampler import Sampler

_PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1)


def go_on_under_guard() -> None:
    """Returns in a child. This process stays as its subreaper, and each ends the run if the other dies."""
    guard = os.getpid()
    ptrace.become_subreaper()
    if not (child := os.fork()):
        ptrace.signal_at_parents_death(signal.SIGTERM)
        if os.getppid() != guard:
            raise SystemExit
        return
    pidfd = os.pidfd_open(child)

    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(pidfd, number)

    for number in _PASSED_ON:
        signal.signal(number, pass_on)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    Sampler().kill_all()
    raise SystemExit(status if status >= 0 else 128 - status)
