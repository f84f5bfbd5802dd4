"""Replays a failure, makes it small, and replays it again, a few runs at a time.

The plan loses faults, steps, options and sizes, in that order, while it fails alike. Hypothesis has the last pass.
"""

import math
import time
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from forkcheck.invariants.no_hang import stage_of
from forkcheck.model.history import Stall
from forkcheck.model.plan import Plan
from forkcheck.model.signature import parts_of
from forkcheck.model.summary import Rate
from forkcheck.model.verdict import Invariant, Result
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.advice import under
from forkcheck.triage.contrast import contrasted
from forkcheck.triage.failure import Failure, Run
from forkcheck.triage.rounds import round_of
from forkcheck.triage.shrink import shrinking

_FEWEST_REPLAYS, _MOST_REPLAYS, _REPLAY_SECONDS = 2, 20, 2
_MOST_TRIES = 8
_MOST_SHRINKING_SECONDS = 60
_MOST_FALLBACKS = 4
_SPARE_SECONDS = 2


class _OutOfTime(BaseException):
    pass


@dataclass
class _Version:
    failure: Failure
    replays: Rate = field(default_factory=Rate)


class Minimizer:
    """`failure` is always the smallest so far that has failed with full patience, so it may be stopped at any time."""

    def __init__(self, failure: Failure, least_size: int = 0) -> None:
        self.shrunk = False
        self.is_settled = False
        """Whether `failure` will get no smaller."""
        self.is_judged = False
        """Whether all that is left is to replay it some more."""
        self.is_done = False
        self.runs, self.seconds = 0, 0.0
        self._versions = [_Version(failure)]
        self._least_size = least_size
        self._tries = 0
        self._is_permit_refuted = False
        self._steps = self._work()

    @property
    def failure(self) -> Failure:
        return self._best.failure

    @property
    def replays(self) -> Rate:
        return self._best.replays

    @property
    def is_steady(self) -> bool:
        return self.replays.is_steady if self.replays.tried else self._tries == 1

    @property
    def permit(self) -> str:
        return "" if self._is_permit_refuted else self.failure.permit

    def count(self, replays: Rate) -> None:
        """For a plan that was replayed elsewhere."""
        self._best.replays = replays

    @property
    def _best(self) -> _Version:
        return next((each for each in reversed(self._versions) if each.failure.is_confirmed), self._versions[0])

    def advance(self, run: Run, deadline: float) -> None:
        """Take the next step, which is a few runs at most."""
        self._run, self._deadline = run, deadline
        self.is_done = True
        with suppress(_OutOfTime, StopIteration):
            next(self._steps)
            self.is_done = False

    def _work(self) -> Iterator[None]:
        if (alone := round_of(self.failure)) and (found := self._again(alone, hasty=False)[0]):
            self._versions = [_Version(found)]
        first = self._versions[0]
        if not first.failure.is_confirmed:
            self._try(first, hasty=False)
        tries = self._tries = self._tries_needed(first) if first.failure.is_confirmed else 0
        yield
        if tries:
            self.shrunk = yield from self._shrink(tries)
            yield from self._fall_back(steady=tries == 1)
            self._best.failure = contrasted(self.failure, self._run, self._deadline)
        self.is_settled = True
        yield
        until = self.seconds + _REPLAY_SECONDS
        for _ in range(2 * _MOST_REPLAYS if self.failure.is_confirmed else 0):
            self.is_judged = not self.permit and self.replays.failed == self.replays.tried > 0
            if self.replays.tried < (_MOST_REPLAYS if self.seconds < until else _FEWEST_REPLAYS):
                yield
                self._try(self._best, hasty=False)
        if self.permit:
            self._is_permit_refuted = not self._is_permitted()

    def _is_permitted(self) -> bool:
        """Whether the replay passes under the suggested line. The first plan must not break the invariant either."""
        first, contract = self._versions[0].failure, under(self.permit, self.failure.campaign.contract)

        def breaches(plan: Plan) -> Collection[Invariant]:
            return self._run(Order(plan, contract, min(self._deadline, latest_end(plan)))).breaches

        runs = range(min(self.replays.runs_to_be_sure, _MOST_REPLAYS))
        return first.invariant not in breaches(first.plan) and not any(breaches(self.failure.plan) for _ in runs)

    def _tries_needed(self, version: _Version) -> int:
        """How often to run each candidate: more for a rarer failure, and never for one that does not come back."""
        failed, until = 0, self.seconds + _MOST_SHRINKING_SECONDS / 4
        for tried in range(1, 3 * _MOST_TRIES):
            failed += self._try(version)
            if failed == 2:
                return 1 if tried == 2 else min(tried, _MOST_TRIES)
            if self.seconds > until:
                break
        return min(tried, _MOST_TRIES) if failed else 0

    def _shrink(self, tries: int) -> Generator[None, None, bool]:
        """Returns whether it came to its end. It leaves the time to confirm what haste has gained."""
        failure = self.failure
        reserve = failure.campaign.contract.patience + _SPARE_SECONDS if failure.breach.by_waiting else 0

        def fails(plan: Plan) -> bool:
            # Without an option, the rest may be a use that the pool rules out.
            if failure.campaign.allows(failure.plan) and not failure.campaign.allows(plan):
                return False
            found = next(filter(None, (self._again(plan, hasty=True)[0] for _ in range(tries))), None)
            version = found and _Version(found)
            # It must fail twice, or a steady failure would be traded for a smaller one that is a matter of luck.
            if not version or not (reserve or any(self._try(version) for _ in range(tries))):
                return False
            self._versions.append(version)
            return True

        for _ in shrinking(failure.plan, failure.campaign, fails, polishes=tries == 1 and not reserve):
            is_long = self.seconds > _MOST_SHRINKING_SECONDS and self._deadline == math.inf
            if is_long or time.monotonic() + reserve > self._deadline:
                return False
            yield
        return True

    def _fall_back(self, *, steady: bool) -> Iterator[None]:
        """What haste found must hold with full patience, and what was steady must stay so."""
        for _ in range(min(len(self._versions) - 1, _MOST_FALLBACKS)):
            last = self._versions[-1]
            if last.failure.breach.by_waiting:
                holds = any(self._try(last, hasty=False) for _ in range(2))
            else:
                until = self.seconds + _REPLAY_SECONDS
                holds = not steady or all(self._try(last) for _ in range(4) if self.seconds < until)
            if holds:
                return
            self._versions.pop()
            yield
        self.shrunk &= len(self._versions) == 1

    def _try(self, version: _Version, *, hasty: bool = True) -> bool:
        """A run counts as a replay only if it had full patience, and failed alike or went as planned."""
        found, result = self._again(version.failure.plan, hasty=hasty)
        if not result.hasty and (found or not result.doubt):
            version.replays = Rate(version.replays.failed + bool(found), version.replays.tried + 1)
        if found and not version.failure.is_confirmed:
            version.failure = found
        return bool(found)

    def _again(self, plan: Plan, *, hasty: bool) -> tuple[Failure | None, Result]:
        """Returns the failure only if it is like the last, lest shrinking slip to another bug."""
        failure, began = self._versions[-1].failure, time.monotonic()
        deadline = min(self._deadline, latest_end(plan))
        result = self._run(Order(plan, failure.campaign.contract, deadline, hasty=hasty and failure.breach.by_waiting))
        self.runs, self.seconds = self.runs + 1, self.seconds + time.monotonic() - began
        breach = result.breaches.get(failure.invariant)
        if not breach and result.doubt in ("out of time", "stalled"):
            raise _OutOfTime
        if not breach or (breach.kind, breach.follows_hang) != (failure.breach.kind, failure.breach.follows_hang):
            return None, result
        found = Failure(failure.campaign, plan, failure.invariant, result)
        is_alike = plan is failure.plan or (
            _is_at_same_place(found, failure) and found.signature.size >= self._least_size
        )
        return found if is_alike else None, result


def _is_at_same_place(smaller: Failure, larger: Failure) -> bool:
    """A smaller plan may do without its aimed fault or a worker, and keep the standard library's threads less busy."""
    ours, theirs = smaller.signature, larger.signature
    if (theirs.place or ours.raised) and not parts_of(ours.place) <= parts_of(theirs.place):
        return False
    return ours.raised or ours.site == theirs.site or _stuck_in(smaller) == _stuck_in(larger)


def _stuck_in(failure: Failure) -> tuple[str, set[str]]:
    """For a hang, the kind of call, and those places of its site that are outside the standard library."""
    stall, step = failure.history.first(Stall), failure.result.hung_at
    if not stall or step is None:
        return "", set()
    own = {frame.place for stack in stall.stacks for frame in stack.frames if not frame.is_standard}
    return stage_of(stall, failure.plan.steps[step]), own & parts_of(failure.breach.site)
