import json
import shutil
from typing import get_args

import pytest

import forkcheck
from forkcheck.model import features
from forkcheck.model.contract import Subject, Use
from forkcheck.model.scenario import load_scenario
from forkcheck.search.ablation import without
from forkcheck.search.campaign import Campaign
from forkcheck.search.plans import plans

MIXED = """
workers = 2
targets = ["exactly-once"]

[load]
batches = 1
tasks = [1, 3]
kinds = ["return", "return", "raise"]
payload = ["0B", "400kB"]
gap = "0ms"
pause = "0ms"
uses = ["threads"]
"""


def search(seed, **settings):
    return forkcheck.run("mixed.toml", seed=seed, runs=25, out="out", **settings).summary


@pytest.fixture
def accepted(project):
    def accept(bug):
        project.write("mixed.toml", MIXED)
        project.break_pool(bug)
        assert search(1).verdict == "fail"
        changes = forkcheck.accept("out")
        project.write("pyproject.toml", f'baseline = "{changes.path}"\n', "a")
        return changes.added

    return accept


def test_a_baseline_holds_on_another_seed_and_checkout_and_tells_of_a_fix(project, accepted, monkeypatch, cli):
    (entry,) = accepted("raise")
    assert str(project.root) not in (project.root / "forkcheck-baseline.json").read_text()
    shutil.copytree(project.root, project.root / "clone", ignore=shutil.ignore_patterns("clone", "out"))
    project.break_pool()
    monkeypatch.chdir("clone")
    summary = search(2)
    assert (summary.verdict, summary.findings, summary.failed_runs) == ("pass", [], 0)
    assert summary.accepted[0].runs == summary.invariants["exactly-once"].accepted > 0

    monkeypatch.chdir(project.root)
    result = cli("run", "small.toml", "--runs", 2, "--out", "out")
    assert result.returncode == 0
    assert f"FIXED {entry.id}" in result.stdout
    assert f"removed as fixed {entry.id}" in cli("accept", "out").stdout
    assert json.loads((project.root / "forkcheck-baseline.json").read_text())["accepted"] == []


@pytest.mark.parametrize(("known", "new"), [("raise", "threads"), ("large", "raise")])
def test_another_bug_with_the_same_symptom_is_not_hidden(project, accepted, known, new):
    """A large payload is no cause by name, so every failing plan holds all the causes of that entry."""
    accepted(known)
    project.break_pool(known, new)
    summary = search(2)
    assert summary.verdict == "fail"
    assert [finding.causes for finding in summary.findings] == [[new]]
    assert summary.accepted[0].state == "present"


def test_a_baseline_is_about_one_pool(project, accepted):
    accepted("always")
    assert search(2).verdict == "pass"
    shutil.copy("flawed.py", "other.py")
    assert search(2, pool="other:Pool", contract={"helpers": 1}).verdict == "fail"


def test_accept_never_replaces_a_file_that_is_no_baseline(project):
    forkcheck.run("small.toml", runs=1, out="out")
    project.write("notes.json", '{"mine": 1}')
    with pytest.raises(forkcheck.UsageError, match="not a baseline"):
        forkcheck.accept("out", baseline="notes.json")
    assert (project.root / "notes.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize("scenario", ["calls", "chaos", "bad-start"])
def test_every_cause_can_be_taken_out_of_a_plan(scenario):
    subject = Subject("any", "any", offers=list(get_args(Use)), options={"retries": [1]})
    for _, plan in zip(range(40), plans(Campaign.of(load_scenario(scenario), subject, []), 0), strict=False):
        assert features.causes(without(plan, features.causes(plan), ())) == set()
        assert without(plan, set(), ()) == plan
