"""The one place where settings are merged. Later ones win: adapter, project, profile, scenario, what was given."""

import math
import os
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from forkcheck.model import codec, features
from forkcheck.model.contract import Contract, Subject, Traits
from forkcheck.model.errors import UsageError, suggest
from forkcheck.model.faults import AIMED, Fault
from forkcheck.model.paths import PROJECT_FILE, nearby, portable, project_root
from forkcheck.model.plan import CRASHES, Plan
from forkcheck.model.program import Program
from forkcheck.model.runner import runners
from forkcheck.model.scenario import PoolChoice, Scenario, built_in
from forkcheck.model.settings import Settings
from forkcheck.model.units import Span

_PROFILES: dict[str, dict[str, Any]] = {"quick": {"runs": 200, "seed": 0}, "nightly": {"time": "10m"}}
_DEFAULT_SECONDS = 25
_LEAST_SHARE_RUNS, _LEAST_SHARE_SECONDS = 12, 8
_MOST_DEFAULT_JOBS = 8
_MOST_SERVICE_WORKERS = 8
_MOST_GROWTH, _MOST_GROWN_JOBS = 12, 48


@dataclass(frozen=True)
class Campaign:
    """A scenario as it applies to one pool.

    `options` and `overrides` (of the contract) are the user's. Each plan has one value of each of those options.
    """

    scenario: Scenario
    subject: Subject
    contract: Contract
    options: dict[str, list[Any]]
    overrides: dict[str, Any]
    program: Program | None = None
    """The one to watch, if it is no pool."""

    @classmethod
    def of(cls, scenario: Scenario, subject: Subject, choices: list[PoolChoice]) -> Campaign:
        """Later choices win."""
        options = {name: value for choice in choices for name, value in choice.options.items()}
        overrides = {key: value for choice in choices for key, value in choice.contract.items()}
        contract = codec.convert(subject.contract | overrides, Contract, "contract")
        values = {name: value if isinstance(value, list) and value else [value] for name, value in options.items()}
        scenario = _fitted(scenario, subject.traits) if subject.traits else scenario
        low, high = (max(end, subject.fewest_workers) for end in (scenario.workers.low, scenario.workers.high))
        return cls(replace(scenario, workers=Span(low, high)), subject, contract, values, overrides)

    @property
    def uses(self) -> list[str]:
        wanted = self.scenario.load.uses
        return [use for use in self.subject.offers if wanted == "all" or use in wanted]

    @property
    def task_kinds(self) -> list[Any]:
        return list(filter(self.can_give, self.scenario.load.kinds)) or ["return"]

    def can_give(self, kind: str) -> bool:
        """Whether the pool has promised to cope with this kind of task."""
        use = {"nested": "nested", "nested-kept": "nested-kept", "fork": "fork", "forked-daemon": "fork"}.get(kind)
        leaves_process = kind in ("daemon", "forked-daemon")
        return use in (None, *self.subject.offers) and (self.contract.ends_task_children or not leaves_process)

    @property
    def choices(self) -> list[dict[str, Any]]:
        """Each way to give the user's options one value."""
        return [dict(zip(self.options, values, strict=True)) for values in product(*self.options.values())]

    @property
    def varied_options(self) -> dict[str, list[Any]]:
        """The adapter's own options, which a plan may set or leave."""
        offered = self.subject.options if self.scenario.vary_options else {}
        return {name: values for name, values in offered.items() if values and name not in self.options}

    @property
    def first_options(self) -> dict[str, Any]:
        """The first value of each of the user's options."""
        return {name: values[0] for name, values in self.options.items()}

    @property
    def quick_options(self) -> dict[str, Any]:
        return {name: value for name, value in self.subject.quick_options.items() if name not in self.options}

    def hastened(self, plan: Plan) -> Plan:
        """With the quick options that it leaves open, if they go with the rest."""
        quick = replace(plan, options=self.quick_options | plan.options)
        return quick if self.allows(quick) else plan

    @property
    def is_aimed_only(self) -> bool:
        """Whether all its plans come from a sweep."""
        kinds = self.scenario.faults.kinds
        return bool(kinds) and AIMED.issuperset(kinds)

    def may_aim(self, fault: Fault) -> bool:
        """A service's owner is forkcheck's own client, whose death stands for that of the master."""
        traits = self.subject.traits
        if traits and (fault.site == "owner" or (fault.victim == "owner" and not traits.workers_watch_master)):
            return False
        return self.contract.survives_helper_death or not (fault.lethal and fault.victim == "helper")

    def allows(self, plan: Plan) -> bool:
        """Whether the plan has none of the adapter's conflicts."""
        return self.go_together(features.of(plan), dict.fromkeys(self.subject.options) | plan.options)

    def go_together(self, names: Iterable[str], options: dict[str, Any]) -> bool:
        chosen = {features.option(*item) for item in options.items()}.union(names)
        return not any(chosen.issuperset(conflict) for conflict in self.subject.conflicts)


def _fitted(scenario: Scenario, traits: Traits) -> Scenario:
    """A worker that runs no Python can only pass a task on. One that does may well catch whatever a task raises."""
    workers = Span(scenario.workers.low, max(scenario.workers.low, min(scenario.workers.high, _MOST_SERVICE_WORKERS)))
    kinds = tuple(kind for kind in scenario.load.kinds if traits.runs_python or kind in ("return", "sleep", "raise"))
    unfit = {"sys-exit", "base-exception"} if traits.runs_python else set(CRASHES)
    unfit |= set() if traits.has_idle_workers else {"kill-idle"}
    faults = replace(scenario.faults, kinds=tuple(kind for kind in scenario.faults.kinds if kind not in unfit))
    # Servers give SIGWINCH a meaning of their own.
    if harmless := tuple(name for name in faults.storm_signals if name != "SIGWINCH"):
        faults = replace(faults, storm_signals=harmless)
    return replace(scenario, workers=workers, load=replace(scenario.load, kinds=kinds or ("return",)), faults=faults)


@dataclass(frozen=True)
class Limits:
    """What a search may spend. Jobs are added up to `most_jobs` while cores idle."""

    deadline: float = math.inf
    runs: int | None = None
    jobs: int = 1
    most_jobs: int = 0
    backlog_seconds: float | None = None
    """The longest that a plan with a large backlog may take."""
    is_elastic: bool = False
    """Whether to go on beyond the bound for what a pass still needs. A bound of the user's own is kept."""
    overtime_seconds: float = 1
    """How long a run that is under way at the deadline may go on."""

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()


class Config:
    """What was `given` to a command, and what its `project` says. `settings` is the one over the other."""

    def __init__(self, given: Settings, project: Settings | None = None) -> None:
        self.began = time.monotonic()
        self.given = given
        self.project = project or project_settings(given.profile)
        self.settings = _over(given, self.project)
        self.seed = secrets.randbelow(10**9) if self.settings.seed is None else self.settings.seed

    def campaign(self, scenario: Scenario, subject: Subject, contract: dict[str, Any] | None = None) -> Campaign:
        """The project's options and contract are about its own pool, if it names one. `contract` lies beneath them."""
        is_ours = portable(subject.pool) == portable(self.project.pool or subject.pool)
        choices = [PoolChoice(contract=contract or {}), *([self.project] if is_ours else []), scenario, self.given]
        return Campaign.of(scenario, subject, choices)

    def limits(self, *, ends_by_itself: bool, share: float = 1, usual_seconds: float = _DEFAULT_SECONDS) -> Limits:
        """A search that ends by itself takes the project's bound only from a profile that was asked for.

        One among several, as a test is, has a `share` of the project's bound.
        """
        seconds: float | None = self.given.time
        runs, project = self.given.runs, self.project
        if not (seconds or runs) and (self.given.profile or not ends_by_itself):
            seconds = project.time and max(share * project.time, min(project.time, _LEAST_SHARE_SECONDS))
            runs = project.runs and max(round(share * project.runs), min(project.runs, _LEAST_SHARE_RUNS))
        deadline = self.began + (seconds or (math.inf if runs or ends_by_itself else usual_seconds))
        neighbours, most = runners[-1].neighbours, runs or math.inf
        jobs = self.settings.jobs or min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS * neighbours)
        jobs = int(min(max(jobs // neighbours, 1), most))
        most_jobs = jobs if self.settings.jobs else int(min(_MOST_GROWTH * jobs, _MOST_GROWN_JOBS, most))
        stock = [Settings(), *(Settings.of(**keys) for keys in _PROFILES.values())]
        is_stock = share < 1 or any((project.time, project.runs) == (each.time, each.runs) for each in stock)
        return Limits(deadline, runs, jobs, most_jobs, is_elastic=is_stock and not (self.given.time or self.given.runs))


def project_settings(profile: str | None = None, *, fallback: str | None = None) -> Settings:
    """From `[tool.forkcheck]` in the nearest pyproject.toml, with its paths made good for the current folder.

    A `profile` overrides the table, and without a seed of its own it takes a fresh one. The profile that the
    table names, or else the `fallback`, only fills the table's gaps.
    """
    root = project_root()
    path, source = root / PROJECT_FILE, f"[tool.forkcheck] in {nearby(root / PROJECT_FILE)}"
    tools = codec.read_toml(path).get("tool", {}) if path.is_file() else {}
    tools = codec.convert(tools, dict[str, Any], f"[tool] in {nearby(path)}")
    table = codec.convert(tools.get("forkcheck", {}), dict[str, Any], source)
    written = codec.convert(table.pop("profiles", {}), dict[str, dict[str, Any]], f"{source}: profiles")
    settings = codec.convert(table, Settings, source)
    profiles = {name: Settings.of(**keys) for name, keys in _PROFILES.items()}
    for name, keys in written.items():
        own = codec.convert(keys, Settings, f"{source}: profile {name}")
        if own.profile:
            raise UsageError(f"{source}: profile {name} cannot name another profile")
        profiles[name] = _over(own, profiles.get(name, Settings()))
    if chosen := profile or settings.profile or fallback:
        if chosen not in profiles:
            raise UsageError(f"no profile is named {chosen!r}; {suggest(chosen, profiles)}")
        named = profiles[chosen]
        settings = _over(named, replace(settings, seed=None)) if profile else _over(settings, named)
    return _rooted(settings, root)


def _over(top: Settings, base: Settings) -> Settings:
    """`base` fills the gaps of `top`. `time` and `runs` go together, as one bound."""
    given = {key: value for key, value in asdict(top).items() if value not in (None, ())}
    if top.pool and base.pool and top.pool != base.pool:
        base = replace(base, options={}, contract={})
    given |= {"options": base.options | top.options, "contract": base.contract | top.contract}
    if top.time or top.runs:
        given |= {"time": top.time, "runs": top.runs}
    return replace(base, **given)


def _rooted(settings: Settings, root: Path) -> Settings:
    def moved(path: str | None) -> str | None:
        return path and nearby(root / path)

    known, python = built_in(), settings.python
    return replace(
        settings,
        scenarios=tuple(name if name in known else nearby(root / name) for name in settings.scenarios),
        python=moved(python) if python and (root / python).exists() else python,
        out=moved(settings.out),
        baseline=moved(settings.baseline),
    )
