"""Takes the lines that a run's processes write into its history."""

from collections.abc import Callable
from typing import Literal

import msgspec

from forkcheck.model.history import NOBODY, Crashed, Event, Named
from forkcheck.supervisor.scene import Scene
from forkcheck.supervisor.tracer import Thread

_decode_event = msgspec.json.Decoder(Event).decode


class Intake:
    def __init__(
        self,
        scene: Scene,
        on_event: Callable[[Event, Thread | None], None],
        on_task: Callable[[Literal["task-start", "task-end"], int, Thread | None], None],
    ) -> None:
        self._scene = scene
        self._on_event = on_event
        self._on_task = on_task
        history = scene.history
        self._tables = {b"produced": history.produced, b"outcome": history.outcomes, b"cancel": history.cancels}

    def drain(self) -> None:
        scene = self._scene
        for line in scene.journal.new_lines():
            scene.progressed()
            try:
                self._take(line)
            except (ValueError, OverflowError):
                # SIGKILL can cut a write at a page boundary, and the next line then runs on from the stump.
                continue

    def _take(self, line: bytes) -> None:
        scene = self._scene
        kind, subject, rest = line.split(b" ", 2)
        if kind == b"event":
            self._take_event(_decode_event(rest), scene.tracer.threads.get(int(subject)))
            return
        value, at = map(int, rest.split())
        task, at = int(subject), at - scene.origin
        if kind in self._tables:
            self._tables[kind].add(task, value, at)
            return
        thread = scene.tracer.threads.get(value)
        process = _number_of(thread)
        if kind == b"started":
            scene.history.started.add(task, process, at)
            scene.running[task] = process
            if process != NOBODY:
                scene.tree.nodes[process].ran_task = True
            self._on_task("task-start", task, thread)
        elif kind == b"done":
            scene.history.done.add(task, process, at)
            scene.running.pop(task, None)
            self._on_task("task-end", task, thread)

    def _take_event(self, event: Event, thread: Thread | None) -> None:
        event.at -= self._scene.origin
        if isinstance(event, Crashed | Named):
            event.process = _number_of(thread)
        self._scene.record(event)
        self._on_event(event, thread)


def _number_of(thread: Thread | None) -> int:
    return NOBODY if thread is None or thread.process.number is None else thread.process.number
