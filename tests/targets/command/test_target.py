"""`forkcheck watch` on programs in Python, PHP and the shell."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[3] / "examples" / "watch"
DAEMON = [sys.executable, EXAMPLES / "daemon.py"]
needs_php = pytest.mark.skipif(not shutil.which("php"), reason="PHP is not installed")


@pytest.fixture
def watch(cli, workdir):
    def run(*arguments, **options):
        done = cli("watch", "--out", "out", *arguments, **options)
        path = workdir / "out" / "summary.json"
        done.summary = json.loads(path.read_text()) if path.exists() else {"findings": []}
        done.findings = {finding["invariant"]: finding for finding in done.summary["findings"]}
        return done

    return run


@needs_php
def test_the_classic_pool_has_an_extra_consumer_and_orphans(watch):
    done = watch("--max-workers", 3, "--helpers", 1, "--time", "3s", "--", "php", EXAMPLES / "classic.php")
    assert (done.returncode, set(done.findings)) == (1, {"max-workers", "no-orphans"})


@needs_php
def test_the_corrected_pool_passes_with_crashes_and_storms(watch):
    faults = ("--fault", "worker-crash", "--fault", "signal-storm", "--seed", 1)
    done = watch("--max-workers", 3, "--helpers", 1, "--time", "3s", *faults, "--", "php", EXAMPLES / "corrected.php")
    assert done.returncode == 0, done.stderr
    assert "kill-busy" in done.summary["exercised"]


@pytest.mark.parametrize(("limit", "status"), [(3, 0), (2, 1)])
def test_xargs_keeps_its_input_and_output_and_its_workers_may_have_children(watch, limit, status):
    meet = "touch $0.here; until [ -e 1.here -a -e 2.here -a -e 3.here ]; do sleep 0.01; done; echo $0 | cat | cat"
    done = watch("--max-workers", limit, "--", "xargs", "-P3", "-n1", "sh", "-c", meet, input="1 2 3 4 5")
    assert (done.returncode, sorted(done.stdout.split())) == (status, list("12345"))


@pytest.mark.parametrize("fault", ["worker-crash", "parent-exit"])
def test_a_sound_daemon_names_its_producer_and_survives_faults(watch, fault):
    done = watch("--max-workers", 3, "--time", "3s", "--fault", fault, "--", *DAEMON)
    assert done.returncode == 0, done.stderr


def test_a_daemon_that_replaces_stillborn_workers_at_once_makes_a_storm(watch):
    done = watch("--max-workers", 3, "--time", "60s", "--fault", "stillbirth", "--", *DAEMON)
    assert set(done.findings) == {"no-respawn-storm"}, done.stderr


@pytest.mark.parametrize("form", ["pipeline", "supervise"])
@pytest.mark.parametrize(
    "search",
    [
        ("--fault", "worker-crash", "--fault", "signal-storm", "--time", "3s"),
        ("--fault", "parent-exit", "--runs", 3),
        ("--sweep", "--runs", 12),
    ],
    ids=["crashes and storms", "killed parent", "sweep"],
)
@pytest.mark.long
def test_forkpools_services_hold_the_invariants(watch, form, search):
    service = (sys.executable, EXAMPLES / "service.py", form, 6 if "--sweep" in search else 10**6)
    done = watch("--max-workers", 3, "--helpers", 2, "--seed", 1, *search, "--", *service)
    # So short a sweep may not have tried all the faults of any one point.
    assert done.returncode == 0 or "· seed 1\n  the sweep covered no fault point\nreport" in done.stderr, done.stderr


def test_a_daemonising_program_is_followed_with_its_set_up_and_scratch_folder(watch, workdir):
    chores = ("--setup", "echo $FORKCHECK_SCRATCH > where; sleep 500 & echo $! > pid", "--teardown", "touch torn")
    start = f'setsid -f {sys.executable} {DAEMON[1]}; touch "$FORKCHECK_SCRATCH/up"'
    ready = ("--ready", 'test -e "$FORKCHECK_SCRATCH/up"')
    done = watch("--max-workers", 3, "--time", "3s", "--daemon", *chores, *ready, "--", "sh", "-c", start)
    assert done.returncode == 0, done.stderr
    assert done.summary["invariants"]["exactly-once"]["verdict"] == "pass"
    assert (workdir / "torn").exists()
    assert not Path((workdir / "where").read_text().strip()).exists()
    assert not Path("/proc", (workdir / "pid").read_text().strip()).exists()


def test_ctrl_c_stops_the_program_in_good_order(workdir):
    script = "trap 'kill $!; wait; exit' TERM; sh -c 'echo up; exec sleep 500' & wait"
    command = [sys.executable, "-m", "forkcheck", "watch", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.DEVNULL) as process:
        assert process.stdout.readline() == b"up\n"
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 0


def test_a_program_that_ignores_the_stop_is_hung(watch):
    script = "trap '' TERM; for turn in $(seq 5000); do sleep 0.05; done"
    assert set(watch("--time", "2s", "--stop-grace", "0.2s", "--", "sh", "-c", script).findings) == {"no-hang"}


def test_a_deadlock_is_proved_but_a_wait_for_input_is_none(watch):
    stuck = "import os; out, _ = os.pipe(); os.fork() and os.wait() or os.read(out, 1)"
    quiet = {"stdin": subprocess.DEVNULL}
    # Our output is a pipe from outside, so the program first lets go of it.
    done = watch("--", "sh", "-c", f"exec {sys.executable} -c '{stuck}' >/dev/null 2>&1", **quiet)
    assert "every thread waits with no timeout" in done.findings["no-hang"]["breach"]["text"]
    with subprocess.Popen(["sh", "-c", "sleep 2; echo late"], stdout=subprocess.PIPE) as feeder:
        assert watch("--", "sh", "-c", "cat; true", stdin=feeder.stdout).returncode == 0


@pytest.mark.long
def test_a_sweep_of_a_program_finds_shrinks_and_replays(watch, cli):
    script = "sleep 0.05; sleep 300 & kill $!; wait"
    done = watch("--sweep", "--runs", 50, "--seed", 1, "--contract", "orphan_grace=0.2s", "--", "sh", "-c", script)
    finding = done.findings["no-orphans"]
    assert finding["causes"][-1] == "owner-death"
    assert cli("replay", f"out/{finding['replay']}").returncode == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--", "no-such-program"], "cannot run no-such-program"),
        (["--fault", "worker-crsh", "--", "true"], "did you mean 'worker-crash'?"),
        (["--stop-signal", "TREM", "--", "true"], "not a signal"),
        (["--max-workers", "0", "--", "true"], "max_workers"),
        (["--setup", "echo why; exit 4", "--", "true"], "the set-up command ended with status 4\nwhy"),
        (["--verify", "test $(wc", "--", "true"], "the verify command is not valid"),
        (["--daemon", "--", "true"], "left no daemon"),
        (["--ready", "false", "--time", "0.2s", "--", "sleep", "500"], "before the readiness check passed"),
    ],
)
def test_wrong_input_is_named(watch, arguments, words):
    done = watch(*arguments)
    assert done.returncode == 2
    assert words in done.stderr
