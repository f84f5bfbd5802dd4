import json
import os
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import forkcheck
from forkcheck.load import grid, machine
from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.experiment import built_in, load_experiment
from forkcheck.report import stored

POOLS = """
import time
from concurrent.futures import ProcessPoolExecutor
from forkcheck.driver.adapter import ExecutorAdapter

class Stalling(ProcessPoolExecutor):
    def submit(self, function, order):
        time.sleep(order[0] == 5)
        return super().submit(function, order)

class Plain(ExecutorAdapter):
    offers = frozenset()

    def open(self, workers):
        self.pool = ProcessPoolExecutor(workers)

    def submit(self, function, argument):
        return self.pool.submit(function, argument)
"""
JOB = """
import os, socket, time

def nap(number):
    time.sleep(0.03)
    with open("seen", "a") as file:
        print(number, file=file)

def fails(number):
    return 1 / (number - 2)

def unpicklable(number):
    return lambda: number

def exits(number):
    os._exit(1)

def ask(number):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect("server")
        return connection.recv(1)

def shy(number):
    assert os.getpid() == IMPORTER

IMPORTER = os.getpid()

def items():
    yield from range(8)

nothing = []
"""


@pytest.fixture
def measure(workdir):
    """Runs an experiment of short trials, and returns its summary and results."""
    Path("pools.py").write_text(POOLS)
    Path("job.py").write_text(JOB)

    def run(text="", **given):
        Path("mine.toml").write_text(f'work = "sleep"\nwarm_up = 0\n{text}')
        settings = {"experiment": "mine.toml", "workers": [1], "repeats": 1, "time": "2s", "out": "out"} | given
        summary, folder = forkcheck.experiment(settings.pop("experiment", None), **settings)
        return summary, stored.results_in(folder, summary)

    return run


@pytest.mark.parametrize("name", built_in())
def test_each_built_in_experiment_has_cells_for_all_its_pools(name):
    experiment = load_experiment(name)
    assert {cell.pool for cell in grid.cells_of(experiment, experiment.pools)} == set(experiment.pools)


def test_a_stall_in_submit_counts_against_every_task_that_was_due(measure):
    _, results = measure("rate = 100", pools=["pools.py:Stalling"], time="1.5s")
    [row] = results.rows
    assert row.median("p50_ms") >= 400
    assert row.median("failed") == 0


def test_a_hang_costs_only_its_own_cell_and_can_be_replayed(measure, cli):
    summary, results = measure(
        'task = "20ms"\nfault_rate = 5', pools=["multiprocessing", "forkpool", "futures"], time="4s"
    )
    assert [row.state for row in results.rows] == ["hung", "ok", "broke"]
    assert results.rows[1].median("recovery_ms") > 0
    [finding] = summary.findings
    assert (summary.verdict, finding.invariant) == ("fail", "no-hang")
    assert finding.subject.startswith("multiprocessing")
    assert cli("replay", Path("out", finding.replay), "--out", "again").returncode == 1


def test_a_pool_without_callbacks_is_measured_too(measure):
    summary, results = measure('payload = "100kB"', pools=["pools.py:Plain"], time="3s")
    assert summary.verdict == "pass"
    assert all(results.rows[0].median(name) > 0 for name in ("throughput", "p50_ms", "memory_mb", "descriptors"))
    assert results.recommendations[0].crash.startswith("breaks the pool")


def test_a_slowdown_against_a_saved_result_fails(measure, monkeypatch):
    monkeypatch.setattr(machine.Usage, "other_cores", lambda *_: 0)
    summary, results = measure(pools=["forkpool"])
    results.rows[0].repeats = [{"throughput": 1e15}] * 3
    codec.write_json(Path("saved.json"), results)
    summary, results = measure(pools=["forkpool"], repeats=20, time="8s", compare="saved.json")
    assert summary.verdict == "fail"
    assert summary.reasons[0].startswith("slower than the saved result: forkpool, 1 worker")
    assert results.rows[0].against["saved"].high < 0.9


def test_beside_a_busy_loop_nothing_is_recommended(measure):
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"])).kill)
        _, results = measure(pools=["forkpool"], workers=[1, 2], time="1s")
    assert results.recommendations == []
    assert results.answers[-1].startswith("No recommendation: other programs took")


def test_no_trial_begins_that_the_time_cannot_hold(measure):
    _, results = measure(pools=["forkpool"], repeats=1000, time="1s")
    assert 1 <= len(results.rows[0].repeats) <= 10


def test_a_job_is_measured_against_one_process(measure, cli):
    job = ["--task", "job.py:nap", "--inputs", "job.py:items", "--workers", "1,4", "--repeats", 1]
    finished = cli("load", *job, "--pool", "forkpool", "--out", "out")
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    assert "will run many times" in lines[0]
    assert lines[-1].startswith("No recommendation: ")
    results = json.loads(Path("out/results.json").read_text())
    cells = [(row["cell"]["pool"], row["cell"]["workers"]) for row in results["rows"]]
    assert cells == [("serial", 1), ("forkpool", 1), ("forkpool", 4)]
    assert results["rows"][0]["measures"]["seconds"]["median"] >= 8 * 0.03
    assert set(Path("seen").read_text().split()) == set("01234567")
    assert cli("report", "out", "--out", "copy").stdout.splitlines()[-1] == lines[-1]


class Slow(socketserver.BaseRequestHandler):
    def handle(self):
        time.sleep(0.1)


def test_a_job_that_waits_for_a_server_is_not_taken_for_a_deadlock(measure):
    with socketserver.UnixStreamServer("server", Slow) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            summary, _ = measure(task="job.py:ask", inputs="job.py:items", pools=["forkpool"])
        finally:
            server.shutdown()
    assert summary.verdict == "pass"


def test_a_job_that_raises_only_in_pools_is_no_pass_and_no_finding(measure):
    summary, _ = measure(task="job.py:shy", inputs="job.py:items", pools=["forkpool"], time="60s")
    assert (summary.verdict, summary.findings) == ("inconclusive", [])


@pytest.mark.parametrize(
    ("task", "inputs", "message"),
    [
        ("fails", "items", "fails even without a pool: ZeroDivisionError.*for the input 2"),
        ("unpicklable", "items", "cannot go to another process"),
        ("exits", "items", "ends its process"),
        ("nap", "nothing", "it has no inputs"),
        ("nope", "items", "has no 'nope'"),
    ],
)
def test_a_faulty_job_is_refused_and_no_pool_is_blamed(measure, task, inputs, message):
    with pytest.raises(UsageError, match=message):
        measure(task=f"job.py:{task}", inputs=f"job.py:{inputs}", pools=["futures"], time="60s")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("wokers = 2", {}, "did you mean 'workers'"),
        ('task = "0.5ms"', {}, "whole number of milliseconds"),
        ('rate = "fast"', {}, "is not a rate"),
        ('task = 0\nrate = "50%"', {}, "needs tasks that take time"),
        ("", {"experiment": "sok"}, "did you mean 'soak'"),
        ("", {"workers": [0]}, "workers"),
        ("", {"task": "job.py:nap"}, "go together"),
        ("rate = 5", {"task": "job.py:nap", "inputs": "job.py:items"}, "cannot have"),
        ('task = "10s"', {"pools": ["futures"]}, "give more --time"),
        ("", {"compare": "nowhere"}, "cannot read nowhere"),
    ],
)
def test_wrong_input_is_refused(measure, text, given, message):
    with pytest.raises(UsageError, match=message):
        measure(text, **given)


def test_a_missing_library_is_left_out_only_if_it_was_a_default(measure, monkeypatch, workdir):
    (workdir / "pebble.py").write_text("raise ModuleNotFoundError(name='pebble')")
    monkeypatch.syspath_prepend(workdir)
    _, results = measure('pools = ["pebble", "futures"]\nrate = 50', time="1s")
    assert "Left out, since not installed: pebble." in results.notes
    with pytest.raises(UsageError, match="has no module 'pebble'"):
        measure(pools=["pebble"])


def test_another_programs_results_are_never_replaced(measure):
    Path("results.csv").write_text("mine")
    with pytest.raises(UsageError, match="not forkcheck's to replace"):
        measure(pools=["futures"], out=".")
    assert Path("results.csv").read_text() == "mine"
