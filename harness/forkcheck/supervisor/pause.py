"""Leaves a run alive and untraced at its failure, for a debugger, and ends it afterwards."""

import os
import select
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from forkcheck.invariants import judge
from forkcheck.kernel import linux, procfs
from forkcheck.model import codec
from forkcheck.model.history import History
from forkcheck.model.verdict import Invariant, Result
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.tracking import Tracker

_LOOKING_SHARE = 0.1
"""Of the run's time, so that a long history does not hold it up."""


class Pause:
    """`hand_over` is given the result, and returns when the user has done with the run."""

    def __init__(
        self,
        state: RunState,
        invariant: Invariant,
        complete: Callable[[History], None],
        hand_over: Callable[[Result], None],
    ) -> None:
        self._state = state
        self._invariant = invariant
        self._complete = complete
        self._hand_over = hand_over
        self._progress, self._due = 0, 0.0

    def advance(self) -> None:
        """After a pause the supervisor ends, since it no longer knows what the run has done."""
        state, began = self._state, time.monotonic()
        if not state.present or not (state.over or (state.progress != self._progress and began >= self._due)):
            return
        history = codec.decode(codec.encode(state.history), History)
        history.end, history.output = state.now, state.output.text()
        self._complete(history)
        result = judge(history)
        self._progress, self._due = state.progress, began + (time.monotonic() - began) / _LOOKING_SHARE
        if self._invariant in result.breaches:
            with ExitStack() as exits:
                result.paused = self._let_go(exits)
                self._hand_over(result)
            raise SystemExit

    def _let_go(self, exits: ExitStack) -> dict[int, str]:
        state, alive = self._state, {number: each for number, each in self._state.present.items() if not each.dead}
        pidfds = []
        for process in alive.values():
            with suppress(ProcessLookupError):
                pidfds.append(linux.pidfd_open(process.pid))
            # A run that is not stuck would go on past its failure. One that is stays awake, which py-spy prefers.
            if not state.over:
                process.send(signal.SIGSTOP)
        state.note_segments()
        state.over = True
        exits.callback(_end, state.tracer, pidfds)
        state.tracer.let_go(alive.values())
        state.present = {number: each for number, each in state.present.items() if each.pid in state.tracer.processes}
        return {process.pid: state.tree.nodes[number].role for number, process in alive.items()}


def _end(tracker: Tracker, pidfds: list[int]) -> None:
    """What the processes have started meanwhile becomes our child as they die."""
    for pidfd in pidfds:
        with suppress(ProcessLookupError):
            linux.signal_process(pidfd, signal.SIGKILL)
    for pidfd in pidfds:
        exited = select.poll()
        exited.register(pidfd)
        while not exited.poll(10):
            tracker.poll(0)
    while tracker.exact and (strays := set(procfs.children_of(os.getpid())) - tracker.processes.keys()):
        for pid in strays:
            os.kill(pid, signal.SIGKILL)
        tracker.poll(0.01)
