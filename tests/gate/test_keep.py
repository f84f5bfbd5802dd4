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
    project.write("mine.json", "[]")
    result = cli("keep", finding, "--to", "mine.json")
    assert (result.returncode, (project.root / "mine.json").read_text()) == (2, "[]")


def test_a_pool_outside_the_project_is_refused(project, finding):
    project.write("inner/pyproject.toml", "")
    with pytest.raises(forkcheck.UsageError, match="another checkout would lack it"):
        forkcheck.keep(finding, to="inner/tests")
