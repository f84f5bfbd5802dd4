"""The findings of a search, less the failures that the baseline accepts."""

from dataclasses import dataclass, field
from typing import NamedTuple

from forkcheck.model.verdict import Invariant, Result
from forkcheck.report.folder import Folder
from forkcheck.report.story import finding_of
from forkcheck.report.totals import Totals
from forkcheck.search.ablation import traits
from forkcheck.triage.baseline import Known
from forkcheck.triage.findings import Case, Findings
from forkcheck.triage.minimize import Failure


class _Sighting(NamedTuple):
    invariant: Invariant
    kind: str
    site: str
    traits: frozenset[str]


@dataclass
class _Excuses:
    """It holds the result, so that no other can take its id."""

    result: Result
    known: dict[Invariant, Known] = field(default_factory=dict)
    counted: bool = False


class Sieve(Findings):
    """Opens no case for a failure that has been excused, and notes what a baseline will need to know of the others."""

    def __init__(self, folder: Folder, baseline: list[Known]) -> None:
        super().__init__(folder)
        self.baseline = baseline
        self._sightings: set[_Sighting] = set()
        self._excuses: dict[int, _Excuses] = {}
        self._doubtful: dict[int, Failure] = {}
        """Failures with an accepted symptom that were not excused. Shrinking may yet show that they should be."""

    def excuse(self, failure: Failure, known: Known) -> None:
        self._excuses.setdefault(id(failure.result), _Excuses(failure.result)).known[failure.invariant] = known
        self._doubtful.pop(id(failure), None)

    def _excuses_of(self, failure: Failure) -> _Excuses | None:
        excuses = self._excuses.get(id(failure.result))
        return excuses if excuses and failure.invariant in excuses.known else None

    def known(self, failure: Failure, *, besides: Case | None = None) -> Case | None:
        if self._excuses_of(failure):
            return Case(failure, finding_of(failure.plan, failure.invariant, failure.result), set())
        return super().known(failure, besides=besides)

    def add(self, failure: Failure) -> Case | None:
        if excuses := self._excuses_of(failure):
            excuses.counted = True
            if excuses.known.keys() >= set(failure.result.findings):
                failure.result.history = b""
            return None
        self._sightings.add(_Sighting(failure.invariant, failure.breach.kind, failure.breach.site, traits(failure)))
        if any(known.has_symptom(failure.result) for known in self.baseline):
            self._doubtful[id(failure)] = failure
        return super().add(failure)

    def withdraw(self, case: Case) -> list[Failure]:
        """Returns the failures that are left with no case."""
        self.cases.remove(case)
        self._folder.discard(case.finding)
        alike = filter(case.has_symptom, self._doubtful.values())
        return [failure for failure in alike if not self.known(failure)]

    def close(self, totals: Totals) -> None:
        for excuses in self._excuses.values():
            if excuses.counted:
                breaches = excuses.result.breaches
                followers = [name for name in breaches if breaches[name].follows_hang and "no-hang" in excuses.known]
                totals.accept(excuses.result, [*excuses.known, *followers])
                for known in excuses.known.values():
                    known.report.runs += 1
                    known.report.state = "present"
        for case in self.cases:
            symptom = (case.finding.invariant, case.finding.breach.kind)
            alike = (each for each in self._sightings if each[:2] == symptom and each.site in case.sites)
            seen = {each.traits for each in alike if case.causes <= each.traits} | {traits(case.failure)}
            case.finding.sites = sorted(case.sites)
            case.finding.triggers = sorted(sorted(each) for each in seen if not any(less < each for less in seen))
        totals.summary.findings = [case.finding for case in self.cases]
        totals.summary.accepted = [known.report for known in self.baseline]
