"""Watches dead processes until their parents reap them.

ptrace does not report reaping: the tracer's wait only hands the zombie to its real parent. A pid together with its
start time tells the zombie from a newer process.
"""

import os
from typing import Literal

from forkcheck.kernel import procfs
from forkcheck.model.history import NOBODY, OWNER, Called, Reaped, Zombie
from forkcheck.supervisor.run_state import RunState


class Zombies:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._since: dict[int, tuple[int, float]] = {}
        self._reported: set[int] = set()

    def add(self, number: int, pid: int) -> None:
        stat = procfs.stat_of(pid)
        if stat and stat.state == "Z" and number != OWNER:
            self._since[number] = (stat.start_time, self._state.fair_seconds)
        else:
            self._state.history.events.append(Reaped(self._state.now, number))

    def pending(self) -> dict[int, int]:
        """The zombies that are not yet reported, each with its parent's pid."""
        state, found = self._state, {}
        for number, (start_time, _) in list(self._since.items()):
            stat = procfs.stat_of(state.tree.nodes[number].pid)
            if not stat or stat.start_time != start_time or stat.state != "Z" or stat.parent == os.getpid():
                del self._since[number]
                state.history.events.append(Reaped(state.now, number))
            elif number not in self._reported:
                found[number] = stat.parent
        return found

    def report(self, why: Literal["grace", "forever", "shutdown"]) -> None:
        state = self._state
        for number, parent_pid in self.pending().items():
            if why == "grace" and state.fair_seconds - self._since[number][1] < state.contract.zombie_grace:
                continue
            if why == "shutdown" and not self._is_due_at_shutdown(number):
                continue
            parent = next((known for known, process in state.present.items() if process.pid == parent_pid), NOBODY)
            self._reported.add(number)
            state.history.events.append(Zombie(state.now, number, parent, why))

    def _is_due_at_shutdown(self, number: int) -> bool:
        """A helper may outlive the shutdown, and so may end just too late for it. The grace time then holds."""
        node, began = self._state.tree.nodes[number], self._state.history.all(Called)[-1].at
        return node.role != "subprocess" and not (node.role == "helper" and (node.died or 0) > began)
