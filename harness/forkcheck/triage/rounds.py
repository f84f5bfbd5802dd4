"""A service's plan has rounds, each of which ends with a meeting. Most failures need only their own."""

from itertools import pairwise

from msgspec.structs import replace

from forkcheck.model.history import Called
from forkcheck.model.plan import Meet, Plan
from forkcheck.triage.failure import Failure


def round_of(failure: Failure) -> Plan | None:
    """The plan without its other rounds, if it has any."""
    plan = failure.plan
    ends = [position + 1 for position, step in enumerate(plan.steps) if isinstance(step, Meet)]
    if not failure.campaign.subject.traits or not ends[2:]:
        return None
    shown = max((call.step for call in failure.history.all(Called) if call.at <= failure.breach.at), default=0)
    start, end = next((bounds for bounds in pairwise(ends) if shown < bounds[1]), ends[-2:])
    faults = tuple(
        replace(fault, anchor=replace(fault.anchor, step=fault.anchor.step - start + ends[0]))
        for fault in plan.faults
        if start <= fault.anchor.step < end
    )
    return replace(plan, steps=plan.steps[: ends[0]] + plan.steps[start:end] + plan.steps[ends[-1] :], faults=faults)
