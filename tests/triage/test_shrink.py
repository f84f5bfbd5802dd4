from itertools import islice
from random import Random
from typing import get_args

from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.contract import Subject, Use
from forkcheck.model.plan import Exit, Open, Plan, Submit, Task
from forkcheck.model.scenario import load_scenario
from forkcheck.search.plans import plans
from forkcheck.triage.shrink import Shrinker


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
