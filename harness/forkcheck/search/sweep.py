"""Tries each fault at each recorded point, the least tried kinds of point first."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import get_args

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.faults import EFFECTS
from forkcheck.faults.fail import FAILURES
from forkcheck.faults.interface import Aim, FaultPoint
from forkcheck.faults.kill import HANDLED
from forkcheck.model.faults import Fault, Phase
from forkcheck.model.history import Executed, History
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Coverage
from forkcheck.search.fault_points import points_in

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
class FaultTrial:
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
        self._trials: list[FaultTrial] = []
        self._points: list[_Progress] = []
        self._seen: Counter[object] = Counter()
        self._fired: Counter[tuple[Phase, str]] = Counter()

    def learn(self, history: History) -> None:
        """Take in the points of a recorded run."""
        shuffle = Random(f"{self._seed}/{len(self._points)}")
        plan, surcharge = history.plan, _EXEC_COST if history.first(Executed) else 0
        for at in points_in(history):
            progress = _Progress(at.phase)
            for cost, faults in self._aims_at(at, plan):
                point, variety = at.point, tuple((fault.action, fault.target) for fault in faults)
                place = (at.role, at.phase, point.syscall, point.side, min(point.nth, 2))
                likeness = (place, variety, _occasion(at, plan), plan.lives)
                self._seen[likeness] += 1
                handlers = () if plan.open_ended else sorted({*plan.handlers, *({HANDLED} & set(faults[0].signals))})
                rank = (self._seen[likeness] + cost + surcharge, shuffle.random())
                aimed = replace(plan, faults=faults, handlers=tuple(handlers))
                heapq.heappush(self._trials, FaultTrial(rank, aimed, progress))
                progress.unfired += 1
            if progress.unfired:
                self._points.append(progress)

    def _aims_at(self, at: FaultPoint, plan: Plan) -> Iterator[Aim]:
        kinds, contract = self._campaign.scenario.faults.kinds, self._campaign.contract
        for cost, faults in (aim for effect in EFFECTS.values() for aim in effect.aims_at(at)):
            is_fair = contract.survives_helper_death or not (faults[0].lethal and faults[0].victim == "helper")
            if is_fair and all(fault.kind in kinds for fault in faults) and (plan.lives == 1 or _may_leak(faults)):
                yield cost, faults

    @property
    def has_trials(self) -> bool:
        return bool(self._trials)

    def next_trial(self) -> FaultTrial | None:
        return heapq.heappop(self._trials) if self._trials else None

    def put_off(self, trial: FaultTrial) -> None:
        trial.rank = (_LAST, trial.rank[1])
        heapq.heappush(self._trials, trial)

    def report(self, trial: FaultTrial, *, fired: bool) -> None:
        trial.tries += 1
        if fired:
            trial.progress.unfired -= 1
            self._fired[trial.progress.phase, trial.plan.faults[-1].kind] += 1
        elif trial.tries < _TRIES:
            self.put_off(trial)

    def add_coverage(self, coverage: dict[Phase, Coverage]) -> None:
        for phase in get_args(Phase):
            coverage.setdefault(phase, Coverage())
        for progress in self._points:
            coverage[progress.phase].known += 1
            coverage[progress.phase].covered += not progress.unfired
        for (phase, kind), count in self._fired.items():
            coverage[phase].faults[kind] = coverage[phase].faults.get(kind, 0) + count


def _occasion(at: FaultPoint, plan: Plan) -> tuple[str, ...]:
    """What sets a point apart from the same call in another workload."""
    # A replacement is forked by other code than the first workers, and for a reason of its own.
    replacing = ("under way", *plan.options) if at.under_way else ()
    if at.point.syscall == "sigaction" and plan.handlers:
        return (*plan.handlers, *replacing)
    return replacing if at.point.syscall in FAILURES else ()


def _may_leak(faults: tuple[Fault, ...]) -> bool:
    """Several lives are slow, so they get only the faults that send a pool down an error path."""
    return len(faults) == 1 and (faults[0].kind == "aimed-fail" or (faults[0].lethal and faults[0].victim == "worker"))
