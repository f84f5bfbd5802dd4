"""A handle on a supervisor process."""

import math
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Self

from msgspec.structs import replace

from forkcheck.kernel import linux
from forkcheck.model import codec
from forkcheck.model.contract import Subject
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.verdict import Result
from forkcheck.supervisor.leftovers import remove_recorded_segments
from forkcheck.supervisor.protocol import Order, Reply, TargetSpec

_LEAST_IMPORT_SECONDS, _MOST_IMPORT_SECONDS = 10, 120
_BOOT = """\
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
from forkcheck.supervisor.server import main
from forkcheck.targets.kinds import open_target
main(open_target)
"""


class Dismissed(BaseException):
    """The supervisor was told to end before it had answered."""


class Supervisor:
    """Starts at once and warms up in the background. One thread gives the orders; any thread may `dismiss` it."""

    def __init__(self, target: TargetSpec) -> None:
        # A short name, since the path of a Unix socket in it has a limit.
        self._scratch = tempfile.TemporaryDirectory(prefix="fc", ignore_cleanup_errors=True)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _BOOT, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=target.streams,
            start_new_session=True,
        )
        self.pid = self._process.pid
        self.target = target
        self._dismissed = False
        self._untraced: list[int] = []
        """Pidfds of a paused run, which the kernel would not end if the supervisor were killed."""
        self._subject: Subject | None = None
        self._send(replace(target, scratch=self._scratch.name))

    @property
    def subject(self) -> Subject:
        return self.await_subject(math.inf)

    def await_subject(self, deadline: float) -> Subject:
        """A pool that is slow to import must not hold up a search much beyond its end."""
        if not self._subject:
            assert self._process.stdout
            answers = select.poll()
            answers.register(self._process.stdout, select.POLLIN)
            seconds = min(max(deadline - time.monotonic(), _LEAST_IMPORT_SECONDS), _MOST_IMPORT_SECONDS)
            if not answers.poll(1000 * seconds):
                raise HarnessError(f"the time ran out while pool {self.target.pool} was being imported")
            self._subject = self._receive().subject
        assert self._subject
        return self._subject

    def run(self, order: Order) -> Result:
        assert self.subject
        self._send(order)
        result = self._receive().result
        assert result
        for pid in result.paused:
            with suppress(ProcessLookupError):
                self._untraced.append(linux.pidfd_open(pid))
        return result

    def stop_program(self) -> None:
        """Have a watched program told to stop now."""
        self._process.send_signal(signal.SIGUSR1)

    def dismiss(self) -> None:
        assert self._process.stdin
        self._dismissed = True
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdout
        self.dismiss()
        self._process.stdout.close()
        self._process.wait()
        for pidfd in self._untraced:
            with suppress(ProcessLookupError):
                linux.signal_process(pidfd, signal.SIGKILL)
            os.close(pidfd)
        remove_recorded_segments(self._scratch.name)
        self._scratch.cleanup()

    def _send(self, message: object) -> None:
        assert self._process.stdin
        line = codec.encode(message) + b"\n"
        # Whatever closed the pipe shows when the answer is read.
        with suppress(BrokenPipeError, ValueError):
            self._process.stdin.write(line)
            self._process.stdin.flush()

    def _receive(self) -> Reply:
        assert self._process.stdout
        line = self._process.stdout.readline()
        if self._dismissed:
            raise Dismissed
        if not line.endswith(b"\n"):
            raise HarnessError(f"the supervisor ended with status {self._process.wait()}")
        reply = codec.decode(line, Reply)
        if reply.usage_error:
            raise UsageError(reply.usage_error)
        if reply.harness_error:
            raise HarnessError(reply.harness_error)
        return reply
