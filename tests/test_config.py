import pytest

import forkcheck
from forkcheck.config import project_settings


def test_a_named_profile_overrides_the_table_and_takes_a_fresh_seed(project):
    project.write("pyproject.toml", "seed = 7\nruns = 5\n", "a")
    nightly = project_settings("nightly")
    assert (nightly.seed, nightly.runs, nightly.time, nightly.pool) == (None, None, 600, "flawed:Pool")
    fallback = project_settings(fallback="quick")
    assert (fallback.seed, fallback.runs) == (7, 5)


def test_users_change_and_add_profiles(project):
    project.write("pyproject.toml", "profiles.quick.runs = 9\nprofiles.own = {time = 3, contract.overlap = 1}\n", "a")
    quick, own = project_settings("quick"), project_settings("own")
    assert (quick.runs, quick.seed, quick.time) == (9, 0, None)
    assert (own.time, own.contract) == (3, {"helpers": 1, "overlap": 1})


def test_paths_start_from_the_project_in_any_subfolder(project, monkeypatch):
    project.write("pyproject.toml", 'baseline = "known.json"\nscenarios = ["small.toml", "steady"]\n', "a")
    (project.root / "deep").mkdir()
    monkeypatch.chdir("deep")
    settings = project_settings()
    assert settings.baseline == str(project.root / "known.json")
    assert settings.scenarios == (str(project.root / "small.toml"), "steady")


@pytest.mark.parametrize(
    ("table", "keywords", "message"),
    [
        ("", {"profile": "quik"}, "did you mean 'quick'"),
        ("", {"shard": "0/2"}, "should read I/N"),
        ("", {"shard": "3/2"}, "should read I/N"),
        ("", {"options": {"context": object()}}, "option context is not plain data"),
        ("", {"baseline": "missing.json"}, "cannot read missing.json"),
        ("", {"baseline": "small.toml"}, "small.toml is not complete JSON"),
        ("profiles = 3", {}, "profiles"),
        ("profiles.own.rusn = 3", {}, "profile own: unknown key 'rusn'"),
        ('profiles.own.profile = "quick"', {}, "cannot name another profile"),
    ],
)
def test_wrong_settings_are_named_and_leave_no_report(project, table, keywords, message):
    project.write("pyproject.toml", table, "a")
    with pytest.raises(forkcheck.UsageError, match=message):
        forkcheck.run("steady", **keywords)
    assert not (project.root / "reports").exists()


def test_no_keyword_is_passed_over(project):
    assert list(forkcheck.run(scenarios=["small.toml"], runs=1, out="out").summary.scenarios) == ["small"]
    with pytest.raises(forkcheck.UsageError, match="unknown key 'pool'; did you mean 'pools'"):
        forkcheck.experiment(pool="futures")


def test_a_refused_folder_keeps_its_earlier_report(project):
    forkcheck.run("small.toml", runs=1, out="out")
    project.write("out/results.csv", "mine")
    with pytest.raises(forkcheck.UsageError, match="not forkcheck's to replace"):
        forkcheck.experiment(pools=["futures"], out="out")
    assert project.summary("out")["command"] == "run"


def test_the_contract_of_a_project_with_no_pool_holds_for_every_command(project):
    project.write("pyproject.toml", "")
    project.write("wide.py", "import multiprocessing\ndef Pool(workers): return multiprocessing.Pool(workers + 1)")
    found = forkcheck.run("small.toml", pool="wide:Pool", runs=1, seed=0, out="out")
    assert found.summary.findings[0].invariant == "max-workers"
    project.write("pyproject.toml", "[tool.forkcheck]\ncontract.overlap = 1")
    assert forkcheck.replay(found.folder / found.summary.findings[0].replay).summary.verdict == "pass"
    assert forkcheck.watch(["sh", "-c", "sleep 0.2 & sleep 0.2 & wait"], max_workers=1).summary.verdict == "pass"
