"""Makes tests of scenario files, of replay files and of a decorated function's scenarios."""

import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import forkcheck
from forkcheck.model.errors import UsageError
from forkcheck.model.runner import SCENARIO_ARGUMENT

_SCENARIO_KEYS = {"load", "faults", "workers", "exits", "lives"}


def looks_like_ours(path: Path) -> bool:
    """For a file that was named on the command line, which may as well be another plugin's."""
    try:
        if path.suffix == ".toml":
            return not _SCENARIO_KEYS.isdisjoint(tomllib.loads(path.read_text("utf-8-sig")))
        written = json.loads(path.read_bytes())
    except OSError, ValueError, RecursionError:
        return False
    return isinstance(written, dict) and written.keys() >= {"pool", "invariant", "plan"}


class SearchFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        yield _Search.from_parent(self, name="replay" if self.path.suffix == ".json" else "search")


class _Search(pytest.Item):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.add_marker("forkcheck")

    def runtest(self) -> None:
        if self.name == "search":
            forkcheck.check(scenario=self.path)
        else:
            from forkcheck.api import check_regression

            check_regression(self.path)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.name} of {self.path.name}"


def parametrize(metafunc: pytest.Metafunc) -> None:
    try:
        names = metafunc.function.forkcheck_scenarios(metafunc.config.getoption("forkcheck_profile"))
    except UsageError as error:
        raise pytest.Collector.CollectError(f"forkcheck: {error}") from None
    cases = [pytest.param((name, names), id=Path(name).stem, marks=pytest.mark.forkcheck) for name in names]
    metafunc.parametrize(SCENARIO_ARGUMENT, cases)
