"""A load experiment: a grid of cells to measure. docs/load.md explains each key."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from msgspec import Meta

from forkcheck.model import codec, scenario
from forkcheck.model.codec import Value
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.plan import MAX_PAYLOAD, Workers
from forkcheck.model.units import Seconds, Sizes

NonEmpty = Meta(min_length=1)
Tables = dict[str, dict[str, Any]]
"""A table for each pool."""

_AXES = ("pools", "workers", "task", "payload", "rate", "fault_rate")
_LONGEST_TASK_SECONDS = 10
_HIGHEST_RATE = 1_000_000
_PLANNED_ROUNDS, _MOST_ROUNDS = 7, 30


class Payload(int):
    @classmethod
    def parse(cls, written: object) -> Self:
        sizes = Sizes.parse([written, written])
        sizes.require("payload", 0, MAX_PAYLOAD)
        return cls(sizes.low)


class Pace:
    """Tasks a second, or as in `80%` a share of what the workers could do if the pool cost nothing."""

    def __init__(self, amount: float, *, is_share: bool) -> None:
        self.amount, self.is_share = amount, is_share

    @classmethod
    def parse(cls, written: object) -> Self:
        text = str(written).strip()
        try:
            amount = float(text.removesuffix("%"))
        except ValueError:
            amount = math.nan
        if not 0 < amount <= _HIGHEST_RATE:
            raise ValueError(f'{written!r} is not a rate such as 500 (tasks a second) or "80%"')
        return cls(amount / 100, is_share=True) if text.endswith("%") else cls(amount, is_share=False)


class Experiment(Value, frozen=True):
    format: int = codec.FORMAT
    name: str = ""
    description: str = ""
    pools: Annotated[tuple[str, ...], NonEmpty] = ("forkpool", "futures", "multiprocessing")
    workers: Annotated[tuple[Workers | Literal["cores", "ladder"], ...], NonEmpty] = ("cores",)
    work: Literal["burn", "sleep"] = "burn"
    task: Annotated[tuple[Seconds, ...], NonEmpty] = (Seconds(0.001),)
    payload: Annotated[tuple[Payload, ...], NonEmpty] = (Payload(0),)
    rate: tuple[Pace, ...] = ()
    window: Annotated[int, Meta(ge=1, le=1000)] = 8
    fault_rate: Annotated[tuple[Annotated[float, Meta(ge=0, le=100)], ...], NonEmpty] = (0,)
    variants: dict[str, Tables] = {}
    contracts: Tables = {}
    time: Seconds = Seconds(60)
    warm_up: Seconds = Seconds(0.2)
    repeats: Annotated[int, Meta(ge=1, le=1000)] | None = None

    def __post_init__(self) -> None:
        if any(task > _LONGEST_TASK_SECONDS or abs(task * 1000 - round(task * 1000)) > 1e-6 for task in self.task):
            raise ValueError(f"task must be a whole number of milliseconds, up to {_LONGEST_TASK_SECONDS}s")
        if not all(self.task) and any(pace.is_share for pace in self.rate):
            raise ValueError("a rate in percent needs tasks that take time")
        if self.time <= 0:
            raise ValueError("time must be more than 0")

    @property
    def planned_rounds(self) -> int:
        """Trials are made so long that the time holds this many of each cell."""
        return self.repeats or _PLANNED_ROUNDS

    @property
    def most_rounds(self) -> int:
        return self.repeats or _MOST_ROUNDS


def built_in() -> dict[str, Path]:
    folder = scenario.built_in()["steady"].parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_experiment(name: str) -> Experiment:
    """Read a built-in experiment by its name, or any other by its path. An axis may be written as one value."""
    known = built_in()
    path = known.get(name, Path(name))
    if not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise UsageError(f"no experiment is named {name!r}; {suggest(name, known)}")
    written = codec.read_toml(path)
    codec.require_format(written.get("format"), path)
    axes = {key: [value] for key, value in written.items() if key in _AXES and not isinstance(value, list)}
    return codec.convert({"name": path.stem} | written | axes, Experiment, path)
