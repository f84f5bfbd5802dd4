import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

POOL = """
import threading
import forkpool

BUGS = {bugs!r}


class Pool(forkpool.Pool):
    '''Each bug gives a wrong result, so only their causes tell them apart.'''

    def submit(self, function, order):
        triggers = {{
            "always": True,
            "large": max(len(order.payload), order.result_bytes) > 65536,
            "raise": order.kind == "raise",
            "threads": threading.current_thread() is not threading.main_thread(),
        }}
        is_wrong = order.kind != "meet" and any(triggers[bug] for bug in BUGS)
        return super().submit(len if is_wrong else function, order)
"""
PYPROJECT = """
[tool.forkcheck]
pool = "flawed:Pool"
contract = { helpers = 1 }
jobs = 1
"""
SMALL = """
workers = 2
targets = ["exactly-once"]

[load]
batches = 1
tasks = [1, 3]
kinds = ["return"]
payload = "0B"
gap = "0ms"
pause = "0ms"
"""
NAMES = [f"python3.{minor}{build}" for minor in range(9, 16) for build in ("", "t")]
TOOLS = Path(__file__).parents[1] / ".tools"
PYTHONS = {
    sys.executable,
    *(shutil.which(name, path=TOOLS / name / "bin") or shutil.which(name) for name in NAMES if name != "python3.15"),
    *os.environ.get("FORKCHECK_TEST_PYTHONS", "").split(os.pathsep),
}


class Project:
    def __init__(self, root):
        self.root = root
        self.write("pyproject.toml", PYPROJECT)
        self.write("small.toml", SMALL)
        self.break_pool()

    def write(self, name, text, mode="w"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(textwrap.dedent(text))
        # Python takes a file of the same size and second for unchanged.
        shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)

    def break_pool(self, *bugs):
        self.write("flawed.py", POOL.format(bugs=bugs))

    def summary(self, folder="reports/latest"):
        return json.loads(Path(self.root, folder, "summary.json").read_text())

    def pytest(self, *arguments, cwd="."):
        command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", *arguments]
        return subprocess.run(command, cwd=self.root / cwd, capture_output=True, text=True, timeout=300)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty current folder, so that no project's settings apply and reports stay out of the checkout."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def ample_time_to_shrink(monkeypatch):
    """So that what a search in this process shrinks to does not depend on the machine's speed."""
    monkeypatch.setattr("forkcheck.triage.minimize._MOST_SHRINKING_SECONDS", 200)


@pytest.fixture(params=sorted(filter(None, PYTHONS)))
def each_python(request):
    """This one, those in .tools or on PATH, and those in FORKCHECK_TEST_PYTHONS, which is separated like PATH."""
    if subprocess.run([request.param, "-c", ""], capture_output=True).returncode:
        pytest.skip("it is a version manager's stub")
    return request.param


@pytest.fixture
def cli(workdir):
    """Runs `forkcheck` with the given arguments, and returns the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "forkcheck", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run


@pytest.fixture
def project(workdir):
    """A user's project with a sound pool, and the current folder."""
    return Project(workdir)
