"""The test runner, if any, that forkcheck is running under.

pytest loads this module on every start, and need not rewrite it: PYTEST_DONT_REWRITE.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

SCENARIO_ARGUMENT = "forkcheck_scenario"
"""The argument through which pytest gives a decorated test its scenario."""


class Runner:
    """No runner: it leaves each search as it was asked for."""

    root: Path | None = None
    """The project's folder, for a test that has moved out of it."""
    neighbours = 1
    """How many runners share this machine's cores, with this one."""

    def perform[T](self, search: Callable[..., T], settings: dict[str, Any]) -> T:
        return search(**settings)


runners = [Runner()]
"""The last one is in charge. pytest can run inside pytest."""
