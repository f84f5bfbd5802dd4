"""Notices a watched program that starts the same worker over and over, only for it to fail."""

from collections import defaultdict

from forkcheck.model.history import Doubted
from forkcheck.model.node import Node
from forkcheck.supervisor.run_state import RunState
from forkcheck.targets.command.kinship import is_from_shell, program_of
from forkcheck.targets.command.live_roles import LiveRoles


class Respawns:
    def __init__(self, state: RunState, roles: LiveRoles) -> None:
        self._state = state
        self._roles = roles
        self._failures: defaultdict[tuple[Node | None, str], list[Node]] = defaultdict(list)
        """In a row, for each parent and program."""
        self._outcomes = 0

    def is_storm(self, dead: Node) -> bool:
        state, history = self._state, self._state.history
        if len(history.outcomes) != self._outcomes:
            self._outcomes = len(history.outcomes)
            self._failures.clear()
        key = (dead.parent, program_of(dead))
        if not dead.status or dead.ran_task or state.step:
            self._failures.pop(key, None)
            return False
        failures = self._failures[key]
        failures.append(dead)
        siblings = state.plan.workers if history.bounded else len(state.present)
        if len(failures) <= state.contract.respawn_limit + 10 * siblings + len(history.names):
            return False
        del self._failures[key]
        if not self._is_worker(dead):
            return False
        if len(history.produced) or len({node.command_line for node in failures}) == 1:
            return True
        # Each may have had a task of its own in its arguments, for which a failure is an answer.
        text = f"{len(failures)} workers failed in a row; if they are meant to, raise --contract respawn_limit"
        state.record(Doubted(state.now, "no-respawn-storm", text), is_progress=False)
        return False

    def _is_worker(self, node: Node) -> bool:
        """A command that is run until it succeeds, such as a check that a database is up, is none."""
        assert self._state.plan.program
        if node.number in self._state.victims or not (node.commands or is_from_shell(node)):
            return True
        reading = self._roles.reading(self._state.tree)
        return node.role == "worker" and bool(self._state.plan.program.workers_match or reading.teams)
