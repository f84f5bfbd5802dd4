from collections import Counter
from unittest.mock import Mock

import pytest

from forkcheck.search.turns import Turns


def source_of(weight, seconds=1):
    return Mock(seconds=seconds, **{"campaign.scenario.weight": weight})


def taken(sources, count, *, by_runs=False, ends=True):
    turns = Turns(sources, by_runs=by_runs)
    for _ in range(count):
        yield (source := turns.ranked()[0])
        turns.begin(source)
        if ends:
            turns.end(source, source.seconds)


@pytest.mark.parametrize(("by_runs", "runs"), [(False, [90, 10]), (True, [75, 25])])
def test_sources_share_the_time_or_else_the_runs_by_weight(by_runs, runs):
    sources = [source_of(3), source_of(1, seconds=3)]
    counts = Counter(taken(sources, 100, by_runs=by_runs))
    assert [counts[source] for source in sources] == pytest.approx(runs, abs=1)


@pytest.mark.parametrize("seconds", [0.1, 20])
def test_a_weighty_source_goes_first_however_slow_the_pool(seconds):
    light, weighty = source_of(1, seconds), source_of(20, seconds)
    assert set(taken([light, weighty], 8)) == {weighty}


def test_jobs_that_start_together_do_not_all_take_one_source():
    sources = [source_of(1), source_of(1)]
    assert Counter(taken(sources, 6, ends=False)) == dict.fromkeys(sources, 3)
