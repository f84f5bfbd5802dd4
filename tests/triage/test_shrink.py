from itertools import islice
from random import Random
from typing import get_args

import pytest

from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.contract import Subject, Use
from forkcheck.model.plan import Exit, Open, Plan, Submit, Task
from forkcheck.model.scenario import load_scenario
from forkcheck.search.plans import plans
from forkcheck.triage.shrink import Shrinker, shrinking


def drawn(name, count):
    subject = Subject("any", "", offers=list(get_args(Use)), options={"size": [1, 2]})
    return list(islice(plans(Campaign.of(load_scenario(name), subject, []), 1), count))


def shrink(plan, pinned_options, fails):
    shrinker = Shrinker(plan, pinned_options, fails)
    list(shrinker.steps())
    shrinker.polish()
    return shrinker.smallest


def has_two_workers_and_a_kill(plan):
    return plan.workers >= 2 and any(fault.kind.startswith("kill") for fault in plan.faults)


def test_shrinking_leaves_only_what_the_failure_needs():
    for plan in islice(filter(has_two_workers_and_a_kill, drawn("chaos", 64)), 4):
        small = shrink(plan, (), has_two_workers_and_a_kill)
        assert (small.workers, len(small.faults), len(small.steps), small.options) == (2, 1, 3, {})
        assert small.task_count <= 1


def test_a_failure_that_comes_and_goes_shrinks_without_an_error():
    luck = Random(1)
    plan = max(filter(has_two_workers_and_a_kill, drawn("chaos", 64)), key=lambda plan: len(plan.steps))
    small = shrink(plan, (), lambda plan: has_two_workers_and_a_kill(plan) and luck.random() < 0.3)
    assert has_two_workers_and_a_kill(small)
    assert len(codec.encode(small)) < len(codec.encode(plan))


def test_shrinking_ends_soon_when_nothing_fails_again():
    """The plan has a task that it never submits, so no choices give it back as it is."""
    plan, tried = Plan(2, (Open(), Submit(1, (Task(), Task("raise"))), Exit())), []
    assert shrink(plan, (), lambda plan: bool(tried.append(plan))) == plan
    assert 2 < len(tried) < 50


def test_the_last_pass_lowers_what_cannot_be_lowered_alone():
    plan = Plan(4, (Open(), Submit(1), Submit(4), Exit()))
    small = shrink(plan, (), lambda plan: len(plan.batches) == 2 and plan.batches[1].count == plan.workers > 1)
    assert (small.workers, small.task_count) == (2, 3)


def test_an_option_is_left_out_before_anything_else():
    plan = Plan(2, (Open(), Submit(3), Exit()), options={"method": "slow", "pinned": 1})
    tried = []
    next(Shrinker(plan, ["pinned"], tried.append).steps())
    assert [(each.workers, each.steps, each.options) for each in tried] == [(2, plan.steps, {"pinned": 1})]


def failing_versions(plan, subject, fails):
    versions = []
    campaign = Campaign.of(load_scenario("calls"), subject, [])
    list(shrinking(plan, campaign, lambda each: fails(each) and not versions.append(each), polishes=False))
    return versions


@pytest.mark.parametrize("needed", [None, "quick", "slow"])
def test_it_shrinks_under_the_quick_options_and_keeps_them_only_if_needed(needed):
    subject = Subject("any", "", options={"method": ["quick", "slow"]}, quick_options={"method": "quick"})
    plan = Plan(3, (Open(), Submit(9), Submit(9), Exit()), options={"method": needed or "slow"})
    *earlier, last = failing_versions(
        plan, subject, lambda each: each.task_count > 1 and needed in (None, each.options.get("method"))
    )
    assert {each.options["method"] for each in earlier} == {needed or "quick"}
    assert (last.task_count, last.options.get("method")) == (2, needed)


@pytest.mark.parametrize(("offers", "initializer"), [(["initializer"], "raises"), ([], "none")])
def test_an_initializer_that_raises_is_simpler_than_kills_at_birth(offers, initializer):
    plan = next(each for each in drawn("bad-start", 20) if each.faults and each.initializer == "none")
    last = failing_versions(plan, Subject("any", "", offers=offers), lambda each: each.dooms_newborns)[-1]
    assert (last.initializer, bool(last.faults)) == (initializer, not offers)
