"""What a user can ask of a search, from pyproject.toml, the command line or Python."""

from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta

from forkcheck.model import codec
from forkcheck.model.scenario import PoolChoice
from forkcheck.model.units import Seconds


class Settings(PoolChoice, frozen=True):
    scenarios: tuple[str, ...] = ()
    python: str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] | None = None
    time: Seconds | None = None
    runs: Annotated[int, Meta(ge=1)] | None = None
    jobs: Annotated[int, Meta(ge=1, le=256)] | None = None
    out: str | None = None

    def __post_init__(self) -> None:
        if self.time is not None and self.time <= 0:
            raise ValueError("time must be more than 0")

    @classmethod
    def of(cls, source: str, **given: Any) -> Self:
        """From keywords, of which those that are None were not given."""
        return codec.convert({key: value for key, value in given.items() if value is not None}, cls, source)

    @classmethod
    def of_project(cls) -> Self:
        """From `[tool.forkcheck]` in the current folder's pyproject.toml."""
        path = Path("pyproject.toml")
        table = codec.read_toml(path).get("tool", {}).get("forkcheck", {}) if path.is_file() else {}
        return codec.convert(table, cls, f"[tool.forkcheck] in {path}")
