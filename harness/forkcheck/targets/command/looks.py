"""What a watched program's processes show of themselves only while they live: a new title, and a shell's `&`."""

import os
import signal
import stat

from forkcheck.kernel import procfs
from forkcheck.model.history import Backgrounded, Executed
from forkcheck.model.node import Node
from forkcheck.supervisor.run_state import RunState
from forkcheck.targets.command.roles import is_from_shell

_INTERVAL_NS, _INTERVAL_NS_EACH = 20_000_000, 2_000_000
_MOST_TITLES = 4
_INTERRUPT = procfs.bit(signal.SIGINT)


class Looks:
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._due = 0

    def advance(self) -> None:
        state = self._state
        if state.now >= self._due:
            self._due = state.now + max(_INTERVAL_NS, _INTERVAL_NS_EACH * len(state.present))
            for number in state.present:
                self.look_at(state.tree.nodes[number])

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


def _heads_a_job(node: Node) -> bool:
    """A shell has the processes of a job in the background ignore SIGINT, and all but the first read from a pipe."""
    assert node.parent
    if (
        node.parent.in_background
        or not _ignores_interrupt(node)
        or (node.parent.died is None and _ignores_interrupt(node.parent))
    ):
        return False
    source, shells = procfs.file_behind(node.pid, 0), procfs.file_behind(node.parent.pid, 0)
    return not source or not stat.S_ISFIFO(source.st_mode) or (shells is not None and os.path.samestat(source, shells))


def _ignores_interrupt(node: Node) -> bool:
    status = procfs.status_of(node.pid)
    return status is not None and not (status.fatal | status.caught) & _INTERRUPT
