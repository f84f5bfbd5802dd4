"""A fault kind or a call that is defined only in part fails here."""

from functools import cache
from itertools import islice
from typing import get_args, get_type_hints

import pytest

from forkcheck.config import Campaign
from forkcheck.driver.owner import Owner
from forkcheck.faults import DRAWN, EFFECTS, effect_of
from forkcheck.faults.interface import FaultPoint
from forkcheck.model.contract import Contract, Subject, Use
from forkcheck.model.dice import Dice
from forkcheck.model.faults import AIMED, Actor, Anchor, Family, Fault, FaultKind, Place, Point
from forkcheck.model.plan import Flow, Operate, Step, Task, TaskKind
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.search.plans import plans

LARGEST = Dice(lambda most: most)


@cache
def drawn():
    subject = Subject("any", "", offers=list(get_args(Use)))
    campaigns = (Campaign(load_scenario(name), subject, Contract(), {}, {}) for name in built_in())
    return [plan for campaign in campaigns for plan in islice(plans(campaign, 1), 60)]


def aimed():
    points = (Point(side, call) for side in ("before", "during", "after") for call in get_args(Family))
    calls = [FaultPoint("worker", "idle", Anchor("task-end", 1), point, 2) for point in points]
    point = Point("before", actor=Actor("owner", 0), place=Place("pool", "submit", "def submit():", "start"))
    places = [FaultPoint("owner", "idle", Anchor("call"), point, 2, precedes_call=each) for each in (False, True)]
    aims = [aim for effect in EFFECTS.values() for at in calls for aim in effect.aims_at(at)]
    aims += [aim for effect in EFFECTS.values() for at in places for aim in effect.aims_at_place(at)]
    return [fault for aim in aims for fault in aim]


def test_each_action_has_an_effect():
    assert set(EFFECTS) == set(get_args(get_type_hints(Fault)["action"]))


def test_each_kind_is_drawn_by_a_built_in_scenario_or_else_aimed():
    assert set(DRAWN) == {fault.kind for plan in drawn() for fault in plan.faults} == set(get_args(FaultKind)) - AIMED
    assert {fault.kind for fault in aimed()} == AIMED


def test_each_fault_has_words_and_is_kept_by_the_largest_choices():
    for fault in [*aimed(), *(fault for plan in drawn() for fault in plan.faults)]:
        effect = effect_of(fault)
        assert "at noon" in effect.describe("the owner", "at noon")
        assert effect.label()
        assert effect.simplified(LARGEST) == fault.action


@pytest.mark.parametrize("call", [call for call in get_args(Step) if call not in (Flow, Operate)])
def test_each_call_is_drawn_described_simplified_and_made(call):
    places = [(plan, at) for plan in drawn() for at, step in enumerate(plan.steps) if type(step) is call]
    assert places
    for plan, position in places:
        step = plan.steps[position]
        assert plan.describe(position)
        assert step.simplified(LARGEST).features <= step.features
        assert type(step.simplified(Dice(lambda most: 0))) is call
    assert step.name == "exit" or hasattr(Owner, f"_{step.name}")


def test_each_use_is_a_feature_of_some_drawn_call():
    used = set().union(*(step.features for plan in drawn() for step in plan.steps))
    assert set(get_args(Use)) - used == {"initializer", "shutdown-twice"}


def test_each_kind_of_task_has_words_of_its_own():
    assert len({Task(kind).describe() for kind in get_args(TaskKind)}) == len(get_args(TaskKind))
