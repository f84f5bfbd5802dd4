"""Takes the lines that a watched program writes about its tasks into its history."""

from collections import deque
from pathlib import Path

from forkcheck.model.history import NOBODY, Doubted, Named, Outcome
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener
from forkcheck.supervisor.tracking import Thread
from forkcheck.targets.command.event_file import EventFile, Line
from forkcheck.targets.command.writers import Writers

_WORDS = "produced, started, done, failed and role"
_LONGEST_QUOTE = 100


class CommandEvents:
    def __init__(self, state: RunState, listener: Listener, path: Path) -> None:
        self._state = state
        self._listener = listener
        self._file = EventFile(path)
        self.writers = Writers(state.tracer, path)
        self.unfinished: set[int] = set()
        """The tasks that were produced or started, and are not over."""
        self.holders: dict[int, list[int]] = {}
        """For each task in hand, the processes that started it."""
        self.begun: set[int] = set()
        """The tasks that were reported as started."""
        self._lines: deque[Line] = deque()
        self._numbers: dict[str, int] = {}
        self._produced: set[int] = set()
        self._failed: set[int] = set()
        self._doubts: set[str] = set()

    def drain(self) -> None:
        self._lines.extend(self._file.new_lines(self.writers.current))
        self._lines.extend(self._file.last_lines(ended_only=True))
        self.writers.pass_turn()
        # The lines of the set-up, and a daemon's first, wait until the program's processes are known.
        while self._lines and self._state.tree.nodes:
            self._take(self._lines.popleft())

    def close(self) -> None:
        self._lines.extend(self._file.new_lines(None))
        self._lines.extend(self._file.last_lines(ended_only=False))
        self.drain()
        self.are_understood()
        self._file.close()

    def are_understood(self) -> bool:
        if damage := self._file.damage():
            self._doubt("damage", f"$FORKCHECK_EVENTS was {damage}: only append to it, as >> does")
        return not self._doubts

    def _doubt(self, kind: str, text: str) -> None:
        if kind not in self._doubts:
            self._doubts.add(kind)
            self._state.record(Doubted(self._now, "exactly-once", text, even_if_broken=True))

    @property
    def _now(self) -> int:
        """The tear-down comes after the end."""
        return self._state.history.end or self._state.now

    def _take(self, line: Line) -> None:
        state, history = self._state, self._state.history
        text = line.text.decode("utf-8-sig", errors="replace").strip()
        word, name = [*text.split(maxsplit=1), "", ""][:2]
        word, process = word.lower(), line.writer.process_number if line.writer else NOBODY
        if word == "role" and name:
            state.record(Named(self._now, process, name.lower()))
        elif word in ("produced", "started", "done", "failed") and name:
            if (task := self._numbers.setdefault(name, len(history.names))) == len(history.names):
                history.names.append(name)
                self.unfinished.add(task)
            if word == "produced":
                self._take_production(task, process)
            else:
                self._take_work(word, task, process, line.writer)
        elif text:
            quote = repr(text[:_LONGEST_QUOTE])
            self._doubt("line", f"the line {quote} in $FORKCHECK_EVENTS should be one of {_WORDS}, and then an id")
        state.progressed()

    def _take_production(self, task: int, process: int) -> None:
        """A task's first `produced` may come after its `done`. A later one puts it back, and needs a reason."""
        state = self._state
        state.history.produced.add(task, process, self._now)
        if task not in self._produced:
            self._produced.add(task)
            return
        if not (task in self._failed or state.step or state.has_casualties):
            quote = repr(state.history.names[task][:_LONGEST_QUOTE])
            self._doubt("collision", f"the id {quote} is produced twice: give each task an id of its own")
        self.unfinished.add(task)
        self.holders.pop(task, None)

    def _take_work(self, word: str, task: int, process: int, thread: Thread | None) -> None:
        state = self._state
        # A program may report only the end of a task. One that it reports as failed may never have run.
        if word == "started" or (word == "done" and task not in self.holders):
            self.unfinished.add(task)
            holders = self.holders.get(task, [])
            self.holders[task] = [*(each for each in holders if each in state.present), process]
            state.task_started(task, process, self._now)
            self._listener.on_task("task-start", task, thread)
        if word == "started":
            self.begun.add(task)
            return
        if holders := self.holders.get(task, []):
            holders.remove(process if process in holders else holders[0])
            state.task_ended(task, process, self._now)
            self._listener.on_task("task-end", task, thread)
        if not holders:
            self.holders.pop(task, None)
            self.unfinished.discard(task)
        (self._failed.add if word == "failed" else self._failed.discard)(task)
        # The load sees only that its request got no answer.
        is_load = state.plan.program and state.plan.program.load and thread and process == NOBODY
        failure = Outcome.DROPPED if is_load else Outcome.RAISED
        state.history.outcomes.add(task, Outcome.VALUE if word == "done" else failure, self._now)
