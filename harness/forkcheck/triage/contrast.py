"""Finds the lines of the pool that a failing run reaches and a plainer run does not: as a rule, its error path."""

from msgspec.structs import replace

from forkcheck.model import codec, features
from forkcheck.model.frames import Frame
from forkcheck.model.history import History, Reached
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit
from forkcheck.model.verdict import Result
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.ablation import without
from forkcheck.triage.failure import Failure, Run

_TRIES = 2
_SECONDS = 3
"""For a run that goes on making progress. To record lines slows it down."""


def contrasted(failure: Failure, run: Run, deadline: float) -> Failure:
    """The same failure, from a run whose history has those lines, if there is time and it fails so again."""
    plan = failure.plan
    # Each run of a failure that has to be waited out takes seconds.
    if plan.open_ended or failure.breach.by_waiting:
        return failure

    def recorded(plan: Plan, usual: frozenset[Frame], *, hasty: bool) -> Result:
        order = Order(
            plan, failure.campaign.contract, min(deadline, latest_end(plan)), hasty, keep=True, share_seconds=_SECONDS
        )
        return run(replace(order, usual_lines=usual))

    plain = recorded(_plainer(plan), frozenset(), hasty=True)
    usual = frozenset(event.frame for event in codec.decode(plain.history, History).all(Reached))
    for _ in range(0 if plain.doubt else _TRIES):
        result = recorded(plan, usual, hasty=False)
        if failure.invariant in result.breaches:
            found = Failure(failure.campaign, plan, failure.invariant, result)
            if found.signature == failure.signature:
                return found
    return failure


def _plainer(plan: Plan) -> Plan:
    """With no harm done to the pool or, if there was none, with one task."""
    unharmed = without(plan, features.harms(plan), plan.options)
    simplest = Plan(plan.workers, (Open(), Submit(), Collect(), Shutdown(), Exit()), options=plan.options)
    return unharmed if features.harms(plan) - features.AIDS and unharmed != plan else simplest
