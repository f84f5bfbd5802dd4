"""One invariant, broken in one run, and its signature."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.history import History
from forkcheck.model.plan import Plan
from forkcheck.model.signature import Signature
from forkcheck.model.verdict import Breach, Invariant, Result
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.advice import permit_for
from forkcheck.triage.signature import signature_of

Run = Callable[[Order], Result]


@dataclass(eq=False)
class Failure:
    campaign: Campaign
    plan: Plan
    invariant: Invariant
    result: Result

    @property
    def breach(self) -> Breach:
        return self.result.breaches[self.invariant]

    @property
    def history(self) -> History:
        return codec.decode(self.result.history, History)

    @cached_property
    def signature(self) -> Signature:
        return signature_of(self.history, self.invariant, self.breach)

    @cached_property
    def permit(self) -> str:
        return self.breach.permit and permit_for(self.history, self.breach)

    @property
    def is_confirmed(self) -> bool:
        """A slow pool fails in haste too."""
        return not (self.result.hasty and self.breach.by_waiting)

    @property
    def is_aimed(self) -> bool:
        return any(fault.point for fault in self.plan.faults)


def failures_of(campaign: Campaign, plan: Plan, result: Result) -> list[Failure]:
    return [Failure(campaign, plan, name, result) for name in result.findings]


def clears(result: Result, invariant: Invariant) -> bool:
    """Whether a plan that once broke the invariant has run as planned and left it whole.

    Once the bug is gone, a shrunk plan may give the check nothing to count: no outcome, say, or no dead child.
    """
    return not result.doubt and result.verdicts[invariant].status in ("pass", "not-applicable")
