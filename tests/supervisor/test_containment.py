"""Nothing of a run is left, however it ends and wherever it runs."""

import errno
import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

import forkcheck
from forkcheck.kernel import seccomp
from forkcheck.model import codec
from forkcheck.model.contract import Contract
from forkcheck.model.history import NOBODY, History
from forkcheck.model.plan import Exit, Meet, Open, Plan, Shutdown
from forkcheck.search.probe import target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.supervisor.tracking import Process

SMALL = 'workers = 2\nload = {batches = 1, tasks = 2, payload = 0}\ntargets = ["max-workers", "no-hang"]\n'
SLOW = 'workers = 3\nload = {kinds = ["subprocess"], duration = "100s"}'
HEAD = "import os, signal, sys, time\nfrom concurrent.futures import ProcessPoolExecutor\n\ndef make(workers):\n"
TAIL = "    return ProcessPoolExecutor(workers)\n"
DEAF_DAEMON = """\
    if not (child := os.fork()):
        os.setsid()
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        if not os.fork():
            os.kill(os.getpid(), signal.SIGSTOP)
            time.sleep(120)
        os._exit(0)
    os.waitpid(child, 0)
"""


class Lab:
    """Runs forkcheck with a mark in its environment, by which all its descendants can be found."""

    def __init__(self, folder):
        self.folder, self.mark = folder, uuid.uuid4().hex
        self.temporary = folder / "tmp"
        self.temporary.mkdir()
        (folder / "small.toml").write_text(SMALL)

    def start(self, *arguments, pool=None, prefix=(), module="forkcheck", **options):
        if pool:
            (self.folder / "pool.py").write_text(HEAD + pool + TAIL)
            arguments = (*arguments, "--pool", "pool.py:make")
        out = "--out=out" if module == "forkcheck" else "--forkcheck-out=out"
        command = [*prefix, sys.executable, "-m", module, *map(str, arguments), out]
        environment = os.environ | {"MARK": self.mark, "TMPDIR": str(self.temporary)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=environment, **pipes, **options)

    def run(self, *arguments, **options):
        process = self.start("run", *(arguments or ("small.toml", "--runs", 2)), "--jobs", 1, "--seed", 1, **options)
        self.output = process.communicate(timeout=300)[0]
        return process.returncode

    def processes(self):
        found = psutil.process_iter(["environ", "cmdline"])
        return [process for process in found if (process.info["environ"] or {}).get("MARK") == self.mark]

    def is_asleep(self):
        return any(process.info["cmdline"][:1] == ["sleep"] for process in self.processes())

    @property
    def summary(self):
        return json.loads((self.folder / "out" / "summary.json").read_text())

    @property
    def broken(self):
        return {finding["invariant"] for finding in self.summary["findings"]}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    until(lambda: not lab.processes())
    assert not list(lab.temporary.iterdir())


def without_ptrace():
    seccomp.install(["ptrace"], 0x50000 | errno.EPERM)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("victim", ["cli", "supervisor"])
def test_a_signal_to_the_harness_ends_the_whole_run(lab, victim, number):
    (lab.folder / "slow.toml").write_text(SLOW)
    (lab.folder / "python").symlink_to(sys.executable)
    cli = lab.start("run", "slow.toml", "--jobs", 1, "--time", "10m", "--python", "./python")
    until(lab.is_asleep)
    target = psutil.Process(cli.pid)
    (target if victim == "cli" else target.children()[0]).send_signal(number)
    output = cli.communicate(timeout=120)[0]
    assert "Traceback" not in output
    if (victim, number) != ("cli", signal.SIGKILL):
        assert cli.returncode == 3
    if victim == "cli" and number != signal.SIGKILL:
        assert "the search was interrupted" in lab.summary["reasons"]


@pytest.mark.parametrize("depth", [0, 1], ids=["guard", "supervisor"])
def test_without_ptrace_a_killed_supervisor_takes_its_run_along(lab, depth):
    (lab.folder / "slow.toml").write_text(SLOW)
    cli = lab.start("run", "slow.toml", "--jobs", 1, "--time", "10m", preexec_fn=without_ptrace)
    until(lab.is_asleep)
    guard = psutil.Process(cli.pid).children()[0]
    (guard.children()[0] if depth else guard).kill()
    assert "the supervisor ended" in cli.communicate(timeout=60)[0]
    assert not lab.processes()


@pytest.mark.parametrize("preexec_fn", [None, without_ptrace])
def test_a_stopped_daemon_that_blocks_every_signal_is_found_and_ended(lab, preexec_fn):
    arguments = ("small.toml", "--runs", 1, "--contract", "orphan_grace=50ms", "--contract", "overlap=1")
    assert lab.run(*arguments, pool=DEAF_DAEMON, preexec_fn=preexec_fn) == 1
    assert "no-orphans" in lab.broken


def test_a_runaway_pool_is_stopped_at_the_cap(lab):
    forks = (
        "    for _ in range(2000):\n        if not os.fork():\n            time.sleep(120)\n            os._exit(0)\n"
    )
    plan = {"workers": 2, "steps": [{"call": "open"}, {"call": "exit"}]}
    saved = {"format": 1, "pool": "futures", "invariant": "max-workers", "replays": {}, "plan": plan}
    (lab.folder / "plan.json").write_text(json.dumps(saved))
    assert lab.start("replay", "plan.json", "--times", 1, pool=forks).wait(300) == 1
    assert lab.broken == {"max-workers"}
    assert lab.summary["invariants"]["max-workers"]["exercised"]["worker births"] < 200


def test_a_pool_that_kills_its_own_group_does_not_reach_the_harness(lab):
    assert lab.run(pool="    os.killpg(os.getpgrp(), signal.SIGKILL)\n") == 1
    assert "The owner died of SIGKILL during the pool's start" in lab.output


def test_temporary_files_and_shared_memory_go_with_the_run(lab):
    name = f"/dev/shm/{lab.mark}"
    litter = f"    import tempfile\n    tempfile.mkdtemp()\n    make.kept = open({name!r}, 'w')\n"
    (lab.folder / "small.toml").write_text(SMALL + 'faults.kinds = ["kill-owner"]')
    keep_open = "    os.dup(make.kept.fileno())\n"
    assert lab.run("small.toml", "--runs", 1, pool=litter + keep_open) == 1
    assert not os.path.exists(name)


def test_shared_memory_goes_with_a_killed_supervisor(lab):
    name = f"/dev/shm/{lab.mark}"
    holding = f"    if os.path.exists('go'):\n        with open({name!r}, 'w'):\n            time.sleep(100)\n"
    (lab.folder / "go").touch()
    cli = lab.start("run", "small.toml", "--runs", 1, "--jobs", 1, "--contract", "patience=100s", pool=holding)
    until(lambda: any(path.read_text() for path in lab.temporary.glob("*/.segments")))
    psutil.Process(cli.pid).children()[0].kill()
    assert (cli.wait(120), os.path.exists(name)) == (3, False)


@pytest.mark.parametrize("orphan", ["", "sleep 100 &"])
def test_a_watched_program_keeps_its_shared_memory(lab, orphan):
    name = Path("/dev/shm", lab.mark)
    lab.start("watch", "--contract", "orphan_grace=50ms", "--", "sh", "-c", f"exec > {name}; {orphan}").wait(120)
    assert name.exists()
    name.unlink()


def test_shared_memory_that_a_pool_only_reads_is_not_removed(lab):
    name = Path("/dev/shm", lab.mark)
    reading = (
        "    open('waiting', 'w').close()\n"
        f"    while not os.path.exists({str(name)!r}):\n        time.sleep(0.01)\n"
        f"    os.open({str(name)!r}, os.O_RDONLY)\n"
    )
    cli = lab.start("run", "small.toml", "--runs", 1, "--jobs", 1, "--contract", "patience=100s", pool=reading)
    until((lab.folder / "waiting").exists)
    name.touch()
    cli.wait(120)
    assert name.exists()
    name.unlink()


def test_an_endless_import_does_not_outlast_the_time(lab, monkeypatch):
    monkeypatch.setattr("forkcheck.supervisor.client._LEAST_IMPORT_SECONDS", 0.1)
    monkeypatch.chdir(lab.folder)
    (lab.folder / "pool.py").write_text("import time\ntime.sleep(1000)")
    with pytest.raises(forkcheck.HarnessError, match="the time ran out while pool"):
        forkcheck.run("steady", pool="pool.py:make", time="0.2s", jobs=1)


def test_endless_output_is_capped(lab):
    noise = "    for _ in range(3000):\n        print('x' * 10_000, flush=True)\n"
    assert lab.run(pool=noise) == 0
    assert sum(path.stat().st_size for path in (lab.folder / "out").iterdir()) < 1_000_000


def test_a_pool_that_sleeps_out_a_long_timeout_is_not_hung(lab):
    arguments = ("small.toml", "--runs", 1, "--contract", "patience=0.5s")
    naps = "    for seconds in (1.5, 0.1):\n        time.sleep(seconds * os.path.exists('out'))\n"
    assert lab.run(*arguments, pool=naps) == 0, lab.output


def test_a_pool_that_polls_for_ever_is_hung(lab):
    polling = "    for _ in range(10**5 * os.path.exists('out')):\n        time.sleep(0.01)\n"
    assert lab.run("small.toml", "--runs", 1, "--contract", "patience=0.3s", pool=polling) == 1
    assert "nothing has happened" in lab.output
    assert re.search(r"pool.py:\d+ in make", lab.output)


def test_suspending_the_harness_is_no_hang(lab):
    waiting = (
        "    while os.path.exists('out') and not os.path.exists('go'):\n"
        "        open('waiting', 'w').close()\n"
        "        time.sleep(0.01)\n"
    )
    cli = lab.start("run", "small.toml", "--runs", 1, "--contract", "patience=2s", pool=waiting)
    until((lab.folder / "waiting").exists)
    supervisor = psutil.Process(cli.pid).children()[0]
    supervisor.suspend()
    time.sleep(2.5)
    supervisor.resume()
    time.sleep(0.05)
    (lab.folder / "go").touch()
    assert cli.wait(120) == 0


@pytest.mark.parametrize(
    "preexec_fn",
    [
        lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        lambda: signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()),
        lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
        lambda: os.close(0),
    ],
    ids=["SIGCHLD ignored", "signals blocked", "few descriptors", "no input"],
)
def test_what_the_harness_inherits_does_not_matter(lab, preexec_fn):
    (lab.folder / "small.toml").write_text(SMALL + 'faults.kinds = ["kill-busy", "term-owner"]')
    assert lab.run("small.toml", "--runs", 4, preexec_fn=preexec_fn) == 0, lab.output


def namespaces():
    prefix = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("this user cannot make namespaces")
    return prefix


def test_it_works_as_pid_1_of_a_container(lab):
    assert lab.run(prefix=namespaces()) == 0, lab.output


def test_strangers_are_not_signalled_when_pids_wrap(lab):
    """A namespace can set the next pid, so strangers keep taking those that the run has just given up."""
    strangers = (
        "while [ ! -e over ]; do echo 1 > /proc/sys/kernel/ns_last_pid || touch unable; "
        "sleep 0.003 || touch struck; done"
    )
    (lab.folder / "small.toml").write_text(SMALL + 'faults.kinds = ["kill-all", "storm-workers", "kill-owner"]')
    script = f'({strangers}) & "$@"; status=$?; touch over; wait; exit $status'
    status = lab.run("small.toml", "--runs", 20, prefix=[*namespaces(), "sh", "-c", script, "sh"])
    if (lab.folder / "unable").exists():
        pytest.skip("this kernel does not let a namespace choose its pids")
    assert status == 0, lab.output
    assert not (lab.folder / "struck").exists()


def test_a_pid_that_is_not_ours_is_never_signalled():
    script = "sleep 500 & echo $!; read line; kill $!; wait $!; echo $?"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        stale = Process(int(shell.stdout.readline()))
        stale.send(signal.SIGKILL)
        assert (stale.gone, int(shell.communicate(b"\n")[0])) == (True, 128 + signal.SIGTERM)


def test_a_killed_xdist_worker_takes_its_run_along(lab):
    (lab.folder / "slow.forkcheck.toml").write_text(SLOW)
    pytest_run = lab.start("-n", 1, "--max-worker-restart=0", "--basetemp=pruned", module="pytest")
    until(lab.is_asleep)
    psutil.Process(pytest_run.pid).children()[0].kill()
    assert "crashed" in pytest_run.communicate(timeout=120)[0]


def test_another_system_gets_one_sentence():
    script = "import sys; from forkcheck.cli import main; sys.platform = 'darwin'; main()"
    done = subprocess.run([sys.executable, "-c", script, "run"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "forkcheck: it runs only on Linux, on x86-64 or aarch64\n")


def test_without_ptrace_it_says_so_and_passes_only_what_a_sample_can_know(lab):
    assert lab.run("steady", "worker-crash", "--runs", 10, preexec_fn=without_ptrace) == 3, lab.output
    assert "ptrace is denied" in lab.output
    verdicts = {name: tally["verdict"] for name, tally in lab.summary["invariants"].items()}
    assert (verdicts["max-workers"], verdicts["no-hang"], verdicts["no-orphans"]) == ("inconclusive", "pass", "pass")
    assert lab.summary["host"]["observation"] == "sampling"


@pytest.mark.long
def test_without_ptrace_lasting_extra_workers_are_still_seen(lab):
    (lab.folder / "small.toml").write_text('workers = 1\nload = {tasks = 12, kinds = ["sleep"], duration = "100ms"}')
    assert lab.run("small.toml", "--runs", 1, pool="    workers += 2\n", preexec_fn=without_ptrace) == 1, lab.output
    assert lab.broken == {"max-workers"}


def processes_that_met():
    plan, found = Plan(3, (Open(), Meet(), Shutdown(), Exit())), []
    with Supervisor(target_of("futures", None)) as supervisor:
        for _ in range(20):
            result = supervisor.run(Order(plan, Contract(), latest_end(plan), keep=True))
            history = codec.decode(result.history, History)
            found.append((history.sampled, sorted(history.started.value.items), sorted(history.done.value.items)))
    return found


def test_without_ptrace_a_task_that_starts_with_its_worker_is_still_that_workers():
    """A filter binds only the thread that installs it, and what that starts."""
    with ThreadPoolExecutor(1, initializer=without_ptrace) as host:
        found = host.submit(processes_that_met).result()
    assert all(sampled and started == done and len(set(started) - {NOBODY}) == 3 for sampled, started, done in found)


def test_a_full_disk_is_named_and_spoils_no_earlier_report(lab):
    script = 'mkdir out; mount -t tmpfs -o size=1m none out; "$@"; cat /dev/zero > out/filling; "$@"; echo $?; ls out'
    lab.run(prefix=[*namespaces(), "sh", "-c", script, "sh"])
    assert "cannot write a report in out: No space left on device\nreport: out\n3\n" in lab.output
    assert "summary.json" in lab.output
