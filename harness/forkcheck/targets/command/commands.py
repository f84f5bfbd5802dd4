"""Starts a watched program, and the shell commands that go with it."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from forkcheck.kernel import seccomp
from forkcheck.model.errors import UsageError
from forkcheck.model.program import Program
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process
from forkcheck.targets.command import run_folder, writers
from forkcheck.targets.command.launch import launch
from forkcheck.targets.command.run_folder import RunFolder

_LONGEST_SECONDS = 600
NOT_RUN = (126, 127)
"""The statuses of a shell that could not run its command."""


class Commands:
    def __init__(self, state: RunState, program: Program, folder: RunFolder, exits: ExitStack) -> None:
        self._state = state
        self._program = program
        self._environment = os.environ | {
            "FORKCHECK_SCRATCH": str(folder.scratch),
            "FORKCHECK_EVENTS": str(folder.events),
        }
        self.mark = f"FORKCHECK_WATCHED={folder.events.name}"
        """Only in the environment of the program itself."""
        self._null = exits.enter_context(open(os.devnull, "r+b")).fileno()  # noqa: SIM115
        output = exits.enter_context(open(state.output.path, "ab")).fileno()  # noqa: SIM115
        self.quiet = (self._null, output, output)
        """Streams that lead into the report."""

    def _launch(self, arguments: Sequence[str], streams: Sequence[int], **variables: str) -> Process:
        def stop_at_calls() -> None:
            if self._state.tracer.exact:
                seccomp.install([*writers.STOPPING_CALLS, *run_folder.stopping_calls()], seccomp.TRACE)

        environment = self._environment | variables
        return launch(self._state.tracer, arguments, self._program.folder, environment, streams, stop_at_calls)

    def start_program(self, streams: Sequence[int]) -> Process:
        name, _, value = self.mark.partition("=")
        return self._launch(self._program.arguments, streams, **{name: value})

    def start_check(self, command: str) -> Process:
        return self._launch(["/bin/sh", "-c", command], [self._null] * 3)

    def start_load(self, command: str) -> Process:
        return self._launch(["/bin/sh", "-c", command], self.quiet)

    def perform(self, name: str, command: str | None, still_wanted: Callable[[], None] = lambda: None) -> None:
        """What it leaves running, such as a server, lasts until after the tear-down."""
        if command and (failure := self.failure_of(name, command, self._null, still_wanted)):
            raise UsageError(failure)

    def failure_of(self, name: str, command: str, source: int, still_wanted: Callable[[], None]) -> str:
        """Empty if it succeeds."""
        state, deadline = self._state, time.monotonic() + _LONGEST_SECONDS
        start, process = state.output.size, self._launch(["/bin/sh", "-c", command], (source, *self.quiet[1:]))
        while not process.gone and time.monotonic() < deadline:
            state.tracer.poll(0.01)
            still_wanted()
        ending = f"ended with status {process.status}" if process.gone else f"took over {_LONGEST_SECONDS} s"
        failure = f"the {name} command {ending}\n{state.output.text_from(start)}".strip()
        if not process.gone or process.status in NOT_RUN:
            raise UsageError(failure)
        return failure if process.status else ""
