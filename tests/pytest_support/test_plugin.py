import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

TESTS = """
import forkcheck
import pytest
from flawed import Pool

def make(workers):
    return Pool(workers)

@forkcheck.each_scenario(lambda workers: Pool(workers), "small.toml", runs=2, contract={"helpers": 1})
def test_each(summary, tmp_path):
    assert summary.runs == 2

def test_check(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    forkcheck.check(make, "small.toml", runs=2, contract={"helpers": 1})
"""
SOCKET_WORKER = """
import socket
import execnet.gateway_base as base
from execnet.gateway_socket import SocketIO

with socket.create_server(("127.0.0.1", 0)) as server:
    print(server.getsockname()[1], flush=True)
    client, _ = server.accept()
source = eval(client.makefile("rb", buffering=0).readline())
exec(source, {"clientsock": client, "execmodel": base.get_execmodel("main_thread_only")})
"""


@pytest.fixture
def project(project):
    project.write("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = ["."]\n', "a")
    project.write("tests/test_pool.py", TESTS)
    return project


def replay_commands(output):
    return [shlex.split(line)[1:] for line in re.findall(r"(?m)^ +(forkcheck replay .*)", output)]


def test_a_failure_shows_the_finding_and_becomes_a_regression(project, cli):
    project.break_pool("always")
    result = project.pytest("-n", "2")
    assert "2 failed" in result.stdout
    assert "FAIL exactly-once" in result.stdout
    assert "api.py" not in result.stdout
    assert len(list((project.root / "reports").glob("2*"))) == 1
    assert len(project.summary()["findings"]) == 2
    command = next(command for command in replay_commands(result.stdout) if "test_each" in command[1])
    assert cli("keep", command[1]).returncode == 0

    (regression,) = (project.root / "tests/regressions").iterdir()
    assert str(project.root) not in regression.read_text()
    shutil.copytree(project.root, project.root / "clone", ignore=shutil.ignore_patterns("clone", "reports"))
    project.break_pool()
    assert "1 failed" in project.pytest("regressions", cwd="clone/tests").stdout
    assert "3 passed" in project.pytest("tests").stdout
    assert project.summary()["verdict"] == "pass"


def test_inconclusive_and_wrong_input_are_never_green(project):
    project.write("idle.forkcheck.toml", 'workers = 1\ntargets = ["recovers"]\nload = {tasks = 1, batches = 1}')
    project.write("typo.forkcheck.toml", "wokrers = 1")
    result = project.pytest("idle.forkcheck.toml", "typo.forkcheck.toml", "small.toml", "--forkcheck-runs=2")
    assert "2 failed, 1 passed" in result.stdout
    assert "no run had a fair chance to break recovers" in result.stdout
    assert "did you mean 'workers'" in result.stdout
    assert "Traceback" not in result.stdout and "UsageError" not in result.stdout
    assert (project.summary()["verdict"], project.summary()["runs"]) == ("inconclusive", 4)


def test_a_wrong_option_stops_pytest_at_once(project):
    result = project.pytest("--forkcheck-profile=nihgtly")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "did you mean 'nightly'" in result.stderr


def test_unused_it_loads_next_to_nothing_and_writes_nothing(project):
    project.write(
        "test_plain.py",
        """
        import sys

        def test_plain(request):
            loaded = {name for name in sys.modules if name.startswith(("forkcheck", "psutil", "msgspec"))}
            assert loaded == {"forkcheck", "forkcheck.pytest_plugin", "forkcheck.model", "forkcheck.model.runner"}
            assert request.fixturenames == ["request"]
        """,
    )
    result = project.pytest("-q", "test_plain.py")
    assert result.returncode == 0, result.stdout
    assert "forkcheck" not in result.stdout
    assert not (project.root / "reports").exists()


@contextmanager
def socket_worker(folder):
    with subprocess.Popen([sys.executable, "-c", SOCKET_WORKER], cwd=folder, stdout=subprocess.PIPE) as worker:
        try:
            yield f"--tx=socket=127.0.0.1:{int(worker.stdout.readline())}//chdir=."
        finally:
            worker.kill()


@pytest.mark.long
def test_socket_workers_share_the_jobs_and_send_their_findings_back(project, cli, tmp_path_factory):
    project.break_pool("always")
    project.write(
        "conftest.py",
        """
        import pytest
        from forkcheck.supervisor.client import Supervisor

        @pytest.fixture(autouse=True)
        def one_job(monkeypatch):
            started, start = [], Supervisor.__init__
            monkeypatch.setattr(Supervisor, "__init__", lambda *given: (started.append(1), start(*given))[1])
            yield
            assert started == [1]
        """,
    )
    remote = shutil.copytree(project.root, tmp_path_factory.mktemp("remote"), dirs_exist_ok=True)
    with socket_worker(remote) as first, socket_worker(remote) as second:
        result = project.pytest("--dist=load", first, second, "--forkcheck-jobs=2", "--forkcheck-out=my report")
    assert re.search(r"= 2 failed in", result.stdout), result.stdout + result.stderr
    assert len(project.summary("my report")["findings"]) == 2
    shutil.rmtree(remote)
    assert cli(*replay_commands(result.stdout)[0]).returncode == 1


def test_a_script_that_checks_on_import_is_told_so(project):
    project.write("script.py", "import forkcheck\ndef make(workers): pass\nforkcheck.check(make, 'small.toml')")
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, timeout=300)
    assert 'put that under `if __name__ == "__main__":`' in result.stderr
