import subprocess
import sys

import pytest


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty current folder, so that no project's settings apply and reports stay out of the checkout."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(autouse=True)
def ample_time_to_shrink(monkeypatch):
    """So that what a search in this process shrinks to does not depend on the machine's speed."""
    monkeypatch.setattr("forkcheck.search.gate._THOROUGH_SECONDS", 200)


@pytest.fixture
def cli(workdir):
    """Runs `forkcheck` with the given arguments, and returns the finished process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "forkcheck", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)

    return run
