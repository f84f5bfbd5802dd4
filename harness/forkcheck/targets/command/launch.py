"""Starts a command that is observed from its first instruction."""

import os
import signal
from collections.abc import Callable, Sequence

from forkcheck.driver.template import reset_inheritance
from forkcheck.supervisor.tracking import Process, Tracker

_CANNOT_EXECUTE = 127


def launch(
    tracker: Tracker,
    arguments: Sequence[str],
    folder: str,
    environment: dict[str, str],
    streams: Sequence[int],
    before_exec: Callable[[], None] = lambda: None,
) -> Process:
    """It has a session of its own, so that no signal to its group can reach the harness."""
    gate, key = os.pipe()
    if pid := os.fork():
        process = tracker.follow(pid)
        os.write(key, b"!")
        os.close(gate)
        os.close(key)
        return process
    try:
        os.close(key)
        if os.read(gate, 1):
            os.setsid()
            for target, descriptor in enumerate(streams):
                os.dup2(descriptor, target)
            reset_inheritance()
            for number in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            os.chdir(folder)
            tracker.prepare()
            before_exec()
            os.execvpe(arguments[0], list(arguments), environment)
    except OSError as error:
        os.write(2, f"forkcheck: cannot run {arguments[0]}: {error.strerror}\n".encode(errors="replace"))
    finally:
        os._exit(_CANNOT_EXECUTE)
