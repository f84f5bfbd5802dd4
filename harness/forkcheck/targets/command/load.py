"""The user's command that gives a watched program its tasks. It is followed, but is no part of the program."""

import signal

from forkcheck.model.errors import UsageError
from forkcheck.model.history import Verified
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Process
from forkcheck.targets.command.commands import NOT_RUN, Commands


class Load:
    def __init__(self, state: RunState, command: str, commands: Commands) -> None:
        self._state = state
        self._shell = commands.start_load(command)
        self._processes = {self._shell}
        self._has_ended = False

    def born(self, process: Process) -> None:
        if process.parent in self._processes:
            self._processes = {process, *(each for each in self._processes if not each.gone)}

    def has_ended(self) -> bool:
        """Its failure is recorded when that is first seen."""
        if self._shell.gone and not self._has_ended:
            self._has_ended, failure = True, f"the load command ended with status {self._shell.status}"
            if self._shell.status in NOT_RUN:
                raise UsageError(f"{failure}\n{self._state.output.text()}".strip())
            if self._shell.status:
                self._state.record(Verified(self._state.now, failure))
        return self._has_ended

    def cut_off(self) -> None:
        """The program is about to be stopped, and owes nothing to later requests."""
        self._has_ended = True
        for process in self._processes:
            process.send(signal.SIGKILL)
