"""Slow options get a fifth of a search's time, and no more."""

from collections import Counter
from itertools import islice
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.model.contract import Subject
from forkcheck.model.scenario import load_scenario
from forkcheck.search.pacing import Pace, Paced
from forkcheck.search.plans import plans
from forkcheck.search.sources import Guided

PASSED = SimpleNamespace(breaches={}, is_novel=False)


def seconds_by_method(costs, runs):
    subject = Subject("any", "", options={"method": ["a", "b"]})
    spent = Counter()
    source = Paced(Guided(Campaign.of(load_scenario("shutdown"), subject, []), 1), Pace(), spent.total)
    for _ in range(runs):
        trial = source.take()
        method = trial.plan.options.get("method")
        spent[method] += costs[method]
        source.ended(trial, PASSED)
    return spent


@pytest.mark.parametrize("costs", [{None: 1, "a": 10, "b": 10}, {None: 5, "a": 1, "b": 5}])
def test_slow_options_share_a_fifth_of_the_time(costs):
    spent = seconds_by_method(costs, 120)
    assert 0.15 < sum(seconds for method, seconds in spent.items() if costs[method] > 1) / spent.total() < 0.3
    assert spent.keys() == costs.keys()


def test_nothing_is_passed_over_where_options_cost_much_the_same():
    even, uneven = (seconds_by_method({None: 1, "a": 1, "b": cost}, 50) for cost in (1, 2))
    assert uneven == even | Counter(b=2 * even["b"])


def test_a_slow_plan_gets_the_quick_options_and_is_not_passed_over():
    subject = Subject("any", "", options={"method": ["a", "b"]}, quick_options={"method": "a"})
    campaign, pace = Campaign.of(load_scenario("shutdown"), subject, []), Pace()
    drawn = list(islice(plans(campaign, 1), 10))
    for options, seconds in (({}, 9), ({"method": "a"}, 1), ({"method": "b"}, 9)):
        pace.add(replace(drawn[0], options=options), seconds)
    source = Paced(Guided(campaign, 1), pace)
    taken = [source.take().plan for _ in drawn]
    assert [(plan.task_count, plan.options) for plan in taken] == [(plan.task_count, {"method": "a"}) for plan in drawn]
