"""What a user can ask of a search, from pyproject.toml, the command line or Python."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from msgspec import Meta
from msgspec.structs import asdict, replace

from forkcheck.model import codec
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.runner import runners
from forkcheck.model.scenario import PoolChoice, built_in
from forkcheck.model.units import Seconds

PROFILES: dict[str, dict[str, Any]] = {"quick": {"runs": 200, "seed": 0}, "nightly": {"time": "10m"}}
_PROJECT_FILE = "pyproject.toml"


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
            except (TypeError, ValueError):
                raise ValueError(
                    f"option {name} is not plain data, so no plan can hold it: set it in a factory"
                ) from None

    @classmethod
    def of(cls, source: str, **given: Any) -> Self:
        """From keywords, of which those that are None were not given."""
        texts = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}
        return codec.convert({key: value for key, value in texts.items() if value is not None}, cls, source)

    @classmethod
    def of_project(cls, profile: str | None = None, *, fallback: str | None = None) -> Self:
        """From `[tool.forkcheck]` in the nearest pyproject.toml, with its paths made good for the current folder.

        A `profile` overrides the table, and without a seed of its own it takes a fresh one. The profile that the
        table names, or else the `fallback`, only fills the table's gaps.
        """
        root = project_root()
        path, source = root / _PROJECT_FILE, f"[tool.forkcheck] in {nearby(root / _PROJECT_FILE)}"
        tools = codec.read_toml(path).get("tool", {}) if path.is_file() else {}
        tools = codec.convert(tools, dict[str, Any], f"[tool] in {nearby(path)}")
        table = codec.convert(tools.get("forkcheck", {}), dict[str, Any], source)
        written = codec.convert(table.pop("profiles", {}), dict[str, dict[str, Any]], f"{source}: profiles")
        settings = codec.convert(table, cls, source)
        profiles = {name: cls.of(name, **keys) for name, keys in PROFILES.items()}
        for name, keys in written.items():
            own = codec.convert(keys, cls, f"{source}: profile {name}")
            if own.profile:
                raise UsageError(f"{source}: profile {name} cannot name another profile")
            profiles[name] = own.over(profiles.get(name, cls()))
        if chosen := profile or settings.profile or fallback:
            if chosen not in profiles:
                raise UsageError(f"no profile is named {chosen!r}; {suggest(chosen, profiles)}")
            settings = (
                profiles[chosen].over(replace(settings, seed=None)) if profile else settings.over(profiles[chosen])
            )
        return settings._from(root)

    def over(self, base: Self) -> Self:
        """These settings, with `base` in their gaps. `time` and `runs` go together, as one bound."""
        given = {key: value for key, value in asdict(self).items() if value not in (None, ())}
        # Options and a contract are about one pool.
        if self.pool and base.pool and self.pool != base.pool:
            base = replace(base, options={}, contract={})
        given |= {"options": base.options | self.options, "contract": base.contract | self.contract}
        if self.time or self.runs:
            given |= {"time": self.time, "runs": self.runs}
        return replace(base, **given)

    def _from(self, root: Path) -> Self:
        def moved(path: str | None) -> str | None:
            return path and nearby(root / path)

        known = built_in()
        return replace(
            self,
            scenarios=tuple(name if name in known else nearby(root / name) for name in self.scenarios),
            python=moved(self.python) if self.python and (root / self.python).exists() else self.python,
            out=moved(self.out),
            baseline=moved(self.baseline),
        )


def project_root(start: Path | None = None) -> Path:
    """The nearest folder with a pyproject.toml, from `start` or the current folder upwards."""
    here = Path(os.path.abspath(start or "."))
    roots = (folder for folder in (here, *here.parents) if os.path.isfile(folder / _PROJECT_FILE))
    return next(roots, runners[-1].root or Path.cwd())


def nearby(path: Path, folder: Path | None = None) -> str:
    """An absolute path from `folder` or the current one, if it lies there."""
    folder = folder or Path.cwd()
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)
