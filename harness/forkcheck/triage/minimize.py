"""Makes a failure small, and measures how often it replays, within a time budget."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from forkcheck.config import Campaign
from forkcheck.invariants.no_hang import stage_of
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Rate
from forkcheck.model.verdict import Breach, Invariant, Result
from forkcheck.search.shrink import Enough, shrink
from forkcheck.supervisor.protocol import LONGEST_RUN_SECONDS, Order

_REPLAYS, _FEWEST_REPLAYS = 20, 3
_SHRINKING_SHARE = 0.65
_MOST_TRIES = 8
_FEWEST_RUNS = 30
_STEADY_CHECKS, _MOST_FALLBACKS = 5, 6


@dataclass
class Failure:
    campaign: Campaign
    plan: Plan
    invariant: Invariant
    result: Result

    @property
    def breach(self) -> Breach:
        return self.result.breaches[self.invariant]

    @property
    def stage(self) -> str:
        """For a hang, the kind of call that it is in."""
        step = self.result.hung_at
        return stage_of(self.plan.steps[step]) if self.invariant == "no-hang" and step is not None else ""

    @property
    def is_confirmed(self) -> bool:
        """A slow pool fails in haste too."""
        return not (self.result.hasty and self.breach.by_waiting)


class Refiner:
    def __init__(self, failure: Failure, run: Callable[[Order], Result], seconds: float, deadline: float) -> None:
        self.failure = failure
        self.replays = Rate()
        self.sites: set[str] = set()
        """Where the replays failed."""
        self.shrunk = False
        self._run = run
        self._began = time.monotonic()
        self._seconds = min(seconds, deadline - self._began)
        self._deadline = min(deadline, self._began + LONGEST_RUN_SECONDS)

    def _within(self, share: float) -> bool:
        return time.monotonic() < self._began + share * self._seconds

    def _again(self, plan: Plan, *, hasty: bool = True) -> Failure | None:
        """The invariant and the symptom are pinned, and a hang's site or stage, lest shrinking slip to another bug."""
        failure = self.failure
        order = Order(plan, failure.campaign.contract, self._deadline, hasty=hasty and failure.breach.by_waiting)
        began = time.monotonic()
        result = self._run(order)
        if plan is failure.plan and not self.replays.tried:
            # Slow runs get more time, up to a third of what the search has left.
            wanted = min(_FEWEST_RUNS * (time.monotonic() - began), (self._deadline - self._began) / 3)
            self._seconds = max(self._seconds, wanted)
        if result.doubt in ("out of time", "stalled"):
            raise Enough
        breach = result.breaches.get(failure.invariant)
        if not breach or (breach.kind, breach.follows_hang) != (failure.breach.kind, failure.breach.follows_hang):
            return None
        found = Failure(failure.campaign, plan, failure.invariant, result)
        is_alike = breach.site == failure.breach.site or found.stage == failure.stage
        return found if is_alike or plan is failure.plan else None

    def again_with_patience(self) -> Failure | None:
        return self._again(self.failure.plan, hasty=False)

    def shrink(self) -> None:
        chain: list[Failure] = []
        tries = self._tries_needed()

        def fails(plan: Plan) -> bool:
            if not self._within(_SHRINKING_SHARE):
                raise Enough
            failure = next(filter(None, (self._again(plan) for _ in range(tries))), None)
            # It must fail twice, or a steady failure would be traded for a smaller one that is a matter of luck.
            if not failure or not (failure.breach.by_waiting or any(self._again(plan) for _ in range(tries))):
                return False
            chain.append(failure)
            return True

        if not tries:
            return
        shrink(self.failure.plan, self.failure.campaign.options, fails)
        complete = self._within(_SHRINKING_SHARE)
        for place, smaller in enumerate(reversed(chain[-_MOST_FALLBACKS:])):
            if confirmed := self._confirm(smaller, steady=tries == 1):
                self.failure, self.shrunk = confirmed, complete and not place
                return
        self.shrunk = complete and not chain

    def _confirm(self, smaller: Failure, *, steady: bool) -> Failure | None:
        """What haste found must hold with full patience, and what was steady must stay so."""
        if smaller.breach.by_waiting:
            return self._again(smaller.plan, hasty=False)
        checks = (self._again(smaller.plan) for _ in range(_STEADY_CHECKS if steady else 0) if self._within(1))
        return smaller if all(checks) else None

    def _tries_needed(self) -> int:
        """How often to run each candidate: more for a rarer failure, and never for one that does not come back."""
        failed = 0
        for tried in range(1, 3 * _MOST_TRIES):
            if not self._within(_SHRINKING_SHARE / 2):
                break
            failed += self._again(self.failure.plan) is not None
            if failed == 2:
                return 1 if tried == 2 else min(tried, _MOST_TRIES)
        return _MOST_TRIES if failed else 0

    def count_replays(self) -> None:
        while self.replays.tried < _REPLAYS and (self._within(1) or self.replays.tried < _FEWEST_REPLAYS):
            if failure := self._again(self.failure.plan):
                self.sites.add(failure.breach.site)
            self.replays = Rate(self.replays.failed + bool(failure), self.replays.tried + 1)
