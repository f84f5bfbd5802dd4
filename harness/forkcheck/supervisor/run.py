"""One run, from the owner's birth until nothing of it is left."""

import math
import signal
import time
from collections.abc import Callable
from itertools import count
from typing import Literal

from forkcheck.kernel import procfs
from forkcheck.model import history as events
from forkcheck.model.history import NOBODY, Cut, Event, History
from forkcheck.model.plan import Shutdown
from forkcheck.model.verdict import Result
from forkcheck.supervisor.fault_injector import FaultInjector
from forkcheck.supervisor.gates import Calm, Meetings
from forkcheck.supervisor.gauges import Gauges
from forkcheck.supervisor.pause import Pause
from forkcheck.supervisor.points import Recorder, passage_of
from forkcheck.supervisor.protocol import Order
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.stacks import frames_of_fork
from forkcheck.supervisor.target import Target
from forkcheck.supervisor.tracking import Process, Thread, Tracker
from forkcheck.supervisor.watchdog import TICK_NS, Watchdog
from forkcheck.supervisor.zombies import Zombies

_CALM_POLL_SECONDS = 0.0005
_SEGMENTS_NS = 100_000_000


class Run:
    """The tracer's observer for as long as the run lasts."""

    def __init__(self, tracer: Tracker, target: Target, order: Order) -> None:
        self._order = order
        self._target = target
        state = self._state = RunState(
            tracer, order.plan, order.contract, target.scratch, target.role_rule(), hasty=order.hasty
        )
        state.usual_lines = order.usual_lines
        state.surveys = order.survey and tracer.exact
        self._injector = FaultInjector(state, lambda: self._calm.cut_short())
        self._recorder = Recorder(state) if order.record and not order.survey else None
        self._zombies = Zombies(state)
        self._meetings = Meetings(state)
        self._calm: Calm = Calm(state, self._injector, self._zombies, self._recorder)
        self._watchdog = Watchdog(state, self._injector, self._zombies, self._meetings, self._calm)
        self._most_alive = order.contract.most_alive(order.plan.workers)
        self._most_processes = 4 * order.contract.most_alive(order.plan.room) + target.spare_processes
        self._numbers = count()
        self._segments_due = _SEGMENTS_NS
        self._gauges = Gauges(state, order.gauge_ms) if order.gauge_ms else None

    def perform(self, hand_over: Callable[[Result], None]) -> History:
        state = self._state
        pause = self._order.pause and Pause(state, self._order.pause, self._complete, hand_over)
        state.tracer.observer = self
        try:
            self._target.start(state, self, None if self._recorder else self._injector.anchors)
            while not state.over and (state.present or not state.tree.nodes):
                self._turn()
                if pause:
                    pause.advance()
                self._target.still_wanted()
            state.history.end = state.now
            if not state.history.first(events.Stall):
                state.history.output = state.output.text()
        finally:
            self._clean_up()
        self._complete(state.history)
        return state.history

    def _complete(self, history: History) -> None:
        self._target.complete(history)
        history.events.sort(key=lambda event: event.at)

    def _turn(self) -> None:
        state = self._state
        longest = _CALM_POLL_SECONDS if self._calm.current else TICK_NS / 1e9
        state.tracer.poll(min(longest, self._injector.seconds_to_next))
        self._target.advance()
        self._injector.advance()
        self._meetings.advance()
        self._calm.advance()
        self._watchdog.advance(self._target.patience)
        if self._gauges:
            self._gauges.advance()
        if state.now > self._segments_due:
            self._segments_due = state.now + _SEGMENTS_NS
            state.note_segments(again=False)
        if state.awaits_owner:
            # An owner that is born after the end would join the next run.
            return
        if time.monotonic() > self._order.deadline:
            state.end_with(Cut(state.now, "stalled" if self._target.patience.suspicious else "out of time"))
        elif state.now / 1e9 > (self._order.share_seconds or math.inf) and not self._target.patience.suspicious:
            state.end_with(Cut(state.now, "out of time"))

    def _clean_up(self) -> None:
        state = self._state
        state.over = True
        state.note_segments()
        for process in state.present.values():
            process.send(signal.SIGKILL)
        while state.present or state.tracer.has_unseen_child():
            state.tracer.poll(0.1)
        state.tracer.poll(0)
        try:
            self._target.finish()
        finally:
            state.tracer.forget_run()
            state.close()

    def catch_up(self, now: int) -> None:
        self._state.now = now - self._state.origin
        self._target.drain()

    def crowded(self, births: int) -> bool:
        return len(self._state.present) - 1 + births > self._most_alive

    def born(self, process: Process) -> None:
        self._target.born(process)

    def admit(self, process: Process) -> None:
        state, parent = self._state, process.parent
        number = process.number = next(self._numbers)
        state.present[number], state.awaits_owner = process, False
        if state.over:
            process.send(signal.SIGKILL)
            return
        state.last_birth = state.now
        parent_number = NOBODY if parent is None or parent.number is None else parent.number
        frames = []
        if parent and parent_number != NOBODY and state.usual_lines is not None:
            frames = frames_of_fork(parent, is_fork_server=state.tree.nodes[parent_number].is_fork_server)
        state.record(events.Born(state.now, number, parent_number, process.pid, frames))
        self._injector.born(number, process)
        if len(state.present) > self._most_processes:
            state.end_with(Cut(state.now, "too many processes"))

    def executed(self, process: Process) -> None:
        if process.number is not None and not self._state.over:
            self._state.record(events.Executed(self._state.now, process.number, procfs.command_of(process.pid)))
            self._target.look_at(process)

    def died(self, process: Process) -> None:
        state = self._state
        if process.number is None or state.over:
            return
        self._target.look_at(process)
        if state.tree.nodes[process.number].children:
            # The last moment at which a zombie that is gone was reaped by its parent.
            self._zombies.pending()
        if process.number == events.OWNER:
            state.note_segments()
        state.record(events.Died(state.now, process.number))

    def exited(self, process: Process, status: int) -> None:
        state = self._state
        if process.number is None:
            return
        del state.present[process.number]
        if not state.over:
            state.running = {task: worker for task, worker in state.running.items() if worker != process.number}
            state.record(events.Exited(state.now, process.number, status))
            self._zombies.add(process.number, process.pid)
            self._target.exited(state.tree.nodes[process.number])

    def steps(self, thread: Thread) -> bool:
        aimed = thread.process.number is not None and (self._recorder is not None or self._injector.steps(thread))
        return (aimed and not self._state.over) or self._target.steps(thread)

    def at_filter(self, thread: Thread) -> None:
        self._target.at_syscall(thread, filtered=True)

    def at_syscall(self, thread: Thread) -> None:
        if self._target.steps(thread):
            self._target.at_syscall(thread, filtered=False)
        if thread.process.number is not None and (passage := passage_of(thread)) and not self._state.over:
            self._injector.passed(thread, passage)
            if self._recorder:
                self._recorder.passed(thread, passage)

    def on_task(self, event: Literal["task-start", "task-end"], task: int, thread: Thread | None) -> None:
        if self._state.over:
            return
        self._injector.anchored(event, task, thread)
        if self._recorder:
            self._recorder.task(event, task, thread)

    def on_event(self, event: Event, thread: Thread | None) -> None:
        match event:
            case events.Called():
                if event.step < self._state.step and thread:
                    self._injector.next_life(thread.process)
                    self._recorder = None
                self._state.step = event.step
                self._on_call("call", event.step, thread)
            case events.Returned():
                step = self._state.plan.steps[event.step]
                if isinstance(step, Shutdown) and step.waits and not event.error:
                    self._zombies.report("shutdown")
                self._on_call("return", event.step, thread)
            case events.Meeting():
                self._meetings.begin(event)
            case events.Refused():
                self._meetings.refused(event)
            case events.Waiting():
                self._calm.begin(event)
            case events.Passed() if event.gate:
                self._injector.arrived(thread, event)
            case events.Passed() if thread and thread.process.number is not None:
                event.process, event.thread = thread.process.number, thread.number
                self._state.history.events.append(event)

    def _on_call(self, event: Literal["call", "return"], step: int, thread: Thread | None) -> None:
        self._injector.anchored(event, step, thread)
        if self._recorder:
            self._recorder.called(event, step, thread)
