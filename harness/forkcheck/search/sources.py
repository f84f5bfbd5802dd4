"""Where the next plan comes from. A source is used under the engine's lock."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol
from zlib import crc32

from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.faults import AT_CALLS, AT_PLACES
from forkcheck.model.history import History
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Invariant, Result
from forkcheck.search.corpus import Corpus
from forkcheck.search.drawing import Drawing
from forkcheck.search.plans import drawings, plans
from forkcheck.search.races import with_races
from forkcheck.search.sweep import FaultTrial, Sweep
from forkcheck.search.workloads import workloads
from forkcheck.triage.failure import clears

_FIRST_RECORDINGS = 2
_AIMS_PER_FIXED_WORKLOAD, _AIMS_PER_DRAWN_WORKLOAD = 12, 150


@dataclass(eq=False)
class Trial:
    """`lot` decides which shard runs it, and it `is_foreign` to the others. Every shard runs a trial that has none."""

    plan: Plan
    record: bool = False
    aimed: FaultTrial | None = None
    avoidable: bool = True
    lot: int | None = None
    is_foreign: bool = False
    share_seconds: float | None = None
    survey: bool = False
    drawing: Drawing | None = None


class Source(Protocol):
    campaign: Campaign

    def take(self) -> Trial | None:
        """None if there is nothing to run until other trials have ended."""

    def ended(self, trial: Trial, result: Result | None) -> None:
        """With no result, the trial was passed over."""


class Drawn:
    """Plans that do not depend on what the earlier ones showed."""

    def __init__(self, campaign: Campaign, plans: Iterator[Plan]) -> None:
        self.campaign = campaign
        self._plans = _with_lots(campaign, plans)

    def take(self) -> Trial | None:
        return next((Trial(plan, lot=lot) for lot, plan in self._plans), None)

    def ended(self, trial: Trial, result: Result | None) -> None:
        pass


class Guided:
    """Drawn plans, and between them variations of those whose results were novel."""

    def __init__(self, campaign: Campaign, seed: int) -> None:
        self.campaign = campaign
        self._fresh = _with_lots(campaign, drawings(campaign, seed))
        self._corpus = Corpus(f"{seed}/{campaign.scenario.name}")

    def take(self) -> Trial | None:
        lot, drawing = (None, varied) if (varied := self._corpus.next_variation()) else next(self._fresh)
        return Trial(drawing.plan, lot=lot, drawing=drawing)

    def ended(self, trial: Trial, result: Result | None) -> None:
        # What is near a failure would mostly show it again, and triage explores that.
        if trial.drawing and result and result.is_novel and not result.breaches:
            self._corpus.keep(trial.drawing)


def _with_lots[T](campaign: Campaign, items: Iterator[T]) -> Iterator[tuple[int, T]]:
    return enumerate(items, crc32(campaign.scenario.name.encode()))


class Replayed:
    """One plan over and over. With `enough`, only until it fails, or has gone as planned so many times."""

    def __init__(self, campaign: Campaign, plan: Plan, invariant: Invariant, enough: int | None) -> None:
        self.campaign, self._plan, self._invariant, self._enough = campaign, plan, invariant, enough
        self.fair_runs = 0
        self._has_failed = False

    def take(self) -> Trial | None:
        return None if self._enough and (self._has_failed or self.fair_runs == self._enough) else Trial(self._plan)

    def ended(self, trial: Trial, result: Result | None) -> None:
        if result and (result.breaches or clears(result, self._invariant)):
            self.fair_runs += 1
            self._has_failed |= bool(result.breaches)


class Swept:
    """Records the `fixed` workloads and aims faults at their points. Then it goes on to the `drawn` ones.

    The points are system calls or, if it `surveys`, places in the pool's code.
    """

    def __init__(
        self, campaign: Campaign, seed: int, fixed: Iterable[Plan], drawn: Iterable[Plan] = (), *, surveys: bool = False
    ) -> None:
        self.campaign, self._surveys = campaign, surveys
        self.sweep = Sweep(campaign, seed)
        self._workloads, self._drawn = deque(filter(campaign.allows, fixed)), iter(drawn)
        self._recordings: dict[Trial, Result | None] = {}
        self._aims = self._recorded = 0

    def take(self) -> Trial | None:
        """Faults begin after the first recordings, and wait for any that is under way, so that their order is fixed."""
        if self._recorded >= _FIRST_RECORDINGS or not self._workloads:
            if self._recordings:
                return None
            is_due = self._aims >= (_AIMS_PER_FIXED_WORKLOAD if self._workloads else _AIMS_PER_DRAWN_WORKLOAD)
            if not self._workloads and (is_due or not self.sweep.has_trials):
                self._workloads.extend(filter(None, [next(self._drawn, None)]))
            if not (is_due and self._workloads) and (aimed := self.sweep.next_trial()):
                self._aims += 1
                return Trial(aimed.plan, aimed=aimed, avoidable=not aimed.is_put_off, lot=aimed.lot)
        if not self._workloads:
            return None
        self._aims, self._recorded = 0, self._recorded + 1
        trial = Trial(self._workloads.popleft(), record=True, avoidable=False, survey=self._surveys)
        self._recordings[trial] = None
        return trial

    def ended(self, trial: Trial, result: Result | None) -> None:
        if trial.aimed and result:
            self.sweep.report(trial.aimed, result.fired)
        elif trial.aimed:
            self.sweep.put_off(trial.aimed)
        else:
            self._recordings[trial] = result
            # In the order of the workloads, however the jobs finish.
            while self._recordings and (recorded := self._recordings[first := next(iter(self._recordings))]):
                del self._recordings[first]
                # A workload that hangs by itself would hang under every fault as well.
                if "no-hang" not in recorded.breaches:
                    self.sweep.learn(codec.decode(recorded.history, History))


def sources_of(campaign: Campaign, seed: int, *, endless: bool) -> Iterator[Source]:
    for kinds, fixed in ((AT_CALLS, workloads), (AT_PLACES, with_races)):
        if not kinds.isdisjoint(campaign.scenario.faults.kinds):
            drawn = plans(campaign, seed, for_sweep=True) if endless else ()
            yield Swept(campaign, seed, fixed(campaign), drawn, surveys=kinds is AT_PLACES)
    if not campaign.is_aimed_only:
        yield Guided(campaign, seed)
