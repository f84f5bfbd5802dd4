"""Tries each fault at each recorded point, the least tried kinds of point first."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any, get_args

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model.faults import Fail, Fault, Hold, Phase, Signal
from forkcheck.model.history import Executed, History
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Coverage
from forkcheck.model.units import SignalName
from forkcheck.search.points import Spot, spots_in

_KILL, _TERM, _HANDLED = SignalName("SIGKILL"), SignalName("SIGTERM"), SignalName("SIGURG")
_HOLD = Hold(25)
_ERRORS: dict[str, list[Any]] = {"fork": ["EAGAIN", "ENOMEM"], "thread": ["EAGAIN"], "pipe": ["EMFILE"]}
_BLOCKING = ("read", "write", "poll", "lock", "sleep", "accept", "wait")
_TRIES = 2
"""How often a fault is tried before its point counts as out of reach."""
_LAST = 10**6
_EXEC_COST = 2
"""A workload that starts fresh interpreters takes several times as long."""


@dataclass(eq=False)
class _Progress:
    phase: Phase
    unfired: int = 0


@dataclass(order=True)
class Shot:
    """One plan of a sweep."""

    rank: tuple[int, float]
    plan: Plan = field(compare=False)
    progress: _Progress = field(compare=False)
    tries: int = field(default=0, compare=False)

    @property
    def is_put_off(self) -> bool:
        return self.rank[0] == _LAST


class Sweep:
    def __init__(self, campaign: Campaign, seed: int) -> None:
        self._campaign = campaign
        self._seed = seed
        self._shots: list[Shot] = []
        self._points: list[_Progress] = []
        self._seen: Counter[object] = Counter()
        self._fired: Counter[tuple[Phase, str]] = Counter()

    def learn(self, history: History) -> None:
        """Take in the points of a recorded run."""
        shuffle = Random(f"{self._seed}/{len(self._points)}")
        kinds = self._campaign.scenario.faults.kinds
        surcharge = _EXEC_COST if history.first(Executed) else 0
        for spot in spots_in(history):
            progress = _Progress(spot.phase)
            for cost, faults in self._faults_at(spot, history.plan.workers):
                if all(fault.kind in kinds for fault in faults) and (history.plan.lives == 1 or _may_leak(faults)):
                    point, variety = spot.point, tuple((fault.action, fault.target) for fault in faults)
                    place = (spot.role, spot.phase, point.syscall, point.side, min(point.nth, 2))
                    likeness = (place, variety, _occasion(spot, history.plan), history.plan.lives)
                    self._seen[likeness] += 1
                    handlers = {*history.plan.handlers, *({_HANDLED} & set(faults[0].signals))}
                    installed = () if history.plan.program else tuple(sorted(handlers))
                    plan = replace(history.plan, faults=faults, handlers=installed)
                    rank = self._seen[likeness] + cost + surcharge
                    heapq.heappush(self._shots, Shot((rank, shuffle.random()), plan, progress))
                    progress.unfired += 1
            if progress.unfired:
                self._points.append(progress)

    def _faults_at(self, spot: Spot, workers: int) -> Iterator[tuple[int, tuple[Fault, ...]]]:
        """Each with a cost that puts off the kinds that find less."""
        role, phase, anchor, point, _, among_workers = spot

        def fault(kind: Any, action: Signal | Hold | Fail, target: Any = "here") -> Fault:
            return Fault(kind, phase, action, anchor, point, target=target, count=workers if target == "workers" else 1)

        kill, hold = fault("aimed-kill", Signal(_KILL)), fault("aimed-hold", _HOLD)
        if role == "worker":
            mid_message = point.syscall in ("read", "write") and phase in ("receiving", "replying")
            yield (-2 if mid_message else 0 if point.syscall in _BLOCKING else 1), (kill,)
        elif role == "owner" or self._campaign.contract.survives_helper_death:
            yield 2, (kill,)
        if point.side == "during":
            yield -1, (fault("aimed-signal", Signal(_HANDLED)),)
            return
        if role != "worker" and among_workers:
            yield (-1 if point.syscall == "write" else 1), (hold, fault("aimed-kill", Signal(_KILL), "workers"))
        # Until a newborn has set its own handlers, it has those of its parent.
        yield (-1 if (role, point.syscall, point.side) == ("worker", "sigaction", "before") else 2), (hold,)
        if point.side == "after":
            return
        for error in _ERRORS.get(point.syscall, ()):
            yield -1, (fault("aimed-fail", Fail(error)),)
        if role != "owner":
            yield (
                ((-1 if role == "worker" else 0) if phase == "starting" else 3),
                (hold, fault("aimed-kill", Signal(_KILL), "owner")),
            )
        if point.syscall in _BLOCKING:
            yield 1, (fault("aimed-signal", Signal(_HANDLED)),)
        if role == "worker":
            yield 3, (fault("aimed-signal", Signal(_TERM)),)

    @property
    def has_shots(self) -> bool:
        return bool(self._shots)

    def next_shot(self) -> Shot | None:
        return heapq.heappop(self._shots) if self._shots else None

    def put_off(self, shot: Shot) -> None:
        shot.rank = (_LAST, shot.rank[1])
        heapq.heappush(self._shots, shot)

    def report(self, shot: Shot, *, fired: bool) -> None:
        shot.tries += 1
        if fired:
            shot.progress.unfired -= 1
            self._fired[shot.progress.phase, shot.plan.faults[-1].kind] += 1
        elif shot.tries < _TRIES:
            self.put_off(shot)

    def add_coverage(self, coverage: dict[Phase, Coverage]) -> None:
        for phase in get_args(Phase):
            coverage.setdefault(phase, Coverage())
        for progress in self._points:
            coverage[progress.phase].known += 1
            coverage[progress.phase].covered += not progress.unfired
        for (phase, kind), count in self._fired.items():
            coverage[phase].faults[kind] = coverage[phase].faults.get(kind, 0) + count


def _occasion(spot: Spot, plan: Plan) -> tuple[str, ...]:
    """What sets a point apart from the same call in another workload."""
    # A replacement is forked by other code than the first workers, and for a reason of its own.
    replacing = ("under way", *plan.options) if spot.under_way else ()
    if spot.point.syscall == "sigaction" and plan.handlers:
        return (*plan.handlers, *replacing)
    return replacing if spot.point.syscall in _ERRORS else ()


def _may_leak(faults: tuple[Fault, ...]) -> bool:
    """Several lives are slow, so they get only the faults that send a pool down an error path."""
    return len(faults) == 1 and (faults[0].kind == "aimed-fail" or (faults[0].lethal and faults[0].victim == "worker"))
