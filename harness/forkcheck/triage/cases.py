"""Sorts the failures of a search into cases. A failure that no case explains opens a new one."""

import threading
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.model import features
from forkcheck.model.plan import Plan
from forkcheck.model.signature import ANYWHERE, Signature, needs_of
from forkcheck.model.verdict import Invariant
from forkcheck.triage.baseline import Baseline
from forkcheck.triage.failure import Failure, Run
from forkcheck.triage.minimize import Minimizer

_MOST_RIVALS = 4
_TURN_RUNS, _TURN_SECONDS = 50, 10
_HABIT_HITS, _ONE_IN = 3, 8


class Sighting(NamedTuple):
    """A failure, by the number that its run has in the totals."""

    run: int
    signature: Signature
    also: list[Invariant]


Parked = tuple[Failure, int]


class Case:
    """Until it is shrunk nobody knows which parts of its plan matter, so failures with its harms are parked here."""

    def __init__(self, failure: Failure, sighting: Sighting, least_size: int) -> None:
        self.minimizer = Minimizer(failure, least_size)
        self.sightings = [sighting]
        self.signatures = [replace(failure.signature, needs=needs_of(features.harms(failure.plan) - features.AIDS))]
        self.parked: list[Parked] | None = []
        self.rivals = 0

    @property
    def failure(self) -> Failure:
        return self.minimizer.failure

    @property
    def turns(self) -> int:
        """How many it has had."""
        return max(self.minimizer.runs // _TURN_RUNS, int(self.minimizer.seconds / _TURN_SECONDS))

    @property
    def is_urgent(self) -> bool:
        """Whether work on it may soon help the search, which passes over the causes that are known."""
        return not self.minimizer.is_judged and self.minimizer.runs < _TURN_RUNS

    @property
    def is_lucky(self) -> bool:
        return self.minimizer.is_settled and not self.minimizer.is_steady

    @property
    def is_plain(self) -> bool:
        """Whether its cause is known, so that it may stand for other cases."""
        return self.parked is None and self.minimizer.shrunk and not self.is_lucky

    def wants_rival(self, failure: Failure) -> bool:
        """If it fails only now and then, another plan may show the same bug every time, above all an aimed one."""
        return self.is_lucky and (failure.is_aimed or not self.minimizer.shrunk) and self.rivals < _MOST_RIVALS

    def explains(self, failure: Failure) -> bool:
        is_same_pool = failure.campaign.subject.title == self.failure.campaign.subject.title
        return is_same_pool and any(each.explains(failure.signature) for each in self.signatures)


class Cases:
    """Any thread may use it. The methods that take `run` may run plans with it."""

    def __init__(self, baseline: Baseline) -> None:
        self.open: list[Case] = []
        self.accepted: list[Sighting] = []
        """The failures that the baseline accepts."""
        self._baseline = baseline
        self._lock = threading.RLock()
        self._busy: set[Case] = set()
        self._tries: Counter[object] = Counter()
        self._hits: Counter[object] = Counter()
        self._avoided: Counter[object] = Counter()

    def confirmed(self) -> list[Case]:
        with self._lock:
            return [case for case in self.open if case.failure.is_confirmed]

    def is_known(self, failure: Failure) -> bool:
        return bool(self._case_of(failure)) or self._baseline.covers(failure)

    def _case_of(self, failure: Failure, *, settled: bool = False) -> Case | None:
        with self._lock:
            cases = [case for case in self.open if case.explains(failure) and not (settled and case.parked is not None)]
        return min(cases, key=lambda case: (case.parked is not None, case.is_lucky), default=None)

    def admit(self, failure: Failure, number: int, run: Run | None, deadline: float) -> bool:
        """Returns whether it opens a case."""
        sighting = Sighting(number, failure.signature, failure.result.symptoms_of(failure.invariant))
        if not self._case_of(failure, settled=True) and self._baseline.accepts(failure, run, deadline):
            self.accepted.append(sighting)
            return False
        with self._lock:
            case = self._case_of(failure)
            if case and case.wants_rival(failure):
                case.rivals += 1
            elif case:
                case.sightings.append(sighting)
                self._hits[_habit(case, failure.plan)] += 1
                if case.parked is not None and run:
                    case.parked.append((failure, number))
                return False
            self.open.append(Case(failure, sighting, self._baseline.least_worse(failure)))
        return True

    def take(self, *, urgent_only: bool = False) -> Case | None:
        """The case to `advance` next.

        They take turns that are long enough for most, since one that is shrunk may spare the work on later ones.
        """
        with self._lock:
            waiting = [case for case in self.open if case not in self._busy and not case.minimizer.is_done]
            waiting = [case for case in waiting if case.is_urgent or not urgent_only]
            case = min(waiting, key=lambda case: (case.minimizer.is_judged, case.turns), default=None)
            self._busy.update(filter(None, [case]))
            return case

    def advance(self, case: Case, run: Run, deadline: float) -> None:
        case.minimizer.advance(run, deadline)
        if case.minimizer.is_settled and case.parked is not None:
            for failure, number in self._settle(case, run, deadline):
                self.admit(failure, number, run, deadline)
        with self._lock:
            self._busy.remove(case)

    def _settle(self, case: Case, run: Run, deadline: float) -> list[Parked]:
        """Now that its cause is known, returns the parked failures to be sorted again."""
        failure, first = case.failure, case.sightings[0]
        if case.is_lucky and failure.plan.faults and not failure.signature.place:
            failure.signature = replace(failure.signature, place=ANYWHERE)
        # A large plan may fail at a site of its own, and shrink to a known finding all the same.
        signatures = [failure.signature, replace(first.signature, needs=failure.signature.needs)]
        is_accepted = self._baseline.accepts(failure, run, deadline, also=[] if case.is_lucky else signatures)
        with self._lock:
            if case not in self.open:
                return []
            parked, case.parked = case.parked or [], None
            if not failure.is_confirmed or is_accepted:
                self.open.remove(case)
                self.accepted += [first] if is_accepted else []
            elif case.minimizer.shrunk:
                case.signatures, case.sightings = signatures, [first]
                parked += self._absorb(case)
            else:
                case.sightings = [first]
            return parked

    def _absorb(self, case: Case) -> list[Parked]:
        """Join it with the cases that it explains or that explain it, so that no cause is worked on twice."""
        parked: list[Parked] = []
        for other in [each for each in self.open if each is not case]:
            if other.is_plain and other.explains(case.failure):
                case, other = other, case
            elif not case.is_plain or not case.explains(other.failure) or self._baseline.covers(other.failure):
                continue
            self.open.remove(other)
            case.signatures += other.signatures if other.is_plain else []
            case.sightings += other.sightings if other.parked is None else other.sightings[:1]
            parked += other.parked or []
        return parked

    def known_causes(self, plan: Plan) -> set[str]:
        """What the plan has of each finding whose whole cause it has. If that includes harms, only those."""
        causes = features.causes(plan)
        with self._lock:
            shrunk = [case.failure.plan for case in self.open if case.is_plain]
        needs = ((features.causes(each) - features.AIDS, features.harms(each)) for each in shrunk)
        return {cause for all_, harms in needs if all_ <= causes for cause in (all_ & harms or all_)}

    def avoids(self, plan: Plan) -> bool:
        """Whether to pass over a plan, since most of its like have only shown a known finding again."""
        causes = features.causes(plan)
        with self._lock:
            needs = {case: features.causes(case.failure.plan) - features.AIDS for case in self.open}
            habits = [_habit(case, plan) for case in self.open if needs[case] and needs[case] <= causes]
            for habit in habits:
                if self._hits[habit] >= _HABIT_HITS and 2 * self._hits[habit] > self._tries[habit]:
                    self._avoided[habit] += 1
                    if self._avoided[habit] % _ONE_IN:
                        return True
            self._tries.update(habits)
        return False


def _habit(case: Case, plan: Plan) -> object:
    return case, frozenset(fault.phase for fault in plan.faults if fault.victim != "owner")
