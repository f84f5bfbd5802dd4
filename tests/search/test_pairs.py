"""Every pair of features that can meet does so early, and only where the pool allows it."""

import json
from itertools import islice
from types import SimpleNamespace
from typing import get_args

import pytest

from forkcheck.config import Campaign
from forkcheck.model import features
from forkcheck.model.contract import Subject, Use
from forkcheck.model.pairs import Pairs, joint_pairs, pairs_of
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.search.menu import Menu
from forkcheck.search.plans import plans
from forkcheck.search.sources import sources_of


def campaign_of(name, **subject):
    subject = Subject("any", "", offers=list(get_args(Use)), **{"options": {"size": [1, 2]}} | subject)
    return Campaign.of(load_scenario(name), subject, [])


@pytest.mark.parametrize("name", built_in())
def test_every_possible_pair_is_in_one_of_the_first_plans(name):
    campaign = campaign_of(name)
    unmet = set() if campaign.is_aimed_only else Menu(campaign).pairs
    for plan in islice(plans(campaign, 1), 250):
        unmet -= pairs_of(features.exercisable(plan))
    assert unmet == set()


def test_the_scenarios_mix_what_bugs_need_together():
    assert {("shutdown-cancel", "unpicklable-argument"), ("large-payload", "size=1")} <= Menu(
        campaign_of("shutdown")
    ).pairs
    assert ("nested", "no-shutdown") in Menu(campaign_of("calls")).pairs


def test_a_conflict_also_holds_for_what_a_feature_brings_with_it():
    conflicts = [["size=1", "imap"], ["size=None", "busy-thread"], ["size=2", "callback"], ["drop", "fork"]]
    sample = list(islice(plans(campaign_of("calls", conflicts=conflicts), 1), 300))
    had = [features.of(plan) | {f"size={plan.options.get('size')}"} for plan in sample]
    for conflict in conflicts:
        assert not any(each.issuperset(conflict) for each in had)
        assert all(any(name in each for each in had) for name in conflict)


def test_a_task_that_ignores_sigterm_is_forced_down_only_where_that_is_offered():
    def is_forced_down(offers):
        campaign = Campaign.of(load_scenario("calls"), Subject("any", "", offers=offers), [])
        had = map(features.of, islice(plans(campaign, 1), 100))
        return any("ignore-term" in each and each & {"shutdown-kill", "no-shutdown"} for each in had)

    assert is_forced_down(["shutdown-kill", "kill-stubborn"])
    assert not is_forced_down(["shutdown-kill"])


def test_a_sweep_keeps_to_the_conflicts_too():
    campaign = campaign_of("places", conflicts=[["size=None", "resize"]])
    for source in sources_of(campaign, 1, endless=False):
        had = set()
        while trial := source.take():
            had |= features.of(trial.plan)
            source.ended(trial, SimpleNamespace(breaches={"no-hang": None}))
    assert had & {"resize", "cancel"} == {"cancel"}


def test_a_pool_is_never_smaller_than_it_can_be():
    assert min(plan.workers for plan in islice(plans(campaign_of("steady", fewest_workers=2), 1), 30)) == 2


def test_shards_share_their_pairs_and_other_searches_add_theirs():
    possible = pairs_of("abc")
    shards = [Pairs.of(possible, pairs_of("abx")), Pairs.of(possible, {("a", "b"), ("b", "c")})]
    joint = joint_pairs([*shards, None, Pairs.of(pairs_of("xy"), set())])
    assert [(each.covered, each.possible) for each in (*shards, joint)] == [(1, 3), (2, 3), (2, 4)]


def test_a_search_reports_the_pairs_that_met_in_its_runs(cli, workdir):
    (workdir / "few.toml").write_text(
        'workers = 1\nload = {kinds = ["return"], payload = "0B", uses = ["map", "drop"]}'
    )
    done = cli("run", "few.toml", "--runs", 6, "--seed", 1, "--out", "out")
    pairs = json.loads((workdir / "out" / "summary.json").read_text())["pairs"]
    # A pool is either dropped or shut down.
    assert (pairs["covered"], pairs["possible"]) == (5, 5)
    assert "pairs of features covered: 5 of 5" in done.stdout
