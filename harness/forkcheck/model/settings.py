"""What a user can ask of a search, from pyproject.toml, the command line or Python."""

import json
import re
from typing import Annotated, Any, Self

from msgspec import Meta

from forkcheck.model import codec
from forkcheck.model.scenario import PoolChoice
from forkcheck.model.units import Seconds


class Shard:
    """One of `count` parts of a search, numbered from 1."""

    def __init__(self, number: int, count: int) -> None:
        self.number, self.count = number, count

    @classmethod
    def parse(cls, written: object) -> Self:
        match = re.fullmatch(r"\s*(\d{1,3})\s*/\s*(\d{1,3})\s*", str(written))
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise ValueError(f"{written!r} should read I/N, from 1/N to N/N, with N under 1000")
        return cls(int(match[1]), int(match[2]))

    def plain(self) -> str:
        return f"{self.number}/{self.count}"

    def holds(self, lot: int) -> bool:
        return lot % self.count == self.number - 1


class Settings(PoolChoice, frozen=True):
    scenarios: tuple[str, ...] = ()
    python: str | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] | None = None
    time: Seconds | None = None
    runs: Annotated[int, Meta(ge=1)] | None = None
    jobs: Annotated[int, Meta(ge=1, le=256)] | None = None
    out: str | None = None
    profile: str | None = None
    baseline: str | None = None
    shard: Shard | None = None

    def __post_init__(self) -> None:
        if self.time is not None and self.time <= 0:
            raise ValueError("time must be more than 0")
        for name, value in self.options.items():
            try:
                json.dumps(value)
            except TypeError, ValueError, RecursionError:
                raise ValueError(
                    f"option {name} is not plain data, so no plan can hold it: set it in a factory"
                ) from None

    @classmethod
    def of(cls, **given: Any) -> Self:
        return codec.from_keywords(given, cls)
