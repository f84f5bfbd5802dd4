"""What a watched program's processes show only while they live: a title, a shell's `&`, a `Manager`."""

import os
import re
import signal
from collections import Counter

from forkcheck.kernel import procfs
from forkcheck.model.history import Backgrounded, Executed, Named
from forkcheck.model.node import Node
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import frames_of
from forkcheck.targets.command.kinship import is_from_shell

_INTERVAL_NS, _INTERVAL_NS_EACH = 20_000_000, 2_000_000
_MOST_TITLES = 4
_MANAGER = re.compile(r"multiprocessing/managers\.py:\d+ in (\w+\.)?_run_server")
_STARTED = re.compile(r"multiprocessing/process\.py:\d+ in (\w+\.)?_bootstrap")
_MOST_ASKS = 10
_INTERRUPT = procfs.bit(signal.SIGINT)


class Looks:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._due = 0
        self._asked: Counter[Node] = Counter()

    def advance(self) -> None:
        state = self._state
        if state.now >= self._due:
            self._due = state.now + max(_INTERVAL_NS, _INTERVAL_NS_EACH * len(state.present))
            for number in state.present:
                self.look_at(state.tree.nodes[number])

    def look_at_elders(self, parent: Node) -> None:
        for node in (parent, *parent.children[:1]):
            if node.died is None and not self._state.over:
                self.look_at(node)

    def look_at(self, node: Node) -> None:
        state = self._state
        # The owner is a copy of the supervisor until it has executed the program.
        if len(node.titles) < _MOST_TITLES and node.command_line:
            inherited = node.parent.titles if node.parent and not node.commands else []
            title = procfs.command_of(node.pid)
            if title not in ("", node.command_line, *node.titles, *inherited):
                state.record(Executed(state.now, node.number, title, is_title=True), is_progress=False)
        if not node.in_background and is_from_shell(node) and _heads_a_job(node):
            state.record(Backgrounded(state.now, node.number), is_progress=False)
        if self._may_be_manager(node):
            frames = frames_of(node.pid)
            if any(map(_MANAGER.search, frames)):
                state.record(Named(state.now, node.number, "manager"), is_progress=False)
            # One that is not forked from the program first imports it, for however long that takes.
            self._asked[node] += not node.starts_afresh or any(map(_STARTED.search, frames))

    def _may_be_manager(self, node: Node) -> bool:
        """To read frames takes time, so only a few processes are asked, and only if there may be too many."""
        state = self._state
        is_crowded = state.history.bounded and len(state.present) - 1 > state.plan.workers
        if not (is_crowded and node.parent and node.runs_python) or node.named_role or node.ran_task:
            return False
        has_room = node in self._asked or len(self._asked) < state.plan.workers + _MOST_ASKS
        return has_room and self._asked[node] < _MOST_ASKS


def _heads_a_job(node: Node) -> bool:
    """A shell gives the first process of a job in the background no input, and has all of them ignore SIGINT.

    Neither always shows: the shell may have no input itself, and bash restores SIGINT for a subshell's last command.
    """
    assert node.parent
    if node.parent.in_background:
        return False
    source, shells = procfs.target_of(node.pid, 0), procfs.target_of(node.parent.pid, 0)
    if source != shells and source.startswith("pipe:"):
        return False
    if source == os.devnull and shells not in ("", os.devnull):
        return True
    return _ignores_interrupt(node) and not (node.parent.died is None and _ignores_interrupt(node.parent))


def _ignores_interrupt(node: Node) -> bool:
    status = procfs.status_of(node.pid)
    return status is not None and not (status.fatal | status.caught) & _INTERRUPT
