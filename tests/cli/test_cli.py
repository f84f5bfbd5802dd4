"""The main job, through the command line."""

import json
import sys
import venv

import pytest


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def failed(summary):
    return {finding["invariant"] for finding in summary["findings"]}


@pytest.mark.parametrize("pool", ["forkpool", "futures", "multiprocessing"])
def test_sound_pools_pass_steady(cli, workdir, pool):
    done = cli("run", "steady", "--pool", pool, "--runs", 12, "--seed", 1)
    assert done.returncode == 0, done.stdout
    assert done.stdout.startswith("seed 1\n")
    summary = summary_in(workdir / "reports" / "latest")
    assert (summary["verdict"], summary["runs"], summary["failed_runs"]) == ("pass", 12, 0)
    assert summary["invariants"]["exactly-once"]["exercised"]["outcomes"] > 12
    assert summary["invariants"]["recovers"]["verdict"] == "not-applicable"
    assert "kill-busy" in summary["not_exercised"]
    assert "kill-busy" in summary["left_out"]
    assert "reload" not in summary["not_exercised"]
    assert "kill-busy" not in done.stdout


def test_a_killed_worker_hangs_multiprocessing_and_the_replay_tells_pools_apart(cli, workdir):
    (workdir / "busy.toml").write_text('workers = 2\nload.tasks = 2\nfaults = {kinds = ["kill-busy"], count = 1}')
    done = cli("run", "busy.toml", "--pool", "multiprocessing", "--runs", 4, "--seed", 1, "--out", "out")
    assert done.returncode == 1
    finding = summary_in(workdir / "out")["findings"][0]
    assert finding["invariant"] == "no-hang"
    assert "every thread waits with no timeout" in finding["breach"]["text"]
    assert any("multiprocessing/pool.py:" in line for line in finding["breach"]["details"])
    replay = f"out/{finding['replay']}"
    assert f"forkcheck replay {replay}" in done.stdout
    assert cli("replay", replay).returncode == 1
    assert cli("replay", replay, "--pool", "forkpool", "--times", 3).returncode == 0


def test_a_killed_owner_leaves_the_orphans_of_futures(cli, workdir):
    (workdir / "kill.toml").write_text('workers = 2\nload.tasks = 2\nfaults = {kinds = ["kill-owner"], count = 1}')
    assert cli("run", "kill.toml", "--pool", "futures", "--runs", 3, "--seed", 1, "--out", "out").returncode == 1
    assert failed(summary_in(workdir / "out")) == {"no-orphans"}


def test_a_search_that_could_not_break_a_target_is_no_pass(cli, workdir):
    (workdir / "idle.toml").write_text('targets = ["recovers"]')
    done = cli("run", "idle.toml", "--runs", 2)
    assert done.returncode == 3
    assert "no run had a fair chance to break recovers" in done.stdout


def test_a_replay_whose_fault_does_not_fire_is_inconclusive(cli, workdir):
    fault = {
        "kind": "aimed-kill",
        "phase": "replying",
        "action": {"do": "signal", "signal": "KILL"},
        "anchor": {"event": "task-end", "step": 1},
        "point": {"side": "before", "syscall": "accept"},
    }
    steps = [{"call": call} for call in ("open", "submit", "collect", "shutdown", "exit")]
    plan = {"workers": 1, "steps": steps, "faults": [fault]}
    saved = {"format": 1, "pool": "futures", "invariant": "no-hang", "replays": {}, "plan": plan}
    (workdir / "miss.json").write_text(json.dumps(saved))
    done = cli("replay", "miss.json", "--times", 2)
    assert done.returncode == 3
    assert "fault did not fire" in done.stdout


def test_a_bare_interpreter_runs_the_driver_and_sees_nothing_else_of_ours(cli, workdir):
    venv.create(workdir / "bare", symlinks=True)
    (workdir / "mine.py").write_text(
        "import importlib.util, multiprocessing, sys\n"
        "def make(workers):\n"
        f"    assert sys.executable != {sys.executable!r} and not importlib.util.find_spec('psutil')\n"
        "    return multiprocessing.get_context('spawn').Pool(workers)\n"
    )
    (workdir / "small.toml").write_text('workers = 2\nload.tasks = 2\ntargets = ["exactly-once"]')
    for pool in ("mine.py:make", "mine:make", "forkpool"):
        done = cli("run", "small.toml", "--pool", pool, "--python", "bare", "--runs", 1)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "stedy"], "did you mean 'steady'?"),
        (["run", "missing.toml"], "cannot read missing.toml"),
        (["run", "--pool", "futurs"], "did you mean 'futures'?"),
        (["run", "--pool", "nowhere:Pool"], "no module 'nowhere'"),
        (["run", "--pool", "nowhere.py:Pool"], "there is no file nowhere.py"),
        (["run", "--pool", "os:nothing"], "os has no 'nothing'"),
        (["run", "--pool", "builtins:str"], "neither submit and shutdown"),
        (["run", "--pool", "concurrent.futures:ThreadPoolExecutor"], "not a process pool"),
        (["run", "--option", "retrys=1"], "retrys"),
        (["run", "--contract", "overlp=1"], "did you mean 'overlap'?"),
        (["run", "--python", "/no/python"], "no Python interpreter at /no/python"),
        (["run", "--python", "/bin/false"], "ended while loading"),
        (["run", "--time", "soon"], "'soon' is not a duration"),
        (["run", "--runs", "0"], "runs"),
        (["replay", "missing.json"], "cannot read missing.json"),
    ],
)
def test_wrong_input_is_named_and_leaves_no_report(cli, workdir, arguments, words):
    done = cli(*arguments)
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert not list(workdir.iterdir())


@pytest.mark.parametrize("name", ["summary.json", "sample.history.json", "index.html"])
def test_out_keeps_files_that_are_not_ours(cli, workdir, name):
    (workdir / name).write_text("mine")
    done = cli("run", "steady", "--runs", 1, "--out", ".")
    assert done.returncode == 2
    assert (workdir / name).read_text() == "mine"


def test_list_names_scenarios_pools_and_invariants(cli):
    listed = cli("list").stdout.split()
    assert {"steady", "worker-crash", "signal-storm", "parent-exit", "chaos", "futures", "no-leaks"} <= set(listed)
