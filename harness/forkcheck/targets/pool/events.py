"""Takes the lines that the driver writes into its history."""

import msgspec

from forkcheck.driver.journal import ALONE
from forkcheck.model import codec
from forkcheck.model.history import NOBODY, Crashed, Event, Named, Offered, Reached
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.target import Listener
from forkcheck.supervisor.tracking import Thread

_decode_event = codec.decoder(Event)


def _event_of(text: bytes) -> Event:
    try:
        event: Event = _decode_event(text)
    except msgspec.ValidationError:
        # It is whole, so it is no stump, and only an adapter's own words can be wrong.
        return codec.convert(msgspec.json.decode(text), Offered, "the pool's adapter")
    return event


class DriverEvents:
    def __init__(self, state: RunState, listener: Listener) -> None:
        self._state = state
        self._listener = listener
        history = state.history
        self._tables = {b"produced": history.produced, b"outcome": history.outcomes, b"cancel": history.cancels}

    def drain(self) -> None:
        state = self._state
        for line in state.journal.new_lines():
            if not line.startswith(b"place "):
                state.progressed()
            try:
                self._take(line)
            except ValueError, OverflowError:
                # SIGKILL can cut a write at a page boundary, and the next line then runs on from the stump.
                continue

    def _take(self, line: bytes) -> None:
        state = self._state
        kind, subject, rest = line.split(b" ", 2)
        if kind == b"event":
            self._take_event(_event_of(rest), state.tracer.threads.get(int(subject)))
            return
        if kind == b"place":
            passed = _event_of(rest)
            passed.at -= state.origin
            self._listener.on_event(passed, state.tracer.threads.get(int(subject)))
            return
        value, at = map(int, rest.split())
        task, at = int(subject), at - state.origin
        if kind in self._tables:
            self._tables[kind].add(task, value, at)
            return
        if kind == b"leaving":
            if state.tracer.exact and len(state.present) == 1:
                state.journal.open_gate(ALONE)
            return
        thread = state.tracer.threads.get(value)
        process = thread.process_number if thread else NOBODY
        if kind == b"started":
            state.ready = True
            state.task_started(task, process, at)
            self._listener.on_task("task-start", task, thread)
        elif kind == b"done":
            state.task_ended(task, process, at)
            self._listener.on_task("task-end", task, thread)

    def _take_event(self, event: Event, thread: Thread | None) -> None:
        if isinstance(event, Reached) and event.frame in (self._state.usual_lines or ()):
            return
        event.at -= self._state.origin
        if isinstance(event, Crashed | Named):
            event.process = thread.process_number if thread else NOBODY
        self._state.record(event)
        self._listener.on_event(event, thread)
