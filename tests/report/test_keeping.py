import json

import pytest

import forkcheck


@pytest.fixture
def finding(project):
    """It takes no results, so on a sound pool its plan gives exactly-once nothing to count."""
    steps = [{"call": "open"}, {"call": "submit"}, {"call": "exit"}]
    saved = {
        "format": 1,
        "pool": f"{project.root}/flawed.py:Pool",
        "python": "/nowhere/python",
        "folder": str(project.root),
        "contract": {"helpers": 1},
        "invariant": "exactly-once",
        "replays": {"failed": 20, "tried": 20},
        "plan": {"workers": 1, "steps": steps},
    }
    project.write("finding.json", json.dumps(saved))
    return project.root / "finding.json"


def test_a_regression_holds_nothing_of_this_machine_and_passes_after_the_fix(project, finding):
    path = forkcheck.keep(finding)
    kept = json.loads(path.read_text())
    assert (kept["pool"], kept["python"], kept["folder"], kept["folders"]) == ("flawed.py:Pool", None, "", ["."])
    assert forkcheck.keep(finding) == path
    assert forkcheck.replay(path, out="out").summary.verdict == "pass"


def test_keep_replaces_no_other_file(project, finding, cli):
    project.write("mine.forkcheck.json", "[]")
    result = cli("keep", finding, "--to", "mine.forkcheck.json")
    assert (result.returncode, (project.root / "mine.forkcheck.json").read_text()) == (2, "[]")


def test_keep_refuses_a_name_that_pytest_would_pass_over(finding):
    with pytest.raises(forkcheck.UsageError, match="pytest would not collect"):
        forkcheck.keep(finding, to="hang.json")


def test_runs_that_prove_nothing_do_not_make_a_replay_sure(finding, monkeypatch):
    fair = iter([True])
    monkeypatch.setattr("forkcheck.search.sources.clears", lambda *_: next(fair, False))
    summary = forkcheck.replay(forkcheck.keep(finding), out="out").summary
    assert (summary.verdict, summary.runs) == ("inconclusive", 9)


def test_a_pool_outside_the_project_is_refused(project, finding):
    project.write("inner/pyproject.toml", "")
    with pytest.raises(forkcheck.UsageError, match="another checkout would lack it"):
        forkcheck.keep(finding, to="inner/tests")
