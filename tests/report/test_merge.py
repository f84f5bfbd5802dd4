import json
from pathlib import Path

import pytest

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.summary import Accepted, Coverage
from forkcheck.report import stored
from forkcheck.report.review import review


def test_merging_adds_up_runs_and_joins_the_same_finding(report, history, with_zombie, cli):
    folders = report("a", history(), with_zombie), report("b", with_zombie), report("c", history())
    assert cli("report", *folders, "--out", "all").returncode == 1
    summary = stored.summary_in(Path("all"))
    assert (summary.runs, summary.failed_runs, summary.invariants["no-zombies"].failed) == (4, 2, 2)
    [finding] = summary.findings
    assert finding.runs == 2
    assert Path("all", finding.replay).read_bytes() == Path("a", finding.replay).read_bytes()
    assert Path("all/index.html").read_text().count('<figure class="timeline">') == 2


def test_the_findings_of_different_pools_stay_apart(report, with_zombie):
    report("parts/a", with_zombie, pool="one"), report("parts/b", with_zombie, pool="two")
    summary, folder = review(["parts"], "all")
    assert [finding.subject for finding in summary.findings] == ["one on CPython 3", "two on CPython 3"]
    assert [json.loads((folder / each.replay).read_text())["pool"] for each in summary.findings] == ["one", "two"]


def test_only_the_pool_that_failed_is_named_in_a_failure(report, history, with_zombie, cli):
    report("a", with_zombie, pool="flawed"), report("b", pool="unrun", targets=["no-hang"])
    report("c", history(), pool="sound", shards=["1/1"]), report("d", history(), pool="partial", shards=["1/2"])
    review(["a", "b"], "ab")
    assert "\nFAIL flawed on CPython 3 · 3 runs" in cli("report", "c", "ab", "d", "--out", "all").stdout
    pools = stored.summary_in(Path("all")).pools
    assert [(title.split()[0], pool.verdict, pool.runs) for title, pool in pools.items()] == [
        ("flawed", "fail", 1),
        ("unrun", "inconclusive", 0),
        ("partial", "inconclusive", 1),
        ("sound", "pass", 1),
    ]
    assert "FAIL</span> flawed on CPython 3</h1>" in Path("all/index.html").read_text()
    assert "unrun" not in Path("all/junit.xml").read_text()


def test_no_report_is_counted_twice(report, history):
    report("parts/a", history()), report("parts/b", history())
    Path("parts/latest").symlink_to("b")
    for _ in range(2):
        assert review(["parts", "parts/a"], "parts/all")[0].runs == 2


def test_an_inconclusive_part_is_not_outvoted(report, history):
    report("a", history()), report("b", history(), targets=["no-leaks"])
    assert review(["a", "b"], "all")[0].verdict == "inconclusive"


def test_one_shard_proves_a_target_for_another(report, history):
    report("a", history(), targets=["no-hang"], shards=["1/2"]), report("b", targets=["no-hang"], shards=["2/2"])
    assert stored.summary_in(Path("b")).verdict == "inconclusive"
    assert review(["a", "b"], "all")[0].verdict == "pass"


def test_a_missing_shard_is_no_pass(report, history):
    report("a", history(), shards=["1/3"]), report("b", history(), shards=["3/3"])
    summary, _ = review(["a", "b"], "all")
    assert (summary.verdict, summary.reasons) == (
        "inconclusive",
        ["no report of shard 2/3 was given for some-pool on CPython 3"],
    )


@pytest.mark.parametrize(("shards", "covered"), [([["1/2"], ["2/2"]], 7), ([[], []], 4)])
def test_coverage_adds_up_only_over_shards(report, history, shards, covered):
    for name, own, count in zip("ab", shards, (3, 4), strict=True):
        report(name, history(), command="sweep", shards=own, coverage={"idle": Coverage(10, count, {"kill": 1})})
    assert review(["a", "b"], "all")[0].coverage == {"idle": Coverage(10, covered, {"kill": 2})}


def test_an_accepted_finding_that_one_part_saw_is_not_fixed(report, history):
    for name, state, runs in (("a", "fixed", 0), ("b", "present", 2)):
        report(
            name, history(), accepted=[Accepted(id="x", pool="p", invariant="no-hang", text="", state=state, runs=runs)]
        )
    [entry] = review(["a", "b"], "all")[0].accepted
    assert (entry.state, entry.runs) == ("present", 2)


def test_one_report_is_rendered_again_in_place(report, with_zombie):
    folder = report("a", with_zombie)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    (folder / "index.html").unlink()
    assert review(["a"], None)[1] == folder
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before


def test_a_passing_history_that_breaks_an_invariant_becomes_a_finding(report, history, with_zombie):
    folder = report("a", history())
    (folder / "sample.history.json").write_bytes(codec.encode(with_zombie))
    summary, _ = review(["a"], None)
    assert (summary.verdict, [finding.invariant for finding in summary.findings]) == ("fail", ["no-zombies"])
    assert review(["a"], None)[0] == summary


def test_a_finding_that_its_history_does_not_bear_out_is_no_pass(report, history, with_zombie):
    folder = report("a", with_zombie)
    (folder / "findings/no-zombies-1.history.json").write_bytes(codec.encode(history()))
    summary, _ = review(["a"], None)
    assert (summary.verdict, summary.findings) == ("inconclusive", [])


def test_a_folder_cannot_lead_to_a_file_outside_it(report, history):
    folder = report("a", history())
    Path("secret.json").write_bytes((folder / "sample.history.json").read_bytes())
    (folder / "sample.history.json").unlink()
    (folder / "sample.history.json").symlink_to("../secret.json")
    with pytest.raises(UsageError, match=r"holds no file sample\.history\.json"):
        review(["a"], "all")


def test_wrong_folders_are_refused_and_nothing_is_lost(report, history, with_zombie):
    report("a", history()), report("b", with_zombie), report("earlier", history())
    Path("empty").mkdir()
    with pytest.raises(UsageError, match="one of the reports to merge"):
        review(["a", "b"], "a")
    with pytest.raises(UsageError, match="holds no report"):
        review(["a", "empty"], "earlier")
    with_zombie.events[-1].process = 99
    Path("b/findings/no-zombies-1.history.json").write_bytes(codec.encode(with_zombie))
    with pytest.raises(UsageError, match="not a whole history"):
        review(["a", "b"], "earlier")
    assert stored.summary_in(Path("earlier")).runs == stored.summary_in(Path("a")).runs == 1
