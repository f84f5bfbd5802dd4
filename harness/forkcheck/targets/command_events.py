"""Takes the lines that a watched program writes to $FORKCHECK_EVENTS into its history.

The lines do not say who wrote them. So each write stops for the tracer, writers to this file take turns, and what
appears in it during a turn is that thread's.
"""

import os
from collections import deque

from forkcheck.kernel import procfs, ptrace
from forkcheck.model.history import NOBODY, Named, Outcome, Remark
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener
from forkcheck.supervisor.tracking import Thread

WRITES = ("write", "writev", "pwrite64", "pwritev", "pwritev2")


class CommandEvents:
    def __init__(self, state: RunState, listener: Listener) -> None:
        self._state = state
        self._listener = listener
        self._file = os.fstat(state.journal.descriptor)
        self._writers: deque[Thread] = deque()
        self._lines: deque[tuple[bytes, Thread | None]] = deque()
        self._numbers: dict[str, int] = {}
        self._unfinished: set[int] = set()
        self._puzzled = False

    def at_write(self, thread: Thread) -> None:
        call = ptrace.current_syscall(thread.tid)
        target = procfs.file_behind(thread.tid, call.arguments[0]) if isinstance(call, ptrace.Entry) else None
        if target and os.path.samestat(target, self._file):
            thread.held = bool(self._writers)
            self._writers.append(thread)

    def is_writing(self, thread: Thread) -> bool:
        return bool(self._writers) and self._writers[0] is thread

    def drain(self) -> None:
        state = self._state
        writer = self._writers[0] if self._writers else None
        # Its next stop, which is the end of its write, has been collected by now, and is handled after this.
        turn_is_over = writer and (writer.tid in state.tracer.stopped or writer.tid not in state.tracer.threads)
        self._lines.extend((line, writer) for line in state.journal.new_lines())
        # A daemon's first lines wait until its processes are known.
        while self._lines and state.tree.nodes:
            self._take(*self._lines.popleft())
        if turn_is_over:
            self._writers.popleft()
            if self._writers:
                state.tracer.release(self._writers[0])

    def _take(self, line: bytes, thread: Thread | None) -> None:
        state, history = self._state, self._state.history
        kind, name = [*line.decode("utf-8-sig", errors="replace").split(maxsplit=1), "", ""][:2]
        kind, name, process = kind.lower(), name.strip(), thread.process_number if thread else NOBODY
        if kind == "role" and name:
            state.record(Named(state.now, process, name.lower()))
        elif kind in ("produced", "started", "done", "failed") and name:
            if (task := self._numbers.setdefault(name, len(history.names))) == len(history.names):
                history.names.append(name)
            self._take_task(kind, task, process, thread)
        elif kind and not self._puzzled:
            self._puzzled = True
            state.record(Remark(state.now, NOBODY, f"{kind} {name}"[:200]))
        state.progressed()

    def _take_task(self, kind: str, task: int, process: int, thread: Thread | None) -> None:
        state = self._state
        if kind == "produced":
            state.history.produced.add(task, 0, state.now)
            return
        # A program may report only the end of a task. One that it reports as failed may never have run.
        if kind == "started" or (kind == "done" and task not in self._unfinished):
            self._unfinished.add(task)
            state.task_started(task, process, state.now)
            self._listener.on_task("task-start", task, thread)
        if kind != "started":
            if task in self._unfinished:
                self._unfinished.remove(task)
                state.task_ended(task, process, state.now)
                self._listener.on_task("task-end", task, thread)
            state.history.outcomes.add(task, Outcome.VALUE if kind == "done" else Outcome.RAISED, state.now)
