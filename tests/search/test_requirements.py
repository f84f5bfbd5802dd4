"""A pass needs each fault and call that the scenarios name."""

from itertools import islice

import forkcheck
from forkcheck import config
from forkcheck.config import Campaign
from forkcheck.model.contract import Subject
from forkcheck.model.scenario import built_in, load_scenario
from forkcheck.search.plans import plans
from forkcheck.search.requirements import required

KILLS = """
workers = 2
targets = ["no-hang"]
load = {batches = 1, tasks = 2, payload = "0B", uses = ["wait", "threads"]}
faults = {kinds = ["kill-busy", "kill-idle", "kill-owner"], count = 1}
"""


def test_a_bound_of_the_users_own_is_kept_and_what_it_left_out_is_named(project):
    project.write("kills.toml", KILLS)
    summary = forkcheck.run("kills.toml", runs=1, seed=0).summary
    assert (summary.verdict, summary.runs) == ("inconclusive", 1)
    [reason] = summary.reasons
    assert [name for name in summary.required if name in reason] == [
        name for name in ("kill-busy", "kill-idle", "kill-owner", "wait", "threads") if name not in summary.exercised
    ]


def test_a_stock_profile_goes_on_until_all_is_exercised(project, monkeypatch):
    monkeypatch.setitem(config._PROFILES, "quick", {"runs": 1, "seed": 0})
    project.write("kills.toml", KILLS)
    summary = forkcheck.check(scenario="kills.toml", out="out")
    assert summary.exercised.keys() >= {"kill-busy", "kill-idle", "kill-owner", "wait", "threads"}
    assert summary.runs < 12


def test_a_scenario_whose_only_kind_of_task_is_not_offered_is_no_pass(project):
    project.write("small.toml", (project.root / "small.toml").read_text().replace('"return"', '"nested"'))
    summary = forkcheck.run("small.toml", pool="multiprocessing", runs=2).summary
    assert (summary.verdict, summary.reasons) == ("inconclusive", ["no run exercised nested"])


def test_a_sweep_that_covers_nothing_is_no_pass(project):
    assert "the sweep covered no fault point" in forkcheck.sweep(runs=2).summary.reasons


def test_all_uses_means_those_that_fit_the_scenario():
    subject = Subject("any", "", offers=["map", "task-timeout", "kill-stubborn"])
    calls = {name: required(Campaign.of(load_scenario(name), subject, []), ()) for name in built_in()}
    assert calls["calls"] == subject.offers
    assert {"map", "kill-owner", "task-timeout"} <= set(calls["chaos"])
    assert calls["worker-crash"][-1:] == ["map"]
    assert calls["shutdown"] == []


def test_the_largest_scenario_gives_plans(project):
    project.write("huge.toml", 'load = {batches = 1, tasks = 1000000}\nfaults = {kinds = ["abort"], count = [0, 3]}')
    sample = islice(plans(Campaign.of(load_scenario("huge.toml"), Subject("any", ""), []), 0), 30)
    assert max(plan.task_count for plan in sample) > 1_000_000
