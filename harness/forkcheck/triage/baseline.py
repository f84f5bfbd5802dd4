"""Decides whether a failure is one that the baseline accepts.

It must have an entry's symptom and site, and its plan must hold the entry's causes. A drawn plan holds much else, and
that may be the cause of a different bug. So the plan is run again without the rest: a failure that steadily needs the
rest is new.
"""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model import codec, features
from forkcheck.model.baseline import Baseline, Entry
from forkcheck.model.contract import Contract
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Accepted
from forkcheck.model.verdict import Result
from forkcheck.search.ablation import traits, without
from forkcheck.search.replay import clears, runs_to_be_sure
from forkcheck.supervisor.protocol import LONGEST_RUN_SECONDS, Order
from forkcheck.triage.minimize import Failure

Run = Callable[[Order], Result]

_IN_A_ROW, _IN_ALL, _MOST_ROUNDS = 5, 10, 20
"""Whatever its rate, a race fails so often in one plan and never in its like at most one time in 500."""
_RETRY_SECONDS = 10
_RETRY_SHARE = 0.3


class Known:
    """An entry, and what this search has learned about it."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.sites = set(entry.sites)
        self.causes = set(entry.causes)
        self.report = Accepted(id=entry.id, pool=entry.pool, invariant=entry.invariant, text=entry.text)

    def has_symptom(self, result: Result) -> bool:
        breach = result.breaches.get(self.entry.invariant)
        return breach is not None and breach.kind == self.entry.kind

    def retry(self, run: Run, campaign: Campaign, deadline: float) -> None:
        """Run the entry's own plan, until it fails or surely will not."""
        entry = self.entry
        contract = codec.convert(campaign.subject.contract | entry.contract | campaign.overrides, Contract, entry.id)

        def attempt(plan: Plan) -> Result:
            result = run(Order(plan, contract, deadline, hasty=True))
            # Another interpreter or version may have other names for the same place.
            if self.has_symptom(result) and campaign.subject.title != f"{campaign.subject.pool} {entry.seen_on}":
                self.sites.add(result.breaches[entry.invariant].site)
            return result

        for _ in range(runs_to_be_sure(entry.replays)):
            result = attempt(entry.plan)
            if self.has_symptom(result):
                break
            if not clears(result, entry.invariant):
                return
        else:
            self.report.state = "fixed"
            return
        if result.breaches[entry.invariant].site not in self.sites:
            return
        self.report.state = "present"
        # Shrinking keeps the user's options, so whether they matter is still unknown.
        for name, value in entry.plan.options.items():
            others = [other for other in campaign.options.get(name, []) if other != value]
            if others and self.has_symptom(
                attempt(replace(entry.plan, options=entry.plan.options | {name: others[0]}))
            ):
                self.causes.discard(features.option(name, value))

    def covers(self, failure: Failure) -> bool:
        alike = failure.invariant == self.entry.invariant and self.has_symptom(failure.result)
        return alike and failure.breach.site in self.sites and self.causes <= features.causes(failure.plan)

    def explains(self, failure: Failure, run: Run, deadline: float) -> bool:
        if not self.covers(failure):
            return False
        plan, present = failure.plan, traits(failure)
        seen = self.causes.union(
            features.AIDS, *(trigger for trigger in self.entry.triggers if present.issuperset(trigger))
        )
        plainer = without(plan, features.causes(plan) - seen, failure.campaign.options)
        if plainer == plan:
            return True
        if self.report.state == "fixed":
            return False

        def attempt(plan: Plan) -> Result:
            limit = min(deadline, time.monotonic() + LONGEST_RUN_SECONDS)
            return run(Order(plan, failure.campaign.contract, limit, hasty=failure.breach.by_waiting))

        failures = 0
        for rounds in range(1, _MOST_ROUNDS + 1):
            result = attempt(plainer)
            if self.has_symptom(result) or result.doubt in ("out of time", "stalled"):
                break
            failures += not result.doubt and self.has_symptom(attempt(plan))
            if failures == _IN_ALL or failures == rounds == _IN_A_ROW:
                return False
            if rounds - failures > _MOST_ROUNDS - _IN_ALL:
                break
        return True


def known_of(path: str | None, pool: str) -> list[Known]:
    entries = codec.read_json(Path(path), Baseline).accepted if path else []
    return [Known(entry) for entry in entries if entry.pool == pool]


def retry_all(known: list[Known], run: Run, campaign: Campaign, deadline: float) -> None:
    """Most of the time is left for the search."""
    seconds = min(_RETRY_SECONDS, _RETRY_SHARE * (deadline - time.monotonic()) / max(len(known), 1))
    for each in known:
        each.retry(run, campaign, time.monotonic() + seconds)
