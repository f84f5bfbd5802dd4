import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "gate"


def test_the_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed")
    result = subprocess.run(["actionlint", EXAMPLE / ".github/workflows/pool.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_the_command_that_tox_runs_passes(tmp_path):
    """tox reads the example's file; the installation that it would do first is this environment's."""
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    environment = os.environ | {"FORKCHECK_SOURCE": "unused", "PYTHONPATH": str(project)}

    def run(*arguments):
        command = [sys.executable, "-m", *arguments]
        result = subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    command = run("tox", "config", "-e", "py", "-k", "commands").partition("commands = ")[2].split()
    assert "1 passed" in run(*command, "-n", "1", "-k", "steady")
    assert "PASS" in (project / "reports/py/summary.md").read_text()
