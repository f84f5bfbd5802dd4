from types import SimpleNamespace

from forkcheck.config import Campaign
from forkcheck.model import features
from forkcheck.model.contract import Subject
from forkcheck.model.plan import Collect, Exit, Open, Plan, Submit, Task
from forkcheck.model.scenario import load_scenario
from forkcheck.search.sources import Trial
from forkcheck.search.unmasking import Unmasked

FAILED = SimpleNamespace(breaches={"no-hang": None})


def test_a_failed_plan_runs_again_without_each_cause_as_that_becomes_known():
    kinds = ["unloadable-argument", "unloadable-result"]
    plan = Plan(1, (Open(), Submit(2, tuple(map(Task, kinds))), Collect(), Exit()))
    drawn = iter([Trial(plan, drawing=object())])
    campaign = Campaign.of(load_scenario("calls"), Subject("", ""), [])
    inner = SimpleNamespace(campaign=campaign, take=lambda: next(drawn, None), ended=lambda *_: None)
    known = set()
    source = Unmasked(inner, lambda plan: known & features.causes(plan))
    source.ended(source.take(), FAILED)
    assert source.take() is None
    known.add(kinds[0])
    again = source.take()
    assert features.harms(again.plan) == {kinds[1]}
    source.ended(again, FAILED)
    known.add(kinds[1])
    assert source.take() is None
