"""Notices a watched program that starts the same worker over and over, only for it to fail."""

from collections import Counter

from forkcheck.model.node import Node
from forkcheck.supervisor.run_state import RunState
from forkcheck.targets.command.roles import LiveRoles, is_from_shell


class Respawns:
    def __init__(self, state: RunState, roles: LiveRoles) -> None:
        self._state = state
        self._roles = roles
        self._failures: Counter[tuple[Node | None, str]] = Counter()
        """In a row, for each parent and command line."""
        self._outcomes = 0

    def is_storm(self, dead: Node) -> bool:
        state, history = self._state, self._state.history
        if len(history.outcomes) != self._outcomes:
            self._outcomes = len(history.outcomes)
            self._failures.clear()
        key = (dead.parent, dead.command_line)
        if not dead.status or dead.ran_task or state.step:
            self._failures.pop(key, None)
            return False
        self._failures[key] += 1
        siblings = state.plan.workers if history.bounded else len(state.present)
        allowed = state.contract.respawn_limit + 10 * siblings + len(history.names)
        return self._failures[key] > allowed and self._is_worker(dead)

    def _is_worker(self, node: Node) -> bool:
        """A command that is run until it succeeds, such as a check that a database is up, is none."""
        assert self._state.plan.program
        if node.number in self._state.victims or not (node.commands or is_from_shell(node)):
            return True
        reading = self._roles.reading(self._state.tree)
        return node.role == "worker" and bool(self._state.plan.program.workers_match or reading.teams)
