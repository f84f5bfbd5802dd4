from collections import Counter

import pytest

import forkcheck
from forkcheck.model import codec
from forkcheck.search.gate import Gate


@pytest.fixture
def trials_of(project, monkeypatch):
    """Runs a search, and returns its summary and its trials."""
    taken, run = [], Gate._run

    def watched(self, supervisor, source, trial):
        taken.append(trial)
        return run(self, supervisor, source, trial)

    monkeypatch.setattr(Gate, "_run", watched)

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


def test_shards_share_no_shot(trials_of):
    first, second = (
        {codec.encode(trial.plan) for trial in trials_of("aimed", runs=25, shard=shard)[1] if trial.shot}
        for shard in ("1/2", "2/2")
    )
    assert first and second and first.isdisjoint(second)
