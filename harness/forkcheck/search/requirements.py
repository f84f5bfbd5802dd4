"""What a search must exercise for a pass: each fault and call that its scenario names and its pool offers."""

from collections.abc import Collection
from itertools import islice

from forkcheck.config import Campaign
from forkcheck.model import features
from forkcheck.model.plan import Plan
from forkcheck.model.scenario import built_in
from forkcheck.search.plans import plans

_SAMPLE_PLANS = 400


def exercisable(plan: Plan) -> set[str]:
    """What a run of it exercises, if all goes as planned."""
    return {fault.kind for fault in plan.faults}.union(features.of(plan), *(batch.kinds for batch in plan.batches))


def required(campaign: Campaign, exercised: Collection[str]) -> list[str]:
    """A user who writes `uses = "all"`, like a built-in scenario, names only the calls that fit the rest of it."""
    scenario = campaign.scenario
    kinds = scenario.faults.kinds if scenario.faults.count.high else ()
    # With no kind of task to offer, the pool is given plain ones.
    tasks = () if set(campaign.task_kinds) & set(scenario.load.kinds) else scenario.load.kinds
    calls = campaign.uses
    if scenario.load.uses == "all" or scenario.name in built_in():
        unfit = set(calls).difference(exercised)
        for plan in islice(plans(campaign, 0), 0 if campaign.is_aimed_only else _SAMPLE_PLANS):
            if not (unfit := unfit - features.of(plan)):
                break
        calls = [call for call in calls if call not in unfit]
    return list(dict.fromkeys([*kinds, *calls, *tasks]))
