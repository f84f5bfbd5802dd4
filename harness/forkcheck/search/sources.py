"""Where the next plan comes from: a campaign's draws, or its sweep."""

from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from zlib import crc32

from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.faults import AIMED
from forkcheck.model.history import History
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Result
from forkcheck.search.plans import plans
from forkcheck.search.sweep import FaultTrial, Sweep
from forkcheck.search.workloads import workloads

_FIRST_RECORDINGS = 2
_SHOTS_PER_FIXED_WORKLOAD, _SHOTS_PER_DRAWN_WORKLOAD = 12, 150


@dataclass(eq=False)
class Trial:
    """`lot` decides which shard runs it. Every shard runs a trial that has none."""

    plan: Plan
    record: bool = False
    shot: FaultTrial | None = None
    avoidable: bool = True
    lot: int | None = None


class Drawn:
    """An endless source. It is used under the search's lock."""

    def __init__(self, campaign: Campaign, seed: int) -> None:
        self.campaign = campaign
        self.spent = 0.0
        self._plans = enumerate(plans(campaign, seed), crc32(campaign.scenario.name.encode()))

    def take(self) -> Trial | None:
        """None if there is nothing to run until other trials have ended."""
        lot, plan = next(self._plans)
        return Trial(plan, lot=lot)

    def ended(self, trial: Trial, result: Result | None) -> None:
        """With no result, the trial was passed over."""


class Swept(Drawn):
    """Records the fixed workloads and shoots at their points. If `endless`, it goes on to drawn workloads."""

    def __init__(self, campaign: Campaign, seed: int, *, endless: bool) -> None:
        super().__init__(campaign, seed)
        self.sweep = Sweep(campaign, seed)
        self._workloads = deque(workloads(campaign))
        self._drawn: Iterator[Plan] = plans(campaign, seed, for_sweep=True) if endless else iter(())
        self._recordings: dict[Trial, Result | None] = {}
        self._shots = self._recorded = 0

    def take(self) -> Trial | None:
        """Shots begin after the first recordings, and wait for any that is under way, so that their order is fixed."""
        if self._recorded >= _FIRST_RECORDINGS or not self._workloads:
            if self._recordings:
                return None
            is_due = self._shots >= (_SHOTS_PER_FIXED_WORKLOAD if self._workloads else _SHOTS_PER_DRAWN_WORKLOAD)
            if not self._workloads and (is_due or not self.sweep.has_trials):
                self._workloads.extend(filter(None, [next(self._drawn, None)]))
            if not (is_due and self._workloads) and (shot := self.sweep.next_trial()):
                self._shots += 1
                return Trial(shot.plan, shot=shot, avoidable=not shot.is_put_off, lot=_lot(shot))
        if not self._workloads:
            return None
        self._shots, self._recorded = 0, self._recorded + 1
        trial = Trial(self._workloads.popleft(), record=True, avoidable=False)
        self._recordings[trial] = None
        return trial

    def ended(self, trial: Trial, result: Result | None) -> None:
        if trial.shot and result:
            self.sweep.report(trial.shot, fired=len(result.fired) == len(trial.plan.faults))
        elif trial.shot:
            self.sweep.put_off(trial.shot)
        else:
            # A copy, since the history of an accepted failure is dropped.
            self._recordings[trial] = copy(result)
            # In the order of the workloads, however the jobs finish.
            while self._recordings and (recorded := self._recordings[first := next(iter(self._recordings))]):
                del self._recordings[first]
                # A workload that hangs by itself would hang under every fault as well.
                if "no-hang" not in recorded.breaches:
                    self.sweep.learn(codec.decode(recorded.history, History))


def _lot(shot: FaultTrial) -> int:
    """Each machine records its own points, so they are dealt by what they are, and not by their order."""
    plan, fault = shot.plan, shot.plan.faults[0]
    return crc32(codec.encode([plan.steps, plan.options, fault.anchor, fault.point]))


def sources_of(campaign: Campaign, seed: int, *, endless: bool) -> list[Drawn]:
    kinds = set(campaign.scenario.faults.kinds)
    swept: list[Drawn] = [Swept(campaign, seed, endless=endless)] if kinds & AIMED else []
    return swept + ([Drawn(campaign, seed)] if kinds - AIMED or not kinds else [])
