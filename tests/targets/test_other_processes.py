"""Sound pools with more about them than workers, and unsound ones that hide behind other processes."""

import fcntl
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

import forkcheck

POOLS = """
import multiprocessing, os, socket, subprocess, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from forkcheck.driver.adapters.futures import Futures

def runs_a_command(workers):
    pool = multiprocessing.Pool(workers)
    subprocess.run(["true"])
    return pool

def pipes_at_start(workers):
    return multiprocessing.Pool(workers, os.system, ["true | cat"])

def one_too_many(workers):
    return multiprocessing.Pool(workers + 1, os.system, ["true"])

def threads(workers):
    subprocess.run(["true"])
    return ThreadPoolExecutor(workers)

def slow(workers):
    time.sleep(100)

def poll():
    for _ in range(550):
        time.sleep(0.01)

def polls_in_each_worker(workers):
    return multiprocessing.Pool(workers, poll)

class Misspelt(Futures):
    offers = frozenset({"cancle"})

def asks_a_server(workers, address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as client:
        client.connect(address if isinstance(address, str) else ("127.0.0.1", address))
        client.recv(1)
    return ProcessPoolExecutor(workers)

class Managed(ProcessPoolExecutor):
    def __init__(self, workers, method):
        context = multiprocessing.get_context(method)
        self.manager = context.Manager()
        super().__init__(workers, context)

    def shutdown(self, wait=True):
        super().shutdown(wait)
        self.manager.shutdown()
"""
THREAD_AT_IMPORT = """
import queue, threading
log = queue.Queue()
threading.Thread(target=lambda: [log.task_done() for _ in iter(log.get, None)], daemon=True).start()

def logging(workers):
    log.put("starting")
    log.join()
    return ProcessPoolExecutor(workers)
"""
PROGRAM = """
import multiprocessing, subprocess, sys, time
if __name__ == "__main__":
    subprocess.run(["true"])
    pool = multiprocessing.get_context(sys.argv[1]).Pool(int(sys.argv[2]))
    subprocess.run(["true"])
    pool.map(time.sleep, [0.01] * 4)
    pool.close()
    pool.join()
"""
SMALL = 'workers = 2\nload = {batches = 1, tasks = 1, payload = 0}\ntargets = ["max-workers", "no-hang"]\n'


@pytest.fixture
def run(workdir):
    (workdir / "pools.py").write_text(POOLS)
    (workdir / "logged.py").write_text(POOLS + THREAD_AT_IMPORT)
    (workdir / "small.toml").write_text(SMALL)
    return lambda pool, **more: (
        forkcheck.run("small.toml", pool=pool, **{"runs": 2, "jobs": 1, "seed": 1} | more).summary
    )


@pytest.fixture
def watch(cli, workdir):
    (workdir / "program.py").write_text(PROGRAM)

    def run(*arguments, **options):
        done = cli("watch", "--max-workers", 2, "--out", "out", *arguments, **options)
        return done.returncode, " ".join(done.stderr.split())

    return run


@pytest.mark.parametrize("pool", ["pools.py:runs_a_command", "pools.py:pipes_at_start", "logged.py:logging"])
def test_what_else_a_sound_pool_starts_raises_no_alarm(run, pool):
    assert run(pool).verdict == "pass"


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_a_manager_is_a_helper(run, method):
    assert run("pools.py:Managed", options={"method": method}, runs=1).verdict == "pass"


def test_an_idle_worker_that_runs_a_command_still_counts(run):
    assert [finding.invariant for finding in run("pools.py:one_too_many", runs=1).findings] == ["max-workers"]


def test_threads_are_no_process_pool(run):
    with pytest.raises(forkcheck.UsageError, match="not a process pool"):
        run("pools.py:threads")


def test_the_time_bounds_a_slow_start(run):
    assert "the time ran out before any run had ended" in run("pools.py:slow", runs=None, time=1).reasons


def test_retries_that_are_no_number_are_refused(run):
    with pytest.raises(forkcheck.UsageError, match="method=fork is no number of retries"):
        run("pools.py:Managed", options={"method": "fork"}, contract={"retries": "method"})


@pytest.mark.parametrize("family", [socket.AF_UNIX, socket.AF_INET])
def test_a_wait_for_a_server_is_no_deadlock(run, family):
    def serve():
        with suppress(OSError):
            while True:
                with server.accept()[0]:
                    time.sleep(0.15)

    with socket.create_server("socket" if family == socket.AF_UNIX else ("127.0.0.1", 0), family=family) as server:
        threading.Thread(target=serve, daemon=True).start()
        address = "socket" if family == socket.AF_UNIX else server.getsockname()[1]
        assert run("pools.py:asks_a_server", options={"address": address}, runs=1).verdict == "pass"


@pytest.mark.parametrize(("method", "workers", "status"), [("fork", 2, 0), ("spawn", 2, 0), ("forkserver", 3, 1)])
def test_a_programs_errands_neither_count_nor_hide_its_workers(watch, method, workers, status):
    assert watch("--", sys.executable, "program.py", method, workers)[0] == status


def test_a_pool_under_a_wrapper_is_no_pass(watch):
    wrapped = ("--", "sh", "-c", f"{sys.executable} program.py fork 3; true")
    status, said = watch(*wrapped)
    assert (status, "--workers-match" in said) == (3, True)
    assert watch("--workers-match", "program.py", *wrapped)[0] == 1
    assert watch("--helpers", 1, *wrapped)[0] == 1


def test_errands_do_not_count_under_a_wrapper_either(watch):
    assert watch("--helpers", 1, "--", "sh", "-c", f"{sys.executable} program.py fork 2; true")[0] == 0


def test_a_program_that_gives_up_does_not_recover(watch):
    script = ("--fault", "worker-crash", "--", "sh", "-c", "sleep 300 || exit 4")
    status, said = watch(*script)
    assert (status, "exited with 4 after a fault" in said) == (0, True)
    assert "FAIL recovers" in watch("--contract", "worker_death=fails-task", *script)[1]


def test_a_wait_for_another_programs_lock_is_no_deadlock(workdir):
    script = "import fcntl, os; open('waiting', 'w'); fcntl.flock(open('lock'), fcntl.LOCK_EX); os.system('true')"
    command = [sys.executable, "-m", "forkcheck", "watch", "--", sys.executable, "-c", script]
    with open("lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        process = subprocess.Popen(command, **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL))
        while process.poll() is None and not (workdir / "waiting").exists():
            time.sleep(0.01)
        time.sleep(0.2)
    assert process.wait(120) == 0


def test_wrong_input_to_watch_costs_no_earlier_report(watch, workdir):
    assert watch("--contract", 'helper_commands=["(?i)redis"]', "--", "sh", "-c", "sleep 0; true")[0] == 0
    assert watch("--contract", "overlapp=1", "--", "true")[0] == 2
    assert watch("--", "echo", "caf\udce9") == (
        2,
        "forkcheck: 'caf\\udce9' is not UTF-8, so no report can hold it: put it in a script",
    )
    assert json.loads((workdir / "out" / "summary.json").read_text())["verdict"] == "pass"


def test_watch_needs_no_input(workdir):
    assert subprocess.run(f"{sys.executable} -m forkcheck watch -- sh -c 'cat; true' <&-", shell=True).returncode == 0


@pytest.mark.long
def test_a_slow_start_is_added_to_the_patience(run):
    summary = run("pools.py:polls_in_each_worker", runs=1)
    assert (summary.verdict, summary.subject.contract["patience"] > 10) == ("pass", True)


def test_a_wrong_word_in_an_adapters_offers_is_named(run):
    with pytest.raises(forkcheck.UsageError, match="did you mean 'cancel'"):
        run("pools.py:Misspelt")
