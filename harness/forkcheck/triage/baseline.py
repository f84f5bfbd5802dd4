"""Filters out the failures that a baseline accepts.

An entry's signature must excuse the failure. But a drawn plan holds much else, and that may be the cause of a
different bug. So the plan is run again without the rest: a failure that steadily needs the rest is new.

Steadily means five times in a row or ten in twenty, and never without the rest.
"""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model import baseline as stored
from forkcheck.model import codec, features
from forkcheck.model.baseline import Entry
from forkcheck.model.contract import Contract
from forkcheck.model.paths import portable
from forkcheck.model.plan import Plan
from forkcheck.model.signature import Signature, needs_of
from forkcheck.model.summary import Accepted
from forkcheck.model.verdict import Result
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.ablation import without
from forkcheck.triage.failure import Failure, Run, clears

_IN_A_ROW, _IN_ALL, _MOST_ROUNDS = 5, 10, 20
"""Whatever its rate, a race fails so often in one plan and never in its like at most one time in 500."""
_RETRY_SECONDS, _RETRY_SHARE = 10, 0.3


class _Known:
    """An entry, and what this search has learned about it."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.signatures = entry.known_by
        self.report = Accepted(
            id=entry.id, pool=entry.pool, invariant=entry.invariant, text=entry.title or entry.text, note=entry.note
        )

    def covers(self, failure: Failure) -> bool:
        return any(each.excuses(failure.signature) for each in self.signatures)

    def retry(self, run: Run, campaign: Campaign, deadline: float) -> None:
        """Run the entry's own plan, until it fails or surely will not."""
        entry = self.entry
        contract = codec.convert(campaign.subject.contract | entry.contract | campaign.overrides, Contract, entry.id)

        def attempt(plan: Plan) -> Failure:
            plan = replace(plan, program=campaign.program)
            return Failure(campaign, plan, entry.invariant, run(Order(plan, contract, deadline, hasty=True)))

        for _ in range(entry.replays.runs_to_be_sure):
            failure = attempt(entry.plan)
            if _shows(failure.result, entry):
                break
            if not clears(failure.result, entry.invariant):
                return
        else:
            self.report.state = "fixed"
            return
        # Another interpreter or version may have other names for the same place. An earlier release stored none.
        if campaign.subject.edition != entry.seen_on or (not entry.signatures and failure.breach.site in entry.sites):
            self.signatures.append(failure.signature.as_large_as(self.signatures))
        if not self.covers(failure):
            return
        self.report.state = "present"
        # Shrinking keeps the user's options, so whether they matter is still unknown.
        for name, value in entry.plan.options.items():
            for other in [other for other in campaign.options.get(name, []) if other != value][:1]:
                failure = attempt(replace(entry.plan, options=entry.plan.options | {name: other}))
                if _shows(failure.result, entry):
                    spare = set(needs_of([features.option(name, value), features.option(name, other)]))
                    self.signatures = [replace(each, needs=tuple(set(each.needs) - spare)) for each in self.signatures]

    def needs_more(self, failure: Failure, run: Run, deadline: float) -> bool:
        """Whether it steadily fails with the causes that the entry has never been seen with, and never without."""
        plan, present = failure.plan, set(failure.signature.needs)
        seen = features.AIDS.union(
            *(each.needs for each in self.signatures if each.excuses(failure.signature)),
            *filter(present.issuperset, map(needs_of, self.entry.triggers)),
        )
        rest = {cause for cause in features.causes(plan) if (present - seen).intersection(needs_of([cause]))}
        plainer = without(plan, rest, failure.campaign.options)
        if plainer == plan or self.report.state == "fixed":
            return plainer != plan

        def attempt(plan: Plan) -> Result:
            limit = min(deadline, latest_end(plan))
            return run(Order(plan, failure.campaign.contract, limit, hasty=failure.breach.by_waiting))

        failures = 0
        for rounds in range(1, _MOST_ROUNDS + 1):
            result = attempt(plainer)
            if _shows(result, failure.signature) or result.doubt in ("out of time", "stalled"):
                break
            failures += not result.doubt and _shows(attempt(plan), failure.signature)
            if failures == _IN_ALL or failures == rounds == _IN_A_ROW:
                return True
            if rounds - failures > _MOST_ROUNDS - _IN_ALL:
                break
        return False


def _shows(result: Result, symptom: Entry | Signature) -> bool:
    breach = result.breaches.get(symptom.invariant)
    return breach is not None and breach.kind == symptom.kind


class Baseline:
    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self._known = [_Known(entry) for entry in entries]
        self.reports = [known.report for known in self._known]

    @classmethod
    def read(cls, path: str | None, pool: str) -> Self:
        entries = codec.read_json(Path(path), stored.Baseline).accepted if path else []
        return cls([entry for entry in entries if entry.subject == portable(pool)])

    def retry(self, run: Run, campaign: Campaign, deadline: float) -> None:
        """Learn which entries still fail. Most of the time is left for the search."""
        seconds = min(_RETRY_SECONDS, _RETRY_SHARE * (deadline - time.monotonic()) / max(len(self._known), 1))
        for known in self._known:
            known.retry(run, campaign, time.monotonic() + seconds)

    def covers(self, failure: Failure) -> bool:
        return any(known.covers(failure) for known in self._known)

    def least_worse(self, failure: Failure) -> int:
        """If only its size keeps it from being accepted, the size from which that is so."""
        ours = (each for known in self._known for each in known.signatures if each.explains(failure.signature))
        worse = max((each.worse_from(failure.plan.workers) for each in ours), default=0)
        return min(worse, failure.signature.size)

    def accepts(self, failure: Failure, run: Run | None, deadline: float, also: Sequence[Signature] = ()) -> bool:
        """If so, it is counted under its entry, which from now on is `also` known by these signatures."""
        for known in self._known:
            if known.covers(failure) and not (run and known.needs_more(failure, run, deadline)):
                known.signatures += [each.as_large_as(known.signatures) for each in also]
                known.report.runs += 1
                known.report.state = "present"
                return True
        return False
