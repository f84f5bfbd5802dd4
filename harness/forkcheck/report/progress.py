"""How a search tells its caller what it is doing, and what came of it."""

from pathlib import Path
from typing import NamedTuple

from forkcheck.model.summary import Summary


class Outcome(NamedTuple):
    summary: Summary
    folder: Path


class Progress:
    """Shows nothing. A display overrides what it needs."""

    def seeded(self, seed: int) -> None:
        pass

    def started(self, summary: Summary, seconds: float, runs: int | None) -> None:
        pass

    def advanced(self, summary: Summary) -> None:
        pass

    def interrupted(self) -> None:
        pass
