"""Groups failures by cause, so that one cause is one finding and a frequent one cannot crowd out the others.

Two failures have one cause if their symptom is the same and the second plan has all that the first still had when it
was shrunk.
"""

from collections import Counter
from dataclasses import dataclass, field

from forkcheck.model import features
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Finding, Rate
from forkcheck.report.folder import Folder
from forkcheck.report.story import finding_of
from forkcheck.triage.minimize import Failure

_MOST_PER_HARM, _MOST_PER_SYMPTOM = 4, 24
_STEADY_RATE, _MOST_RIVALS = 0.9, 3
_HABIT_HITS = 3
_ONE_IN = 8


@dataclass(eq=False)
class Case:
    failure: Failure
    finding: Finding
    sites: set[str]
    refining: bool = True
    parked: list[Failure] = field(default_factory=list)
    rivals: list[Failure] = field(default_factory=list)
    """Later failures with an aimed fault, which are tried in place of one that replays only by luck."""

    def wants_rival(self, failure: Failure) -> bool:
        replays = self.finding.replays
        is_aimed = any(fault.point for fault in failure.plan.faults)
        is_unsteady = replays.failed < _STEADY_RATE * replays.tried
        is_no_harsher = _harms(failure) <= _harms(self.failure)
        return is_aimed and is_unsteady and is_no_harsher and len(self.rivals) < _MOST_RIVALS

    @property
    def causes(self) -> frozenset[str]:
        return frozenset(self.finding.causes)

    def has_symptom(self, failure: Failure) -> bool:
        return (self.failure.invariant, self.failure.breach.kind) == (failure.invariant, failure.breach.kind)

    def explains(self, failure: Failure) -> bool:
        if not self.has_symptom(failure) or failure.breach.site not in self.sites:
            return False
        if self.finding.shrunk:
            return self.causes <= features.causes(failure.plan)
        # Nobody knows yet which parts of its plan matter, so any harm in common has to do.
        ours, theirs = _harms(self.failure), _harms(failure)
        return self.refining or ours == theirs or not ours.isdisjoint(theirs)


def _harms(failure: Failure) -> set[str]:
    return features.harms(failure.plan) - features.AIDS


class Findings:
    """It is used under the search's lock."""

    def __init__(self, folder: Folder) -> None:
        self.cases: list[Case] = []
        self._folder = folder
        self._tries: Counter[object] = Counter()
        self._hits: Counter[object] = Counter()
        self._avoided: Counter[object] = Counter()

    def known(self, failure: Failure, *, besides: Case | None = None) -> Case | None:
        alike = [case for case in self.cases if case is not besides and case.has_symptom(failure)]
        harms = _harms(failure)
        kin = [case for case in alike if _harms(case.failure) == harms]
        crowded = kin[-1] if len(kin) >= _MOST_PER_HARM else alike[-1] if len(alike) >= _MOST_PER_SYMPTOM else None
        return next((case for case in sorted(alike, key=lambda case: case.refining) if case.explains(failure)), crowded)

    def add(self, failure: Failure) -> Case | None:
        """Returns a case that the caller is to refine: a new one, already saved, or one with a new rival."""
        if serial := self._serial_case(failure):
            serial.finding.also = ["recovers"]
            return None
        if case := self.known(failure):
            case.finding.runs += 1
            self._hits[self._habit(case, failure.plan)] += 1
            if case.refining:
                case.parked.append(failure)
            elif case.wants_rival(failure):
                case.rivals.append(failure)
                return case
            return None
        case = Case(failure, finding_of(failure.plan, failure.invariant, failure.result), {failure.breach.site})
        case.finding.scenario = failure.campaign.scenario.name
        self.cases.append(case)
        self._save(case)
        return case

    def _serial_case(self, failure: Failure) -> Case | None:
        """A pool that never runs N tasks at once does not do so after faults either."""
        plain = (
            case for case in self.cases if case.finding.invariant == "parallel" and not (case.causes or case.refining)
        )
        return next(
            (
                case
                for case in plain
                if failure.invariant == "recovers" and case.finding.breach.kind == failure.breach.kind
            ),
            None,
        )

    def contested(self, case: Case, rival: Failure, replays: Rate) -> None:
        before = case.finding.replays
        if (
            case in self.cases
            and rival.is_confirmed
            and replays.failed * before.tried > before.failed * replays.tried
            and case.explains(rival)
        ):
            case.failure, finding, told = rival, case.finding, finding_of(rival.plan, rival.invariant, rival.result)
            finding.steps, finding.breach, finding.causes = told.steps, told.breach, told.causes
            finding.replays = replays
            self._save(case)

    def shrunk(self, case: Case, failure: Failure, *, fully: bool) -> list[Failure]:
        """Returns the failures that were counted under the case and may have another cause after all."""
        parked, earlier = case.parked, case.finding
        case.parked, case.refining, case.failure = [], False, failure
        case.sites.add(failure.breach.site)
        finding = case.finding = finding_of(failure.plan, failure.invariant, failure.result)
        finding.scenario, finding.runs, finding.shrunk = earlier.scenario, earlier.runs - len(parked), fully
        finding.replay, finding.history = earlier.replay, earlier.history
        twin = self.known(failure, besides=case)
        if twin and not twin.refining and (twin.finding.shrunk or not fully):
            self._merge(case, into=twin)
        else:
            self._save(case)
            for other in [other for other in self.cases if other is not case and not other.refining]:
                if case.explains(other.failure) and (fully or case.causes < other.causes):
                    self._merge(other, into=case)
        return parked

    def replayed(self, case: Case, replays: Rate, sites: set[str]) -> None:
        if case in self.cases:
            case.sites |= sites
            case.finding.replays = replays
            self._save(case)

    def _merge(self, case: Case, *, into: Case) -> None:
        into.finding.runs += case.finding.runs
        into.sites |= case.sites
        self.cases.remove(case)
        self._folder.discard(case.finding)

    def _save(self, case: Case) -> None:
        failure = case.failure
        self._folder.save(case.finding, failure.plan, failure.campaign.overrides, failure.result.history)

    def avoids(self, plan: Plan) -> bool:
        """Whether to pass over a plan, since most of its like have only shown a known finding again."""
        causes = features.causes(plan)
        habits = [self._habit(case, plan) for case in self.cases if case.causes and case.causes <= causes]
        for habit in habits:
            if self._hits[habit] >= _HABIT_HITS and 2 * self._hits[habit] > self._tries[habit]:
                self._avoided[habit] += 1
                if self._avoided[habit] % _ONE_IN:
                    return True
        self._tries.update(habits)
        return False

    @staticmethod
    def _habit(case: Case, plan: Plan) -> object:
        return case, frozenset(fault.phase for fault in plan.faults if fault.victim != "owner")
