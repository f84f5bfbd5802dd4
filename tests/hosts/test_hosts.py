"""Each way in, briefly, and on hosts that lack something. tox runs this in other Pythons and with old libraries too."""

import errno
import json
from functools import partial
from pathlib import Path

import pytest

import forkcheck
from forkcheck.kernel import seccomp

CONDA_PYTHON = Path(__file__).parents[2] / ".tools" / "python3.9" / "bin" / "python"
SMALL = 'workers = 2\nload = {batches = 1, tasks = 2, payload = 0}\ntargets = ["no-hang"]\n'
KILLS = SMALL + 'faults.kinds = ["kill-busy"]\n'
PTRACE_GET_SYSCALL_INFO, PR_SET_SECCOMP = 0x420E, 22


def refusing(error, *calls):
    return partial(seccomp.install, calls, 0x50000 | error)


def summary():
    return json.loads(Path("out/summary.json").read_text())


@pytest.fixture
def search(cli, workdir):
    def run(scenario, *arguments, **options):
        (workdir / "small.toml").write_text(scenario)
        done = cli("run", "small.toml", "--runs", 3, "--jobs", 1, "--seed", 1, "--out", "out", *arguments, **options)
        done.text = done.stdout + done.stderr
        assert "Traceback" not in done.text
        return done

    return run


def test_a_hang_is_found_shrunk_reported_and_replayed(search, cli, workdir):
    done = search(KILLS, "--pool", "multiprocessing", "--contract", "patience=500ms")
    assert done.returncode == 1, done.text
    assert "no-hang" in {each["invariant"] for each in summary()["findings"]}
    assert list(workdir.glob("out/*.html"))
    finding = "out/findings/no-hang-1.json"
    assert cli("replay", finding, "--times", 3, "--out", "again").returncode == 1


@pytest.mark.parametrize("command", ["watch", "replay"])
def test_a_command_has_help_and_misses_its_argument(cli, command):
    assert "Usage:" in cli(command, "--help").stdout
    refusal = cli(command)
    assert (refusal.returncode, "Missing argument" in refusal.stderr) == (2, True)


def test_the_gate_runs_under_this_pytest(workdir):
    (workdir / "small.toml").write_text(SMALL)
    assert forkcheck.check("forkpool", "small.toml", runs=2, jobs=1).verdict == "pass"


@pytest.mark.skipif(not CONDA_PYTHON.exists(), reason=".ci/run has not installed conda-forge's Python")
@pytest.mark.parametrize("pool", ["forkpool", "futures"])
def test_the_pool_may_run_in_a_python_of_conda_forge(search, pool):
    done = search(SMALL, "--pool", pool, "--python", CONDA_PYTHON)
    assert (done.returncode, "CPython 3.9" in done.text) == (0, True), done.text


@pytest.mark.parametrize(
    "host",
    [
        refusing(errno.EPERM, "ptrace"),
        refusing(errno.EIO, seccomp.When("ptrace", 0, [PTRACE_GET_SYSCALL_INFO])),
        refusing(errno.EINVAL, seccomp.When("prctl", 0, [PR_SET_SECCOMP])),
    ],
    ids=["ptrace", "PTRACE_GET_SYSCALL_INFO", "seccomp"],
)
def test_a_host_that_lacks_a_part_of_tracing_is_sampled(search, host):
    done = search(SMALL, "--pool", "futures", preexec_fn=host)
    assert (done.returncode, summary()["subject"]["sampled"]) == (0, True), done.text


def test_a_container_that_refuses_newer_calls_is_traced(search):
    host = refusing(errno.ENOSYS, "clone3", "close_range", "epoll_pwait2", "pidfd_getfd", "io_uring_setup")
    done = search(KILLS, "--pool", "forkpool", preexec_fn=host)
    assert (done.returncode, summary()["subject"]["sampled"]) == (0, False), done.text


def test_a_host_with_neither_ptrace_nor_pidfds_is_told_so(search):
    done = search(SMALL, "--pool", "futures", preexec_fn=refusing(errno.ENOSYS, "ptrace", "pidfd_open"))
    assert (done.returncode, "needs ptrace or pidfds" in done.text) == (3, True), done.text
