"""The public functions, which the command line calls too. Their keywords are those of `[tool.forkcheck]`."""

import os
from pathlib import Path
from typing import Any

from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.settings import Settings
from forkcheck.model.summary import Summary
from forkcheck.report.text import render
from forkcheck.search import replay as replaying
from forkcheck.search.progress import Outcome, Progress
from forkcheck.search.session import search

__all__ = ["HarnessError", "UsageError", "check", "replay", "run", "sweep"]

PathLike = str | os.PathLike[str]


def _settings(**given: Any) -> Settings:
    texts = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
    return Settings.of("wrong option", **texts)


def run(*scenarios: PathLike, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Search the scenarios, or else all the built-in ones."""
    return search(_settings(scenarios=[os.fspath(name) for name in scenarios], **settings), progress or Progress())


def sweep(*, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Try each fault at each fault point of a few small workloads."""
    return search(_settings(**settings), progress or Progress(), sweep=True)


def replay(file: PathLike, *, times: int | None = None, progress: Progress | None = None, **settings: Any) -> Outcome:
    """Run the plan of a finding again."""
    return replaying.replay(Path(file), _settings(runs=times, **settings), progress or Progress())


def check(pool: str | None = None, scenario: PathLike | None = None, **settings: Any) -> Summary:
    """Search, and raise an `AssertionError` with the evidence unless the verdict is a pass."""
    __tracebackhide__ = True
    summary, folder = run(*filter(None, [scenario]), pool=pool, **settings)
    if summary.verdict != "pass":
        raise AssertionError(render(summary, folder))
    return summary
