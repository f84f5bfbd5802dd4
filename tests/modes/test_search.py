"""The search by itself, told nothing of the bug, finds a specimen of each kind."""

import tomllib
from pathlib import Path

import pytest

import forkcheck
from forkcheck.report.progress import Progress

SPECIMENS = Path(__file__).parents[1] / "specimens"
SAMPLE = [
    "max_workers.py:OffByOne",
    "no_zombies.py:ForgetsOnHalfReply",
    "no_orphans.py:PoliteDeathSignal",
    "exactly_once.py:SilentRetry",
    "no_hang.py:SharedReplyLock",
    "recovers.py:ShrinksOnFailedFork",
    "no_leaks.py:LeaksPipe",
]


class Until(Progress):
    def __init__(self, invariant):
        self._invariant = invariant

    def advanced(self, summary):
        if any(finding.invariant == self._invariant for finding in summary.findings):
            raise KeyboardInterrupt


@pytest.mark.parametrize("name", SAMPLE)
def test_the_default_scenarios_find_it(workdir, name):
    invariant = tomllib.loads((SPECIMENS / "catalogue.toml").read_text())["specimens"][name]["invariant"]
    summary = forkcheck.run(pool=str(SPECIMENS / name), seed=1, runs=1500, jobs=1, progress=Until(invariant)).summary
    assert any(invariant in (finding.invariant, *finding.also) for finding in summary.findings)
