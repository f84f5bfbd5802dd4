"""Starts a watched program, waits until it is ready, and tells it to stop."""

import math
import os
import shlex
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from forkcheck.kernel import procfs, seccomp
from forkcheck.model.contract import Subject
from forkcheck.model.errors import UsageError
from forkcheck.model.history import OWNER, Called, Cut, Orphans, Returned, Stall
from forkcheck.model.program import COMMAND
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener, Marks, Target
from forkcheck.supervisor.tracking import Process, Thread
from forkcheck.targets.command_events import WRITES, CommandEvents
from forkcheck.targets.launch import launch

_READY_POLL_NS = 50_000_000
_READY_NS = 60_000_000_000
_FILLING_NS = 200_000_000
"""With no readiness check, a program is ready when all its workers are there and wait, or this long after its first."""
_CHORE_SECONDS = 600


class Command(Target):
    """The first run gets the target's streams. SIGUSR1 asks for the stop."""

    def __init__(self, spec: TargetSpec, still_wanted: Callable[[], None]) -> None:
        super().__init__(spec.scratch, still_wanted)
        self.subject = Subject(COMMAND, "")
        self._users_streams: Sequence[int] = spec.streams
        self._asked_to_stop = False
        for descriptor in spec.streams:
            os.set_inheritable(descriptor, False)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_asked_to_stop", True))

    def start(self, state: RunState, listener: Listener, marks: Marks) -> None:
        assert state.plan.program
        program = self._program = state.plan.program
        self._state, self._listener = state, listener
        self._events = CommandEvents(state, listener)
        self._strays: list[Process] = []
        self._check: Process | None = None
        self._check_due = self._first_worker = math.inf
        self._exits = ExitStack()
        scratch = self._exits.enter_context(tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True))
        self._environment = os.environ | {"FORKCHECK_SCRATCH": scratch}
        null, output = self._open(os.devnull, os.O_RDWR), self._open(state.output.path, os.O_WRONLY | os.O_APPEND)
        self._quiet = (null, output, output)
        streams, self._users_streams = self._users_streams or self._quiet, ()
        self._exits.callback(state.tracer.kill_all)
        self._exits.callback(self._chore, "tear-down", program.teardown)
        self._chore("set-up", program.setup)
        state.origin = time.monotonic_ns()
        state.now = self._check_due = 0
        state.record(Called(0, 0))
        environment = self._environment | {"FORKCHECK_EVENTS": state.journal.path}
        watch_writes = (lambda: seccomp.install(WRITES, seccomp.TRACE)) if state.tracer.exact else lambda: None
        self._launcher = launch(state.tracer, program.arguments, program.folder, environment, streams, watch_writes)
        if program.daemon:
            self._strays.append(self._launcher)
        else:
            listener.admit(self._launcher)

    def _open(self, path: str, flags: int) -> int:
        descriptor = os.open(path, flags)
        self._exits.callback(os.close, descriptor)
        return descriptor

    def _shell(self, command: str, streams: Sequence[int]) -> Process:
        return launch(self._state.tracer, ["/bin/sh", "-c", command], self._program.folder, self._environment, streams)

    def _chore(self, name: str, command: str | None) -> None:
        """What it leaves running, such as a server, lasts until after the tear-down."""
        if not command:
            return
        state, deadline = self._state, time.monotonic() + _CHORE_SECONDS
        start, process = state.output.size, self._shell(command, self._quiet)
        while not process.gone and time.monotonic() < deadline:
            state.tracer.poll(0.01)
            if name == "set-up":
                self.still_wanted()
        if process.status != 0:
            ending = f"ended with status {process.status}" if process.gone else f"took over {_CHORE_SECONDS} s"
            raise UsageError(f"the {name} command {ending}\n{state.output.text_from(start)}".strip())

    def born(self, process: Process) -> None:
        if process.parent and process.parent.number is not None:
            self._listener.admit(process)
        elif process.parent in self._strays:
            self._strays.append(process)
        elif not process.parent and self._state.journal.path.encode() in procfs.environment_of(process.pid):
            # Only a sample can miss a parent. The set-up and the checks are not told of the event file.
            (self._strays.append if self._strays else self._listener.admit)(process)

    def drain(self) -> None:
        self._events.drain()

    def steps(self, thread: Thread) -> bool:
        return self._events.is_writing(thread)

    def at_filter(self, thread: Thread) -> None:
        self._events.at_write(thread)

    def advance(self) -> None:
        state, program = self._state, self._program
        is_due = self._asked_to_stop or state.now / 1e9 >= (program.time or math.inf)
        if self._strays:
            self._adopt_daemon(is_due=is_due)
        owner = state.present.get(OWNER)
        if not owner or owner.dead or state.step:
            return
        thread = state.tracer.threads.get(owner.pid)
        if not state.ready and self._is_ready():
            state.ready = True
            self._announce(Returned(state.now, 0), thread)
        if is_due:
            if not state.ready and program.ready:
                raise UsageError(f"the time ran out before the readiness check passed: {program.ready}")
            self._announce(Called(state.now, 1), thread)
            owner.send(program.stop_signal.number)

    def _announce(self, event: Called | Returned, thread: Thread | None) -> None:
        self._state.record(event)
        self._listener.on_event(event, thread)

    def _adopt_daemon(self, *, is_due: bool) -> None:
        """The owner is the eldest survivor, once the launcher has exited and it has gone to sleep or had a second."""
        name = shlex.quote(self._program.arguments[0])
        alive = [process for process in self._strays if not process.dead]
        if not self._launcher.gone:
            if is_due:
                raise UsageError(f"{name} did not daemonise in time: it is still in the foreground")
            return
        if not alive:
            raise UsageError(f"{name} ended with status {self._launcher.status} and left no daemon")
        stat = procfs.stat_of(alive[0].pid)
        if (stat and stat.state == "S") or self._state.now > 1e9:
            self._strays = []
            for process in alive:
                self._listener.admit(process)

    def _is_ready(self) -> bool:
        state = self._state
        if not self._program.ready:
            workers = len(state.alive("worker"))
            self._first_worker = min(self._first_worker, state.now if workers else math.inf)
            is_full = self._program.bounded and workers >= state.plan.workers
            # A helper looks like a worker until it has had the time to name its role.
            return (is_full and state.at_rest()) or state.now >= self._first_worker + _FILLING_NS
        if self._check and self._check.gone:
            status, self._check, self._check_due = self._check.status, None, state.now + _READY_POLL_NS
            return status == 0
        if state.now > _READY_NS and not self._program.time:
            raise UsageError(f"the readiness check did not pass within a minute: {self._program.ready}")
        if not self._check and state.now >= self._check_due:
            self._check = self._shell(self._program.ready, [self._quiet[0]] * 3)
        return False

    def finish(self) -> None:
        for process in self._strays:
            process.send(signal.SIGKILL)
        # A program that ends undisturbed may mean to leave its shared memory.
        if self._state.plan.faults or any(self._state.history.first(kind) for kind in (Cut, Orphans, Stall)):
            self._state.segments.remove()
        self._exits.close()
