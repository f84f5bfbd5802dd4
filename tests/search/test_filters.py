from collections import Counter

import pytest
from msgspec.structs import replace

import forkcheck
from forkcheck.model import codec
from forkcheck.model.contract import Subject
from forkcheck.model.summary import Summary
from forkcheck.modes import search as searching
from forkcheck.report.merge import combine
from forkcheck.report.shortfalls import shortfalls
from forkcheck.search.engine import Engine

SLOW = """
import time
import forkpool

class Pool:
    def __init__(self, workers):
        self.pool = forkpool.Pool(workers)
        self.shutdown = self.pool.shutdown

    def submit(self, *arguments):
        time.sleep(0.002)
        return self.pool.submit(*arguments)
"""


@pytest.fixture
def trials_of(project, monkeypatch):
    """Runs a search, and returns its summary and its trials."""
    taken, run = [], Engine._try

    def watched(self, source, trial, perform):
        taken.append(trial)
        return run(self, source, trial, perform)

    monkeypatch.setattr(Engine, "_try", watched)

    def search(*scenarios, **settings):
        taken.clear()
        return forkcheck.run(*scenarios, seed=3, out="out", **settings).summary, list(taken)

    return search


def test_shards_partition_the_plans_of_the_whole(project, trials_of):
    project.write("other.toml", (project.root / "small.toml").read_text().replace("workers = 2", "workers = [1, 3]"))
    plans = {}
    for shard in (None, "1/2", "2/2"):
        summary, trials = trials_of("small.toml", "other.toml", runs=13, shard=shard)
        plans[shard] = Counter(codec.encode(trial.plan) for trial in trials)
        assert summary.shards == ([shard] if shard else [])
    assert plans["1/2"] + plans["2/2"] == plans[None]
    assert min(plans["1/2"].total(), plans["2/2"].total()) >= 5


def test_shards_share_no_aimed_fault(trials_of):
    first, second = (
        {codec.encode(trial.plan) for trial in trials_of("aimed", runs=25, shard=shard)[1] if trial.aimed}
        for shard in ("1/2", "2/2")
    )
    assert first and second and first.isdisjoint(second)


def test_a_lost_shard_is_no_pass(project, cli):
    for pool, shard in (("forkpool", "1/2"), ("futures", "2/2")):
        assert forkcheck.run("small.toml", pool=pool, runs=2, shard=shard, out=pool).summary.verdict == "pass"
    for folders in (["forkpool"], ["forkpool", "futures"]):
        done = cli("report", *folders)
        assert (done.returncode, "no report of shard 2/2 was given for forkpool" in done.stdout) == (3, True)
    assert project.summary("forkpool")["verdict"] == "pass"


@pytest.mark.parametrize(("fired", "verdict"), [("kill-idle", "pass"), ("kill-busy", "inconclusive")])
def test_shards_fire_the_faults_between_them(fired, verdict):
    def shard(name, fired):
        part = Summary(command="run", subject=Subject("", ""), shards=[name], required=["kill-busy", "kill-idle"])
        part.exercised = {fired: 1}
        return replace(part, reasons=shortfalls([part]))

    merged = combine([shard("1/2", "kill-busy"), shard("2/2", fired)], whole=True)
    assert (merged.verdict, merged.reasons) == (verdict, ["no run exercised kill-idle"] * (verdict != "pass"))


def test_a_gate_cuts_down_a_backlog_that_is_too_slow_and_says_so(project, monkeypatch):
    monkeypatch.setattr(searching, "_BACKLOG_SECONDS", 1)
    project.write("flawed.py", SLOW)
    monkeypatch.setattr(searching, "built_in", lambda: {"backlog": None})
    summary = forkcheck.run(runs=6, seed=0, out="out").summary
    assert summary.invariants["no-hang"].passed == summary.runs == 6 - summary.doubts["out of time"] >= 2
