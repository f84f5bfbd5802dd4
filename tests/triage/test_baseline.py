import json
import math
import shutil
from collections import defaultdict
from itertools import cycle
from pathlib import Path
from typing import get_args

import pytest

import forkcheck
from forkcheck.config import Campaign
from forkcheck.model import codec, features
from forkcheck.model.baseline import Entry
from forkcheck.model.contract import Contract, Subject, Use
from forkcheck.model.history import History
from forkcheck.model.plan import Cancel, Collect, Exit, Open, Plan, Submit, Task
from forkcheck.model.scenario import load_scenario
from forkcheck.model.summary import Rate
from forkcheck.model.verdict import Breach, Result, Verdict
from forkcheck.search.plans import plans
from forkcheck.triage.ablation import without
from forkcheck.triage.baseline import Baseline
from forkcheck.triage.failure import Failure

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
HANGING = """
import queue, threading, forkpool

class Pool(forkpool.Pool):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        if self.submitted > 1:
            {in_submit}
        return super().submit(*arguments)

    def shutdown(self, *arguments, **keywords):
        {before_shutdown}
        super().shutdown(*arguments, **keywords)
        {after_shutdown}

def old_bug(): threading.Event().wait()
def new_bug(): queue.SimpleQueue().get()
"""


@pytest.fixture(autouse=True)
def few_replays(monkeypatch):
    monkeypatch.setattr("forkcheck.triage.minimize._MOST_REPLAYS", 4)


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
@pytest.mark.long
def test_another_bug_with_the_same_symptom_is_not_hidden(project, accepted, known, new):
    """A large payload is no cause by name, so every failing plan holds all the causes of that entry."""
    accepted(known)
    project.break_pool(known, new)
    summary = search(2)
    assert summary.verdict == "fail"
    assert [finding.causes for finding in summary.findings] == [[new]]
    assert summary.accepted[0].state == "present"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"after_shutdown": "old_bug()"}, {"after_shutdown": "old_bug()", "in_submit": "new_bug()"}),
        ({"before_shutdown": "old_bug()"}, {"before_shutdown": "old_bug()", "in_submit": "new_bug()"}),
        ({"after_shutdown": "old_bug()"}, {"after_shutdown": "new_bug()"}),
    ],
    ids=["shrinks to the old", "the pool's thread waits alike", "takes the old one's plan"],
)
@pytest.mark.long
def test_a_new_hang_does_not_pass_for_an_accepted_one(project, old, new):
    def search_with(bugs, **settings):
        project.write("flawed.py", HANGING.format_map(defaultdict(lambda: "pass", bugs)))
        return forkcheck.run("small.toml", seed=1, runs=3, contract={"patience": 1}, out="out", **settings).summary

    project.write("small.toml", (project.root / "small.toml").read_text().replace("[1, 3]", "2"))
    search_with(old)
    baseline = forkcheck.accept("out").path
    assert search_with(old, baseline=baseline).findings == []
    assert any("new_bug" in finding.breach.site for finding in search_with(new, baseline=baseline).findings)


@pytest.mark.parametrize(
    ("with_them", "without_them", "is_accepted"),
    [("F", ".", False), ("FF.", ".", False), ("F", "?.", False), ("F...", ".", True), ("FF.", "...F", True)],
)
def test_a_race_that_needs_further_causes_is_new(with_them, without_them, is_accepted):
    """Each letter is a run: F fails, a dot passes, and in ? a fault does not fire."""
    old = Plan(1, (Open(), Submit(1, (Task("sigkill"),)), Collect(), Exit()))
    new = Plan(1, (*old.steps[:2], Cancel(), *old.steps[2:]))
    results = {
        "F": Result({"exactly-once": Verdict("fail", {}, Breach("lost", "", 0))}, [], []),
        ".": Result({"exactly-once": Verdict("pass")}, [], []),
        "?": Result({"exactly-once": Verdict("pass")}, [], [], "fault did not fire"),
    }
    told = {"id": "", "pool": "", "text": "", "steps": [], "sites": [""], "causes": ["worker-death"]}
    baseline = Baseline([Entry(invariant="exactly-once", kind="lost", replays=Rate(), plan=old, **told)])
    results["F"].history = codec.encode(History(new, Contract()))
    failure = Failure(Campaign.of(load_scenario("steady"), Subject("", ""), []), new, "exactly-once", results["F"])
    letters = {True: cycle(with_them), False: cycle(without_them)}
    assert baseline.accepts(failure, lambda order: results[next(letters[order.plan == new])], math.inf) == is_accepted


@pytest.mark.long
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


@pytest.mark.long
def test_accept_takes_one_finding_and_a_note(project, cli):
    project.write("mixed.toml", MIXED)
    project.break_pool("raise", "threads")
    first, second = search(2).findings
    assert cli("accept", f"out/{first.replay}", "--note", "reported upstream").returncode == 0
    [entry] = json.loads((project.root / "forkcheck-baseline.json").read_text())["accepted"]
    assert entry["note"] == "reported upstream"
    assert [each.causes for each in search(2, baseline="forkcheck-baseline.json").findings] == [second.causes]


def test_a_baseline_of_the_first_release_still_accepts_its_finding(workdir):
    load = '{batches = 1, tasks = 1, payload = "0B", uses = ["map"]}'
    (workdir / "map.toml").write_text(f'workers = 1\nload = {load}\nfaults = {{kinds = ["sigkill"], count = 1}}')
    old = Path(__file__).parents[1] / "model/formats/1/baseline.json"
    campaign = Campaign.of(load_scenario("map.toml"), Subject("", "", offers=["map"]), [])
    seed = next(seed for seed in range(50) if "map" in features.of(next(plans(campaign, seed))))
    summary = forkcheck.run("map.toml", pool="multiprocessing", runs=1, seed=seed, baseline=old).summary
    assert (summary.accepted[0].runs, summary.findings) == (1, [])
