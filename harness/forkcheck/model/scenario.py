"""A scenario: the ranges that plans are drawn from. docs/scenarios.md explains each key."""

from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from forkcheck.model import codec
from forkcheck.model.codec import Value
from forkcheck.model.contract import Use
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.faults import DOOMING, ENDS_OWNER, HARMLESS, FaultKind
from forkcheck.model.plan import FEWEST_LIVES, MAX_PAYLOAD, MAX_TASKS, MAX_WORKERS, Crash, Initializer, Poison, Work
from forkcheck.model.units import Milliseconds, SignalName, Sizes, Span
from forkcheck.model.verdict import INVARIANTS, Invariant

NonEmpty = Meta(min_length=1)
_LONGEST_MS = 600_000


def _signals(*names: str) -> tuple[SignalName, ...]:
    return tuple(map(SignalName.parse, names))


class Load(Value, frozen=True):
    batches: Span = Span(1, 3)
    tasks: Span = Span(1, 60)
    kinds: Annotated[tuple[Literal[Work, Poison], ...], NonEmpty] = ("return", "sleep", "burn", "raise")
    duration: Milliseconds = Milliseconds(0, 10)
    payload: Sizes = Sizes(0, 300_000)
    gap: Milliseconds = Milliseconds(0, 2)
    pause: Milliseconds = Milliseconds(0, 20)
    uses: tuple[Use, ...] | Literal["all"] = ()
    initializers: Annotated[tuple[Initializer, ...], NonEmpty] = ("none",)

    def __post_init__(self) -> None:
        self.batches.require("batches", 1, 100)
        self.tasks.require("tasks", 1, MAX_TASKS)
        self.payload.require("payload", 0, MAX_PAYLOAD)
        for name in ("duration", "gap", "pause"):
            getattr(self, name).require(name, 0, _LONGEST_MS)


class Faults(Value, frozen=True):
    kinds: tuple[Literal[FaultKind, Crash], ...] = ()
    count: Span = Span(1, 3)
    kill_signals: Annotated[tuple[SignalName, ...], NonEmpty] = _signals("KILL", "SEGV", "ABRT")
    stop_signals: Annotated[tuple[SignalName, ...], NonEmpty] = _signals("INT", "TERM", "HUP")
    storm_signals: Annotated[tuple[SignalName, ...], NonEmpty] = _signals("WINCH", "URG", "CHLD", "STOP")
    storm_rate: Span = Span(1000, 10_000)
    storm_duration: Milliseconds = Milliseconds(5, 60)

    def __post_init__(self) -> None:
        if harmless := HARMLESS.intersection(self.kill_signals + self.stop_signals):
            raise ValueError(f"{min(harmless)} ends no process: put it in storm_signals")
        self.count.require("count", 0, 100)
        self.storm_rate.require("storm_rate", 1, 10_000)
        self.storm_duration.require("storm_duration", 1, _LONGEST_MS)


class PoolChoice(Value, frozen=True):
    """The keys that a scenario, pyproject.toml, the command line and the Python API have in common."""

    pool: str | None = None
    options: dict[str, Any] = {}
    contract: dict[str, Any] = {}


class Scenario(PoolChoice, frozen=True):
    format: int = codec.FORMAT
    name: str = ""
    description: str = ""
    workers: Span = Span(1, 8)
    lives: Span = Span(1, 1)
    vary_options: bool = False
    handlers: tuple[SignalName, ...] = ()
    exits: Annotated[tuple[Literal["clean", "no-shutdown", "exception"], ...], NonEmpty] = ("clean",)
    weight: Annotated[int, Meta(ge=1, le=100)] = 1
    targets: tuple[Invariant, ...] = ()
    load: Load = field(default_factory=Load)
    faults: Faults = field(default_factory=Faults)

    def __post_init__(self) -> None:
        self.workers.require("workers", 1, MAX_WORKERS)
        self.lives.require("lives", 1, 100)
        if self.lives.high * self.load.batches.high * self.load.tasks.high > MAX_TASKS:
            raise ValueError(f"lives, load.batches and load.tasks multiply to more than {MAX_TASKS} tasks in a run")
        if uncatchable := {"SIGKILL", "SIGSTOP"}.intersection(self.handlers):
            raise ValueError(f"handlers: {uncatchable.pop()} cannot be handled")

    @property
    def must_exercise(self) -> set[Invariant]:
        """The invariants without which a search of this scenario is no pass."""
        kinds = set(self.faults.kinds)
        implied: dict[Invariant, bool] = {
            "parallel": not kinds and self.workers.high > 1,
            "recovers": bool(kinds - ENDS_OWNER - DOOMING),
            "no-respawn-storm": bool(kinds & DOOMING),
            "no-leaks": self.lives.high >= FEWEST_LIVES,
        }
        return set(self.targets) or {name for name in INVARIANTS if implied.get(name, True)}


def built_in() -> dict[str, Path]:
    package = Path(str(resources.files("forkcheck")))
    in_wheel, in_checkout = package / "scenarios", package.parents[1] / "scenarios"
    return {path.stem: path for path in sorted((in_wheel if in_wheel.is_dir() else in_checkout).glob("*.toml"))}


def load_scenario(name: str | Path) -> Scenario:
    """Read a built-in scenario by its name, or any other by its path."""
    known = built_in()
    path = known.get(name, Path(name)) if isinstance(name, str) else name
    if not path.exists() and not path.suffix and len(path.parts) <= 1:
        raise UsageError(f"no scenario is named {str(name)!r}; {suggest(str(name), known)}")
    written = codec.read_toml(path)
    codec.require_format(written.get("format"), path)
    return codec.convert({"name": path.stem} | written, Scenario, path)
