from itertools import islice

import pytest

import forkcheck
from forkcheck.config import Campaign
from forkcheck.model.contract import Subject
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.model.verdict import Result
from forkcheck.report.progress import Progress
from forkcheck.search.corpus import Corpus
from forkcheck.search.plans import plans
from forkcheck.search.sources import Guided


def campaign_of(name):
    return Campaign.of(load_scenario(name), Subject("any", ""), [])


def trials(source, *, is_novel):
    while True:
        yield (trial := source.take())
        source.ended(trial, Result({}, [], [], is_novel=is_novel))


def test_with_nothing_novel_it_gives_the_drawn_plans():
    campaign = campaign_of("chaos")
    taken = islice(trials(Guided(campaign, 1), is_novel=False), 30)
    assert [trial.plan for trial in taken] == list(islice(plans(campaign, 1), 30))


@pytest.mark.parametrize("name", [name for name in built_in() if not campaign_of(name).is_aimed_only])
def test_variations_are_valid_plans_and_leave_the_fresh_ones_their_order_and_four_turns_in_five(name):
    campaign = campaign_of(name)
    taken = list(islice(trials(Guided(campaign, 1), is_novel=True), 60))
    fresh = [trial.plan for trial in taken if trial.lot is not None]
    assert 48 <= len(fresh) < 55
    assert fresh == list(islice(plans(campaign, 1), len(fresh)))


@pytest.mark.parametrize(("bound", "is_guided"), [({"time": "2m"}, True), ({"runs": 3}, False)])
def test_only_a_search_that_is_bounded_by_time_keeps_plans(project, monkeypatch, bound, is_guided):
    kept = []
    monkeypatch.setattr(Corpus, "keep", lambda _, drawing: kept.append(drawing))

    class ThreeRuns(Progress):
        def advanced(self, summary):
            if summary.runs >= 3:
                raise KeyboardInterrupt

    summary, _ = forkcheck.run("small.toml", progress=ThreeRuns(), **bound)
    assert summary.lines.ran and bool(kept) == is_guided
