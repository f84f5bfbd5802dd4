"""One run, from the owner's birth until nothing of it is left."""

import math
import signal
import time
from contextlib import closing
from itertools import count
from typing import Literal

from forkcheck.kernel import procfs
from forkcheck.model import history as events
from forkcheck.model.history import NOBODY, Cut, Event, History
from forkcheck.model.plan import Shutdown
from forkcheck.supervisor.gates import Calm, Meetings
from forkcheck.supervisor.gauges import Gauges
from forkcheck.supervisor.points import Recorder, passage_of
from forkcheck.supervisor.protocol import Order
from forkcheck.supervisor.saboteur import Saboteur
from forkcheck.supervisor.scene import Scene
from forkcheck.supervisor.starter import Starter
from forkcheck.supervisor.tracking import Process, Thread, Tracker
from forkcheck.supervisor.watchdog import TICK_NS, Watchdog
from forkcheck.supervisor.zombies import Zombies

_CALM_POLL_SECONDS = 0.0005
_SEGMENTS_NS = 100_000_000


class Run:
    """The tracer's observer for as long as the run lasts."""

    def __init__(self, tracer: Tracker, starter: Starter, order: Order) -> None:
        self._order = order
        self._starter = starter
        scene = self._scene = Scene(tracer, order.plan, order.contract, starter.scratch)
        self._saboteur = Saboteur(scene)
        self._recorder = Recorder(scene) if order.record else None
        self._zombies = Zombies(scene)
        self._meetings = Meetings(scene)
        self._calm = Calm(scene, self._saboteur, self._zombies, self._recorder)
        self._watchdog = Watchdog(scene, self._saboteur, self._zombies, self._meetings, self._calm, hasty=order.hasty)
        self._most_alive = order.contract.most_alive(order.plan.workers)
        self._most_processes = 4 * order.contract.most_alive(order.plan.room) + (1024 if order.plan.program else 128)
        self._numbers = count()
        self._segments_due = _SEGMENTS_NS
        self._gauges = Gauges(scene, order.gauge_ms) if order.gauge_ms else None
        self._attempts = order.contract.retries_under(order.plan.options) + 3

    def perform(self) -> History:
        scene = self._scene
        scene.tracer.observer = self
        try:
            self._starter.start(scene, self, None if self._recorder else self._saboteur.anchors)
            while not scene.over and (scene.present or not scene.tree.nodes):
                self._turn()
                self._starter.still_wanted()
            scene.history.end = scene.now
            if not scene.history.first(events.Stall):
                scene.history.output = scene.output.text()
        finally:
            self._clean_up()
        scene.history.events.sort(key=lambda event: event.at)
        return scene.history

    def _turn(self) -> None:
        scene = self._scene
        longest = _CALM_POLL_SECONDS if self._calm.current else TICK_NS / 1e9
        scene.tracer.poll(min(longest, self._saboteur.seconds_to_next))
        self._starter.advance()
        self._saboteur.advance()
        self._meetings.advance()
        self._calm.advance()
        self._watchdog.advance()
        if self._gauges:
            self._gauges.advance()
        if scene.now > self._segments_due:
            self._segments_due = scene.now + _SEGMENTS_NS
            scene.note_segments(again=False)
        most_starts = 100 + self._attempts * (scene.plan.task_count + len(scene.history.produced))
        if len(scene.history.started) > most_starts and not scene.plan.program:
            scene.end_with(Cut(scene.now, "too many starts"))
        if scene.awaits_owner:
            # An owner that is born after the end would join the next run.
            return
        if time.monotonic() > self._order.deadline:
            scene.end_with(Cut(scene.now, "stalled" if self._watchdog.suspicious else "out of time"))
        elif scene.now / 1e9 > (self._order.share_seconds or math.inf) and not self._watchdog.suspicious:
            scene.end_with(Cut(scene.now, "out of time"))

    def _clean_up(self) -> None:
        scene = self._scene
        scene.over = True
        scene.note_segments()
        for process in scene.present.values():
            process.send(signal.SIGKILL)
        while scene.present or scene.tracer.has_unseen_child():
            scene.tracer.poll(0.1)
        scene.tracer.poll(0)
        scene.tracer.forget_run()
        with closing(scene):
            self._starter.finish()

    def catch_up(self, now: int) -> None:
        self._scene.now = now - self._scene.origin
        if not self._scene.over:
            self._starter.drain()

    def crowded(self, births: int) -> bool:
        return len(self._scene.present) - 1 + births > self._most_alive

    def born(self, process: Process) -> None:
        self._starter.born(process)

    def admit(self, process: Process) -> None:
        scene, parent = self._scene, process.parent
        number = process.number = next(self._numbers)
        scene.present[number] = process
        if scene.over:
            process.send(signal.SIGKILL)
            return
        scene.last_birth = scene.now
        parent_number = NOBODY if parent is None or parent.number is None else parent.number
        scene.record(events.Born(scene.now, number, parent_number, process.pid))
        self._saboteur.born(number, process)
        if len(scene.present) > self._most_processes:
            scene.end_with(Cut(scene.now, "too many processes"))

    def executed(self, process: Process) -> None:
        if process.number is not None and not self._scene.over:
            self._scene.record(events.Executed(self._scene.now, process.number, procfs.command_of(process.pid)))

    def died(self, process: Process) -> None:
        scene = self._scene
        if process.number is None or scene.over:
            return
        if process.number == events.OWNER:
            # The last moment at which a zombie that is gone was reaped by the pool.
            self._zombies.pending()
            scene.note_segments()
        scene.record(events.Died(scene.now, process.number))
        allowed = scene.tree.stillborn_allowed(len(scene.history.produced))
        if not scene.plan.program and len(scene.tree.nodes) > allowed and len(scene.tree.stillborn()) > allowed:
            scene.end_with(Cut(scene.now, "too many respawns"))

    def exited(self, process: Process, status: int) -> None:
        scene = self._scene
        if process.number is None:
            return
        del scene.present[process.number]
        if not scene.over:
            scene.running = {task: worker for task, worker in scene.running.items() if worker != process.number}
            scene.record(events.Exited(scene.now, process.number, status))
            self._zombies.add(process.number, process.pid)

    def steps(self, thread: Thread) -> bool:
        aimed = thread.process.number is not None and (self._recorder is not None or self._saboteur.steps(thread))
        return not self._scene.over and (aimed or self._starter.steps(thread))

    def at_filter(self, thread: Thread) -> None:
        if not self._scene.over:
            self._starter.at_filter(thread)

    def at_syscall(self, thread: Thread) -> None:
        if (passage := passage_of(thread)) and not self._scene.over:
            self._saboteur.passed(thread, passage)
            if self._recorder:
                self._recorder.passed(thread, passage)

    def on_task(self, event: Literal["task-start", "task-end"], task: int, thread: Thread | None) -> None:
        self._saboteur.anchored(event, task, thread)
        if self._recorder:
            self._recorder.task(event, task, thread)

    def on_event(self, event: Event, thread: Thread | None) -> None:
        match event:
            case events.Called():
                if event.step < self._scene.step and thread:
                    self._saboteur.next_life(thread.process)
                    self._recorder = None
                self._scene.step = event.step
                self._on_call("call", event.step, thread)
            case events.Returned():
                step = self._scene.plan.steps[event.step]
                if isinstance(step, Shutdown) and step.waits and not event.error:
                    self._zombies.report("shutdown")
                self._on_call("return", event.step, thread)
            case events.Meeting():
                self._meetings.begin(event)
            case events.Refused():
                self._meetings.refused(event)
            case events.Waiting():
                self._calm.begin(event)

    def _on_call(self, event: Literal["call", "return"], step: int, thread: Thread | None) -> None:
        self._saboteur.anchored(event, step, thread)
        if self._recorder:
            self._recorder.called(event, step, thread)
