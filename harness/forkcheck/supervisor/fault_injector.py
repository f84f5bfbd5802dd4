"""Fires a plan's faults, each at its moment, and ends every hold and stop that it begins."""

import math
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from forkcheck.faults import effect_of
from forkcheck.faults.interface import MS, Script
from forkcheck.kernel import procfs
from forkcheck.model.faults import Fault, time_for_faults
from forkcheck.model.history import OWNER, Passed
from forkcheck.model.operations import MASTER
from forkcheck.supervisor.arrivals import Arrival
from forkcheck.supervisor.points import Countdown, Passage, is_actor
from forkcheck.supervisor.run_state import RunState
from forkcheck.supervisor.strike import Strike
from forkcheck.supervisor.tracking import Process, Thread


class FaultInjector:
    def __init__(self, state: RunState, let_owner_go_on: Callable[[], bool]) -> None:
        self._state = state
        self._let_owner_go_on = let_owner_go_on
        self._faults = state.plan.faults
        self._unanchored: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
        self._countdowns: dict[int, Countdown] = {}
        self._scripts: dict[Script, int] = {}
        self._unfired: set[int] = set()
        self._strikes: list[Strike] = []
        self._life = 0
        self._arm()

    @property
    def anchors(self) -> list[tuple[str, int]]:
        """The events at which a thread must wait for the supervisor."""
        return [self._event_of(fault, life) for life in range(self._state.plan.lives) for fault in self._faults]

    def _event_of(self, fault: Fault, life: int) -> tuple[str, int]:
        anchor, firsts = fault.anchor, self._state.plan.first_tasks
        task = life * firsts[-1] + firsts[anchor.step] + anchor.index
        return anchor.event, task if anchor.event.startswith("task") else anchor.step

    def _arm(self) -> None:
        self._unfired = set(range(len(self._faults)))
        self._unanchored.clear()
        for index, fault in enumerate(self._faults):
            if fault.anchor.event == "birth" and fault.point:
                self._countdowns[index] = Countdown(fault.point, None)
            else:
                self._unanchored[self._event_of(fault, self._life)].append(index)

    def next_life(self, owner: Process) -> None:
        """Each life of the pool gets all the faults, with processes and threads counted from its start."""
        self._life += 1
        self._faults = tuple(
            _renumbered(fault, len(self._state.tree.nodes) - 1, owner.threads_born - 1)
            for fault in self._state.plan.faults
        )
        self._arm()

    @property
    def busy(self) -> bool:
        """An open-ended run does not wait for faults to come, as they may be minutes off."""
        return bool(self._strikes if self._state.plan.open_ended else self._scripts)

    @property
    def stifles(self) -> bool:
        """Whether a storm or a hold is going on, during which the pool's time does not run."""
        return bool(self._strikes)

    @property
    def seconds_to_next(self) -> float:
        return (min(self._scripts.values()) - self._state.now) / 1e9 if self._scripts else math.inf

    def anchored(self, event: str, number: int, thread: Thread | None) -> None:
        for index in self._unanchored.pop((event, number), ()):
            if point := self._faults[index].point:
                self._countdowns[index] = Countdown(point, thread)
            elif thread:
                self._begin(index, thread)

    def steps(self, thread: Thread) -> bool:
        """A named actor is stepped from its birth: to stop it only at the anchor would cut its blocked call short."""
        points = (self._faults[index].point for index in self._unfired)
        return any(
            point and point.syscall and point.actor and is_actor(thread, point.actor) for point in points
        ) or any(
            countdown.point.syscall and countdown.origin is thread and countdown.concerns(thread)
            for countdown in self._countdowns.values()
        )

    def passed(self, thread: Thread, passage: Passage) -> None:
        for index, countdown in list(self._countdowns.items()):
            if countdown.reached(thread, passage):
                del self._countdowns[index]
                self._begin(index, thread)

    def arrived(self, thread: Thread | None, passed: Passed) -> None:
        """A thread waits at the place of some fault."""
        state, arrival = self._state, Arrival(self._state.journal, passed)
        arrival.hold()
        # A sample cannot tell a new worker from a helper.
        if thread and state.tracer.exact and (node := state.tree.nodes.get(thread.process_number)):
            role = node.role
            for index, countdown in list(self._countdowns.items()):
                if countdown.arrived(thread, role, passed.place):
                    del self._countdowns[index]
                    self._begin(index, thread, arrival)
        if state.plan.lives == 1 and all(self._faults[index].place != passed.place for index in self._unfired):
            arrival.excuse()
        arrival.release()

    def born(self, number: int, process: Process) -> None:
        is_stopping = self._state.plan.open_ended and self._state.step
        for strike in self._strikes:
            if strike.newborns_signal and not is_stopping and self._state.tree.nodes[number].role == "worker":
                strike.born(process)

    def lapse(self) -> None:
        """Disarm the faults of the steps so far."""
        late = {index for index in self._unfired if self._faults[index].anchor.step <= self._state.step}
        self._unfired -= late
        for index in late:
            self._countdowns.pop(index, None)

    def advance(self) -> None:
        for script in [script for script, due in self._scripts.items() if due <= self._state.now]:
            self._continue(script)

    def _continue(self, script: Script) -> None:
        if (wait := next(script, None)) is None:
            self._scripts.pop(script, None)
        else:
            self._scripts[script] = self._state.now + wait

    def _begin(self, index: int, thread: Thread, arrival: Arrival | None = None) -> None:
        if index in self._unfired:
            self._unfired.remove(index)
            self._continue(self._script(index, thread, arrival))

    def _script(self, index: int, thread: Thread, arrival: Arrival | None) -> Script:
        state, fault = self._state, self._faults[index]
        effect = effect_of(fault)
        if fault.delay_ms:
            yield int(fault.delay_ms * MS * self._pace())
            if state.plan.open_ended and not self._is_running():
                return
        victims = self._victims(fault, thread.process)
        # A program may have short-lived workers, and none just now.
        while not victims and state.plan.open_ended and not fault.point and self._is_running():
            yield MS
            victims = self._victims(fault, thread.process)
        if victims or not effect.needs_victims:
            self._strikes.append(strike := Strike(state, index, fault, thread, victims, arrival, self._let_owner_go_on))
            yield from effect.fire(strike)
            self._strikes.remove(strike)

    def _pace(self) -> float:
        """A program that is slow to get to work has its faults moved closer together, to leave it time to recover."""
        if not (seconds := self._state.plan.seconds):
            return 1
        left_ms = 1000 * time_for_faults(max(seconds - self._state.now / 1e9, 0))
        return min(1, left_ms / max(fault.delay_ms for fault in self._faults))

    def _is_running(self) -> bool:
        return not self._state.step and bool(self._state.alive("owner"))

    def _victims(self, fault: Fault, here: Process) -> list[Process]:
        state = self._state
        if fault.target == "here":
            # Birth order can differ between runs, and a fault meant for a worker must not strike a helper.
            fits = here.number is not None and (not fault.lethal or self._may_be(here.number, fault.site))
            return [here] if fits and not here.dead else []
        if fault.target == "owner":
            return list(state.alive("owner").values())
        if fault.target == "group":
            stats = {process: procfs.stat_of(process.pid) for process in state.present.values() if not process.dead}
            # A service's master has a group of its own.
            leaders = {
                node.pid for node in state.tree.nodes.values() if node.number == OWNER or node.named_role == MASTER
            }
            return [process for process, stat in stats.items() if stat and stat.group in leaders]
        workers = state.alive("worker") if state.ready else {}
        chosen = list(workers.values())
        if fault.target != "workers" and (busy := self._busy_workers(chosen)) is not None:
            chosen = [worker for worker in chosen if (worker in busy) == (fault.target == "busy-workers")]
        start = fault.slot % len(chosen) if chosen else 0
        return (chosen[start:] + chosen[:start])[: fault.count]

    def _busy_workers(self, workers: list[Process]) -> set[Process] | None:
        """Those with a task in hand, if only through a child. None if the run does not show which they are."""
        state, busy = self._state, set[Process]()
        for number in state.running.values():
            process = state.present.get(number)
            while process and process not in workers:
                process = process.parent
            if not process and state.plan.open_ended:
                return None
            busy |= {process} if process else set()
        # A program that reports only the ends of its tasks has each start at the moment of its end.
        reports_starts = state.history.started.at.items[:1] != state.history.done.at.items[:1]
        return busy if reports_starts else None

    def _may_be(self, number: int, role: str) -> bool:
        """A helper looks like a worker until it forks or executes its program."""
        node = self._state.tree.nodes[number]
        return node.role == role or (role == "helper" and node.role == "worker" and not node.ran_task)


def _renumbered(fault: Fault, processes_before: int, threads_before: int) -> Fault:
    if not fault.point or not (actor := fault.point.actor):
        return fault
    if actor.process != OWNER:
        actor = replace(actor, process=actor.process + processes_before)
    elif actor.thread:
        actor = replace(actor, thread=actor.thread + threads_before)
    return replace(fault, point=replace(fault.point, actor=actor))
