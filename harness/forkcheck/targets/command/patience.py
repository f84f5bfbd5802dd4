"""When a watched program is hung, when it has done all its tasks, and what its stop leaves unknown.

Nobody knows how long its work should take. So only three things are a hang: a proved deadlock, reported tasks that
wait while none finishes, and a stop that is not obeyed.
"""

import math
import signal

from forkcheck.invariants.facts import listing
from forkcheck.kernel import procfs, waits
from forkcheck.model.history import OWNER, Doubted, Stall
from forkcheck.model.node import Node
from forkcheck.model.program import Program
from forkcheck.supervisor.deadlock import Rest, Schedules, sample
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import take_stacks
from forkcheck.supervisor.tracking import Thread
from forkcheck.supervisor.watchdog import BRIEF_SHARE, LONGEST_TIMEOUT_SECONDS
from forkcheck.targets.command.events import CommandEvents
from forkcheck.targets.command.kinship import is_from_shell

_QUIET_SECONDS = 1
"""For this long, nothing need happen in a program that is getting on."""
_ALL_ENDINGS = sum(procfs.bit(signal.Signals[f"SIG{name}"]) for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2"))
_START_PATIENCES = 2
_COMPUTING_SHARE = 0.25
"""Of a core. What polls takes less."""


class CommandPatience:
    suspicious = False

    def __init__(self, state: RunState, program: Program, events: CommandEvents) -> None:
        self._state = state
        self._program = program
        self._events = events
        self._rest: Rest | None = None
        self._deadlock: Stall | None = None
        self._progress = self._outcomes = self._begun = self._served_ns = 0
        # These are fair times.
        self._moved = self._served = self._asked = self._looked = self._turned_over = 0.0
        self._worked = -math.inf
        self._schedules: Schedules = {}
        self._stopped = math.inf
        self._longest_gap = 0.0
        self._is_understood, self._stood_still = True, False

    def tick(self, elapsed_ns: int, *, fault_pending: bool) -> bool:
        state, now = self._state, self._state.fair_seconds
        if state.progress != self._progress:
            self._progress, self._moved = state.progress, now
        if len(state.history.outcomes) != self._outcomes:
            self._outcomes, self._longest_gap = len(state.history.outcomes), max(self._longest_gap, now - self._served)
            self._served, self._served_ns = now, state.now
        elif not self._waiting() or len(self._events.begun) != self._begun:
            self._served, self._served_ns = now, state.now
        self._begun = len(self._events.begun)
        if self._events.unfinished and not self._served < now:
            self._asked = now
        return False

    def exited(self, node: Node) -> None:
        """A job that ends well is progress. A shell's own command, such as the `sleep` of a poll, is none."""
        if node.status == 0 and (node.in_background or not is_from_shell(node)):
            self._turned_over = self._state.fair_seconds

    def _waiting(self) -> int:
        """A task that went down with its worker waits for nobody. A kill may also cost one that had not yet started."""
        state, events = self._state, self._events
        nodes = state.tree.nodes
        dead = [
            holders[-1] for holders in events.holders.values() if holders[-1] in nodes and nodes[holders[-1]].status
        ]
        return max(len(events.unfinished) - len(dead) - len(state.victims.difference(dead)), 0)

    def stall(self, rest: Rest | None) -> Stall | None:
        state, program = self._state, self._program
        self._rest, now = rest, state.fair_seconds
        is_frozen = self._is_frozen
        if state.step:
            is_over = is_frozen or now - self._stopped >= program.stop_grace
            lapse = f"does not exit after {program.stop_signal}"
            return Stall(state.now, is_frozen, now - self._stopped, [], lapse) if is_over else None
        if is_frozen and (self._waits_to_write() or not self._handles_stop()):
            return Stall(state.now, True, now - self._moved, [], "never ends")
        patience = state.contract.patience
        if now - self._served < patience / 2:
            return None
        if now - self._looked >= patience * BRIEF_SHARE and self._is_working():
            self._worked = now
        return (
            self._starving() if now - self._worked >= patience or now - self._served > LONGEST_TIMEOUT_SECONDS else None
        )

    @property
    def _is_frozen(self) -> bool:
        return self._rest is not None and self._rest.waker == "nothing"

    def needs_stop_to_tell(self) -> bool:
        """Whether it is either idle or deadlocked, and its handlers say nothing: PHP and Go catch every signal."""
        state = self._state
        if not self._is_frozen or state.fair_seconds - self._moved < state.contract.patience:
            return False
        status = procfs.status_of(state.tree.nodes[OWNER].pid)
        return status is not None and status.caught & _ALL_ENDINGS == _ALL_ENDINGS

    def _starving(self) -> Stall | None:
        state = self._state
        waited = state.fair_seconds - self._served
        if waited < state.contract.patience * (1 if self._has_begun else _START_PATIENCES) or not self._understands():
            return None
        ids = listing([state.history.names[task] for task in sorted(self._events.unfinished)])
        return Stall(state.now, False, waited, [], "finishes no task", f"waiting: {ids}")

    @property
    def _has_begun(self) -> bool:
        return bool(len(self._state.history.started) or self._outcomes)

    def _understands(self) -> bool:
        self._is_understood = self._is_understood and self._events.are_understood()
        return self._is_understood

    def _is_working(self) -> bool:
        """Whether a process that may have a task has computed since the last look, or sleeps longer than a poll."""
        state = self._state
        before, self._schedules = self._schedules, sample(state)
        elapsed, self._looked = state.fair_seconds - self._looked, state.fair_seconds
        brief = state.contract.patience * BRIEF_SHARE
        for thread in self._threads_at_tasks():
            old, new = before.get(thread.tid), self._schedules[thread.tid]
            computes = old and new and new.running_ns - old.running_ns > _COMPUTING_SHARE * elapsed * 1e9
            if computes or brief < state.tracer.timers.wait_of(thread.tid).seconds <= LONGEST_TIMEOUT_SECONDS:
                return True
        return False

    def _threads_at_tasks(self) -> list[Thread]:
        state, nodes = self._state, self._state.tree.nodes
        if not self._has_begun:
            return state.threads()
        holders = {state.tree.holder(process) for holders in self._events.holders.values() for process in holders}
        if None in holders or not self._events.begun:
            holders = {nodes[number] for number in state.alive("worker")}
        lines = {
            thread: (nodes[thread.process_number], *nodes[thread.process_number].ancestors)
            for thread in state.threads()
        }
        return [thread for thread, line in lines.items() if not holders.isdisjoint(line)]

    def _waits_to_write(self) -> bool:
        """An idle program waits for input."""
        calls = (waits.wait_of(thread.tid).call for thread in self._state.threads())
        return any(call in waits.WRITES for call in calls)

    def _handles_stop(self) -> bool:
        nodes = (self._state.tree.nodes[number] for number in self._state.present)
        parents = (node for node in nodes if node.number == OWNER or node.children)
        stop = procfs.bit(self._program.stop_signal.number)
        statuses = (procfs.status_of(node.pid) for node in parents)
        return any(not status or (status.caught | status.blocked) & stop for status in statuses)

    def is_drained(self) -> bool:
        """A task that went down with its worker gets the patience to come back."""
        state = self._state
        quiet = state.fair_seconds - self._moved
        if not len(state.history.produced):
            return quiet >= LONGEST_TIMEOUT_SECONDS
        if not self._events.unfinished:
            return state.fair_seconds - self._asked >= _QUIET_SECONDS and quiet >= _QUIET_SECONDS * BRIEF_SHARE
        return quiet >= state.contract.patience and not (self._waiting() and self._understands())

    def at_stop(self) -> Stall | None:
        """Records why the stop leaves `no-hang` open, if it does."""
        state = self._state
        self._stopped = now = state.fair_seconds
        waited, doubt = now - self._served, ""
        # On a crowded machine little fair time passes, which proves no hang, but no health either.
        if (real_seconds := (state.now - self._served_ns) / 1e9) > 2 * state.contract.patience:
            waited = real_seconds
        if now - self._worked >= state.contract.patience / 2 and (stall := self._starving()):
            return stall
        if self._waiting() and (not self._outcomes or waited > max(2 * self._longest_gap, _QUIET_SECONDS)):
            doubt = f"tasks were waiting, and none had finished for {max(waited, 0):.1f} s"
        elif self._rest and self._waits_to_write():
            doubt = "it stood still, and waited to write"
        if doubt:
            self._doubt(doubt)
        if self._is_frozen:
            self._deadlock = Stall(state.now, True, now - self._moved, take_stacks(state), "never ends")
        self._stood_still = not doubt and now - max(self._moved, self._turned_over) > max(
            min(_QUIET_SECONDS, now / 2), 0
        )
        return None

    def at_end(self, owner: Node) -> None:
        """Only now does it show whether it handles the stop: some interpreters catch a signal only to die of it."""
        if owner.status != -self._program.stop_signal.number:
            return
        if self._deadlock:
            self._state.record(self._deadlock)
        elif self._stood_still:
            self._doubt("it was making no progress, and it died of the signal")

    def _doubt(self, why: str) -> None:
        self._state.record(Doubted(self._state.now, "no-hang", f"the program may have been hung: at the stop {why}"))
