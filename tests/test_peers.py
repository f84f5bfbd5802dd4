"""The adapters for other people's pools, and the ways to bring one's own."""

import itertools
import json
import os
import venv
from pathlib import Path
from typing import get_args

import pytest

from forkcheck.config import Campaign
from forkcheck.driver.adapters._batching import MapAdapter
from forkcheck.model import codec, features
from forkcheck.model.contract import Contract, Subject, Use
from forkcheck.model.faults import Anchor, Fault, Signal
from forkcheck.model.plan import (
    Cancel,
    Collect,
    Exit,
    Meet,
    Open,
    Plan,
    Reload,
    Resize,
    Settle,
    Shutdown,
    Submit,
    Task,
)
from forkcheck.model.scenario import load_scenario
from forkcheck.model.summary import Rate, Replay
from forkcheck.model.units import SignalName
from forkcheck.search.plans import plans

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "adapter" / "jobs_adapter.py"
MIXED = (Task(argument_bytes=100_000, result_bytes=100_000), Task("raise"))
BLOCK, CRASH = (Task("block"),), (Task("sigkill"),)
MAPS = [Submit(5, via=via, chunk=2) for via in ("map", "imap", "imap-unordered")]


@pytest.fixture
def replay(cli, workdir):
    """Runs one plan of two workers once, and returns the summary."""

    def run(pool, *steps, invariant="exactly-once", env=None, **setup):
        plan = Plan(2, (Open(), *steps, Exit()), **setup)
        codec.write_json(workdir / "plan.json", Replay(pool=pool, invariant=invariant, replays=Rate(), plan=plan))
        done = cli("replay", "plan.json", "--times", 1, "--out", "out", env=env)
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return json.loads((workdir / "out" / "summary.json").read_text())

    return run


def passed(summary):
    assert summary["findings"] == []
    return {name for name, tally in summary["invariants"].items() if tally["verdict"] == "pass"}


@pytest.mark.parametrize(
    "pool", ["loky", "pebble", "mpire", "billiard", "gunicorn", "deadpool:Deadpool", f"{EXAMPLE}:JobsAdapter"]
)
def test_a_pool_passes_a_plain_load(replay, pool):
    summary = replay(pool, Meet(), Submit(6, MIXED), Shutdown(), Collect(), Settle())
    assert passed(summary) == {"max-workers", "no-zombies", "no-orphans", "exactly-once", "no-hang", "parallel"}


MAP_COUNTS = {"loky": 1, "pebble": 1, "mpire": 3, "billiard": 3, "gunicorn": 0}
CALLS = {
    "loky": [Resize(3), Meet(), Submit(1, BLOCK), Shutdown("kill")],
    "pebble": [Submit(1, BLOCK, timeout_ms=10), Collect(), Submit(1, BLOCK), Cancel(running=True), Shutdown()],
    "mpire": [Meet(), Shutdown()],
    "billiard": [Resize(3), Meet(), Shutdown()],
    "gunicorn": [Resize(3), Reload(), Resize(4), Meet(), Resize(1), Shutdown("kill")],
}


@pytest.mark.parametrize("pool", CALLS)
def test_an_adapter_makes_its_pools_own_calls(replay, pool):
    steps = [*MAPS[: MAP_COUNTS[pool]], Submit(4, MIXED, callback="quick"), Collect(), *CALLS[pool]]
    summary = replay(pool, *steps, initializer="quick")
    assert {"exactly-once", "no-hang"} <= passed(summary)
    assert set(summary["exercised"]) >= set().union(*(step.features for step in steps))


@pytest.mark.parametrize(
    ("pool", "options", "answer"),
    [
        ("loky", {"start_method": "fork"}, "prompt refusals"),
        ("gunicorn", {}, "meetings after faults"),
        ("gunicorn", {"worker_class": "gthread"}, "meetings after faults"),
    ],
)
def test_a_crash_costs_what_the_contract_says(replay, pool, options, answer):
    summary = replay(pool, Submit(1, CRASH), Collect(), Settle(), Meet(), Shutdown(), options=options)
    assert "recovers" in passed(summary)
    assert list(summary["invariants"]["recovers"]["exercised"]) == [answer]


def test_gunicorn_recycles_its_workers(replay):
    summary = replay("gunicorn", Submit(4), Collect(), Settle(), options={"max_requests": 1}, faults=(_kill_owner(2),))
    assert "exactly-once" in passed(summary)
    assert summary["invariants"]["max-workers"]["exercised"]["worker births"] >= 4


def test_gunicorn_dies_with_its_owner_and_leaves_no_file(replay, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    summary = replay("gunicorn", Meet(), Settle(), faults=(_kill_owner(1),), env=environment)
    assert "no-orphans" in passed(summary)
    assert "kill-owner" in summary["exercised"]
    assert list(scratch.iterdir()) == []


def _kill_owner(step):
    return Fault("kill-owner", "idle", Signal(SignalName("SIGKILL")), Anchor("return", step), target="owner")


@pytest.mark.parametrize(("option", "cause"), [("wokers=2", "wokers"), ("worker_class=nonesuch", "nonesuch")])
def test_a_wrong_setting_of_gunicorn_is_a_usage_error(cli, option, cause):
    done = cli("run", "steady", "--pool", "gunicorn", "--option", option, "--runs", 1)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_missing_library_says_what_to_install(cli, workdir):
    venv.create(workdir / "bare", symlinks=True)
    done = cli("run", "--pool", "pebble", "--python", "bare", "--runs", 1)
    assert done.returncode == 2
    assert "-m pip install pebble" in " ".join(done.stderr.split())


def test_the_example_pool_is_caught_leaving_orphans(replay):
    fault = Fault("kill-owner", "running", Signal(SignalName("SIGKILL")), Anchor("task-start", 1), target="owner")
    summary = replay(f"{EXAMPLE}:JobsAdapter", Submit(1, BLOCK), Collect(), faults=(fault,), invariant="no-orphans")
    assert [finding["invariant"] for finding in summary["findings"]] == ["no-orphans"]


class OnlyMaps(MapAdapter):
    def run_map(self, via, function, items, chunk):
        self.maps = [*getattr(self, "maps", []), len(items)]
        return map(function, items[:3])


def test_a_pool_with_only_a_map_gives_each_task_its_own_outcome():
    adapter = OnlyMaps()
    handles = [adapter.submit(int, text) for text in ("1", "x", "3", "4")]
    assert [adapter.result(handles[0]), adapter.result(handles[2])] == [1, 3]
    with pytest.raises(ValueError, match="'x'"):
        adapter.result(handles[1])
    with pytest.raises(LookupError, match="no result"):
        adapter.result(handles[3])
    assert adapter.maps == [4]


def drawn(scenario, count, seed=1, **subject):
    campaign = Campaign.of(load_scenario(scenario), Subject("pool", "", offers=list(get_args(Use)), **subject), [])
    return campaign, list(itertools.islice(plans(campaign, seed), count))


def used(plan):
    return features.of(plan)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_first_plans_reach_every_kind_of_task_and_fault(seed):
    campaign, first = drawn("calls", 21, seed)
    assert set().union(*map(used, first)) >= set(campaign.task_kinds)
    campaign, first = drawn("worker-crash", 12, seed)
    faults = {fault.kind for plan in first for fault in plan.faults}
    crashes = {kind for plan in first for batch in plan.batches for kind in batch.kinds}
    assert faults | crashes >= set(campaign.scenario.faults.kinds)


def test_a_use_is_never_drawn_with_an_option_that_rules_it_out():
    _, some = drawn("shutdown", 120, options={"fixed": [True]}, conflicts=[["fixed=True", "resize"]])
    seen = {frozenset(used(plan) & {"fixed=True", "resize"}) for plan in some}
    assert seen == {frozenset(), frozenset({"fixed=True"}), frozenset({"resize"})}


def test_the_manual_shows_the_example_and_explains_every_key_and_use():
    page = (ROOT / "docs" / "pools.md").read_text()
    assert EXAMPLE.read_text() in page
    assert [name for name in (*Contract.__struct_fields__, *get_args(Use)) if f"`{name}`" not in page] == []
