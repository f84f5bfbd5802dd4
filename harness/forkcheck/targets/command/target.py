"""Starts a watched program, waits until it is ready, and tells it to stop."""

import math
import os
import select
import shlex
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO

from forkcheck.kernel import procfs, ptrace
from forkcheck.model.contract import Subject
from forkcheck.model.errors import UsageError
from forkcheck.model.history import OWNER, Called, Cut, Doubted, Executed, Returned, Verified
from forkcheck.model.node import Node
from forkcheck.model.program import COMMAND
from forkcheck.model.tree import RoleRule
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener, Marks, Target
from forkcheck.supervisor.tracking import Process, Thread
from forkcheck.supervisor.watchdog import end_in_stall
from forkcheck.targets.command.commands import Commands
from forkcheck.targets.command.completion import complete
from forkcheck.targets.command.events import CommandEvents
from forkcheck.targets.command.live_roles import LiveRoles
from forkcheck.targets.command.load import Load
from forkcheck.targets.command.looks import Looks
from forkcheck.targets.command.patience import CommandPatience
from forkcheck.targets.command.readiness import Readiness
from forkcheck.targets.command.respawns import Respawns
from forkcheck.targets.command.run_folder import RunFolder

CONTRACT = {"retries": 1000}
"""A program may run a task again each time that its worker has died."""


class Command(Target):
    """The first run gets the spec's streams. SIGUSR1 asks for the stop."""

    patience: CommandPatience
    spare_processes = 1024
    complete = staticmethod(complete)

    def __init__(self, spec: TargetSpec, still_wanted: Callable[[], None]) -> None:
        super().__init__(spec.scratch, still_wanted)
        self.subject = Subject(COMMAND, "", contract=CONTRACT)
        self._users_streams: Sequence[int] = spec.streams
        self._asked_to_stop = False
        for descriptor in spec.streams:
            os.set_inheritable(descriptor, False)
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_asked_to_stop", True))

    def role_rule(self) -> RoleRule:
        self._roles = LiveRoles()
        return self._roles

    def start(self, state: RunState, listener: Listener, marks: Marks) -> None:
        assert state.plan.program
        program = self._program = state.plan.program
        self._state, self._listener = state, listener
        self._strays: list[Process] = []
        self._load: Load | None = None
        self._output: IO[bytes] | None = None
        state.history.bounded = program.bounded
        exits = self._exits = ExitStack()
        self._folder = RunFolder(self.scratch, traced=state.tracer.exact)
        exits.callback(self._folder.remove)
        self._events = CommandEvents(state, listener, self._folder.events)
        exits.callback(self._events.close)
        commands = self._commands = Commands(state, program, self._folder, exits)
        exits.callback(state.tracer.kill_all)
        exits.callback(commands.perform, "tear-down", program.teardown)
        self.patience = CommandPatience(state, program, self._events)
        self._readiness = Readiness(state, program, commands, self._roles)
        self._looks, self._respawns = Looks(state), Respawns(state, self._roles)
        self._streams, self._users_streams = self._users_streams or commands.quiet, ()
        commands.perform("set-up", program.setup, self.still_wanted)
        state.origin, state.now = time.monotonic_ns(), 0
        state.record(Called(0, 0))
        source, output, errors = self._streams
        if program.verify:
            self._output = exits.enter_context(tempfile.TemporaryFile("a+b", dir=self.scratch))  # noqa: SIM115
            output = self._output.fileno()
        self._launcher = commands.start_program((source, output, errors))
        if program.daemon:
            self._strays.append(self._launcher)
        else:
            listener.admit(self._launcher)

    def born(self, process: Process) -> None:
        self._events.writers.born(process)
        if self._load:
            self._load.born(process)
        if process.parent and process.parent.number is not None:
            self._listener.admit(process)
            # An elder is past its start by now, and may not last until the next look.
            self._looks.look_at_elders(self._state.tree.nodes[process.parent.number])
        elif process.parent in self._strays:
            self._strays.append(process)
        elif not process.parent and self._commands.mark.encode() in procfs.environment_of(process.pid):
            # Only a sample can miss a parent.
            (self._strays.append if self._strays else self._listener.admit)(process)

    def look_at(self, process: Process) -> None:
        if process.number is not None:
            self._looks.look_at(self._state.tree.nodes[process.number])

    def exited(self, node: Node) -> None:
        self.patience.exited(node)
        if self._respawns.is_storm(node):
            self._state.end_with(Cut(self._state.now, "too many respawns"))

    def drain(self) -> None:
        self._events.drain()

    def steps(self, thread: Thread) -> bool:
        return self._events.writers.steps(thread)

    def at_syscall(self, thread: Thread, *, filtered: bool) -> None:
        stop = ptrace.current_syscall(thread.tid)
        if not filtered:
            self._events.writers.at_syscall(thread, stop)
        elif isinstance(stop, ptrace.Entry):
            self._folder.at_filter(stop)
            self._events.writers.at_filter(thread, stop)

    def advance(self) -> None:
        state, program = self._state, self._program
        is_due = self._asked_to_stop or state.now / 1e9 >= (program.time or math.inf)
        if self._strays:
            self._adopt_daemon(is_due=is_due)
        self._looks.advance()
        owner = state.present.get(OWNER)
        if not owner or owner.dead or state.step:
            return
        thread = state.tracer.threads.get(owner.pid)
        if not state.ready and self._readiness.has_come():
            state.ready = True
            self._announce(Returned(state.now, 0), thread)
        is_drained = (state.ready or not program.ready) and self._is_drained()
        if is_due and not state.ready and program.ready:
            raise UsageError(f"the time ran out before the readiness check passed: {program.ready}")
        if (is_due or is_drained or self.patience.needs_stop_to_tell()) and self._readiness.allows_stop():
            self._stop(owner, thread, is_early=program.until_drained and not is_drained)

    def _is_drained(self) -> bool:
        """The load begins here, as the program is now ready for it."""
        program = self._program
        if not program.load:
            return program.until_drained and self.patience.is_drained()
        self._load = self._load or Load(self._state, program.load, self._commands)
        return self._load.has_ended() and (not self._events.unfinished or self.patience.is_drained())

    def _stop(self, owner: Process, thread: Thread | None, *, is_early: bool) -> None:
        state = self._state
        if self._load:
            self._load.cut_off()
        if stall := self.patience.at_stop():
            end_in_stall(state, stall)
            return
        if self._program.until_drained and not len(state.history.produced):
            state.record(Doubted(state.now, "exactly-once", "no task was reported as produced, so none could drain"))
        elif is_early and self._events.unfinished:
            state.record(Doubted(state.now, "exactly-once", "the program was stopped before its tasks had drained"))
        self._announce(Called(state.now, 1), thread)
        owner.send(self._program.stop_signal.number)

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
                assert process.number is not None
                self._state.record(Executed(self._state.now, process.number, procfs.command_of(process.pid)))

    def finish(self) -> None:
        with self._exits:
            for process in self._strays:
                process.send(signal.SIGKILL)
            owner = self._state.tree.nodes.get(OWNER)
            if not owner:
                return
            self.patience.at_end(owner)
            if owner.status == -signal.SIGPIPE and _has_lost_its_reader(self._streams[1:]):
                text = "the program died of SIGPIPE, since whatever read its output had closed it"
                self._state.record(Doubted(owner.died or 0, "no-hang", text, even_if_broken=True))
            if self._output and self._program.verify:
                self._verify(self._program.verify, self._output, owner)

    def _verify(self, command: str, output: IO[bytes], owner: Node) -> None:
        """A program that owns up to a failure has promised nothing of its output."""
        state = self._state
        output.seek(0)
        with suppress(OSError), open(self._streams[1], "ab", closefd=False) as onward:
            shutil.copyfileobj(output, onward)
        if owner.status == self._program.expect_exit or (state.step and owner.status == 0):
            os.lseek(output.fileno(), 0, os.SEEK_SET)
            failure = self._commands.failure_of("verify", command, output.fileno(), self.still_wanted)
            state.record(Verified(state.history.end, failure))


def _has_lost_its_reader(streams: Sequence[int]) -> bool:
    errors = select.poll()
    for stream in streams:
        errors.register(stream, 0)
    return bool(errors.poll(0))
