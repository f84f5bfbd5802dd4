"""What a search must exercise for a pass: each fault and call that its scenario names and its pool offers."""

from collections.abc import Collection

from forkcheck.config import Campaign
from forkcheck.model.scenario import built_in
from forkcheck.search.menu import Menu


def required(campaign: Campaign, exercised: Collection[str]) -> list[str]:
    """A user who writes `uses = "all"`, like a built-in scenario, names only the calls that fit the rest of it."""
    scenario = campaign.scenario
    kinds = scenario.faults.kinds if scenario.faults.count.high else ()
    # With no kind of task to offer, the pool is given plain ones.
    tasks = () if set(campaign.task_kinds) & set(scenario.load.kinds) else scenario.load.kinds
    calls = campaign.uses
    if scenario.load.uses == "all" or scenario.name in built_in():
        fitting = () if campaign.is_aimed_only else Menu(campaign).features
        calls = [call for call in calls if call in fitting or call in exercised]
    return list(dict.fromkeys([*kinds, *calls, *tasks]))
