"""Runs exported scripts, to learn which shows the bug and how often."""

import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from forkcheck.model.summary import Rate
from forkcheck.triage.export.script import SHOWS

_RUNS = 5


class Tried(NamedTuple):
    """`output` is that of a run that showed the bug, if any did."""

    script: str
    shown: Rate
    output: str


def best_of(scripts: Sequence[str], python: str) -> Tried:
    """The runs that choose a script do not count towards its rate."""
    chosen = scripts[0]
    if len(scripts) > 1:
        chosen = next(
            (script for script, output in zip(scripts, _run(scripts, python), strict=True) if SHOWS in output), chosen
        )
    outputs = _run([chosen] * _RUNS, python)
    showing = [output for output in outputs if SHOWS in output]
    return Tried(chosen, Rate(len(showing), _RUNS), (showing or outputs)[0])


def _run(scripts: Sequence[str], python: str) -> list[str]:
    """All at once, since they mostly wait. Each bounds its own time, and cleans up on SIGTERM too."""
    with ExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        runs = []
        for number, script in enumerate(scripts):
            (path := folder / f"reproduce_{number}.py").write_text(script, encoding="utf-8")
            with path.with_suffix(".txt").open("wb") as output:
                run = subprocess.Popen(
                    [python, path], stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
                )
            exits.enter_context(run)
            exits.callback(run.terminate)
            runs.append((run, path))
        for run, _ in runs:
            run.wait()
        return [
            path.with_suffix(".txt").read_text(errors="replace").replace(str(path), "the script") for _, path in runs
        ]
