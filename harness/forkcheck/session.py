"""A search from its settings to its summary."""

import math
import os
import secrets
import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, get_args

from forkcheck.config import Campaign
from forkcheck.model import features
from forkcheck.model.contract import Use
from forkcheck.model.errors import UsageError
from forkcheck.model.faults import FaultKind
from forkcheck.model.plan import Crash, Poison, Work
from forkcheck.model.program import COMMAND
from forkcheck.model.runner import runners
from forkcheck.model.scenario import PoolChoice, Scenario, built_in, load_scenario
from forkcheck.model.settings import Settings, project_root
from forkcheck.model.summary import NO_FAULT, Summary
from forkcheck.model.units import Seconds
from forkcheck.report.folder import Folder
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.totals import Totals
from forkcheck.search.probe import import_folders, portable, probe, target_of
from forkcheck.supervisor.client import Supervisor

DEFAULT_SECONDS = 25
_MOST_DEFAULT_JOBS = 8
_MOST_GROWTH, _MOST_GROWN_JOBS = 12, 48
_LEAST_SHARE_RUNS, _LEAST_SHARE_SECONDS = 12, 8
"""With less, a scenario often fails to exercise all that it targets."""
_FAULTS = (*get_args(FaultKind), *get_args(Crash))


def search(
    given: Settings, progress: Progress, *, sweep: bool = False, fallback: str | None = None, among: Sequence[str] = ()
) -> Outcome:
    """A sweep ends when every point has been tried; any other search, when its time or runs are spent.

    `fallback` is the profile to use if none is named. A search that is one `among` several scenarios takes only its
    share of the project's bound.
    """
    began = time.monotonic()
    project = Settings.of_project(given.profile, fallback=fallback)
    names = ["aimed"] if sweep else given.scenarios or project.scenarios or built_in()
    scenarios = [load_scenario(name) for name in dict.fromkeys(names)]
    pool = given.pool or _pool_of(scenarios) or project.pool or "forkpool"
    root, folders = project_root(), import_folders()
    name = portable(pool, root, ["."])
    # The project's options and contract are about the project's pool.
    base = project if name == portable(project.pool or pool, root, ["."]) else PoolChoice()
    python = given.python or project.python
    target = target_of(pool, python, folders)
    seconds, runs = given.time, given.runs
    if not (seconds or runs) and (given.profile or not sweep):
        seconds, runs = _share_of(project, scenarios, among)
    deadline = began + (seconds or (math.inf if runs or sweep else DEFAULT_SECONDS))
    seed = next(seed for seed in (given.seed, project.seed, secrets.randbelow(10**9)) if seed is not None)
    jobs = given.jobs or project.jobs or min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS * runners[-1].neighbours)
    jobs = max(jobs // runners[-1].neighbours, 1)
    most_jobs = (
        0 if given.jobs or project.jobs else min(_MOST_GROWTH * jobs, _MOST_GROWN_JOBS, runs or _MOST_GROWN_JOBS)
    )
    shard = given.shard or project.shard
    folder = Folder(given.out or project.out, pool, python, folders=folders)
    progress.seeded(seed)
    with ExitStack() as exits:
        supervisors = [exits.enter_context(Supervisor(target)) for _ in range(min(jobs, runs or jobs))]
        # Hypothesis loads while the supervisors warm up.
        from forkcheck.search.gate import Gate
        from forkcheck.search.sources import Swept, sources_of
        from forkcheck.triage.baseline import known_of, retry_all
        from forkcheck.triage.sieve import Sieve

        baseline = known_of(given.baseline or project.baseline, name)
        subject = supervisors[0].await_subject(deadline)
        if pool == COMMAND:
            raise UsageError("a command is checked by `forkcheck watch`")
        subject.pool = pool
        campaigns = [Campaign.of(scenario, subject, [base, scenario, given]) for scenario in scenarios]
        _probe_all(supervisors[0], campaigns, deadline)
        folder.open()
        sources = [source for campaign in campaigns for source in sources_of(campaign, seed, endless=not sweep)]
        totals, findings = Totals("sweep" if sweep else "run", subject, seed, began), Sieve(folder, baseline)
        reasons = []
        try:
            progress.started(totals.summary, deadline - time.monotonic(), runs)
            retry_all(baseline, supervisors[0].run, campaigns[0], deadline)
            gate = Gate(sources, totals, findings, deadline, runs, shard)
            # A scenario that the user picked or wrote is run at its full size.
            is_stock = among or not (given.scenarios or project.scenarios)
            gate.trims = bool(runs and is_stock and built_in().keys() >= set(names))
            gate.search(supervisors, progress.advanced, most_jobs)
        except KeyboardInterrupt:
            reasons.append("the search was interrupted")
            progress.interrupted()
    summary = totals.summary
    summary.shards = [shard.plain()] if shard else []
    findings.close(totals)
    summary.not_exercised = _not_exercised(summary, campaigns)
    for source in sources:
        if isinstance(source, Swept):
            source.sweep.add_coverage(summary.coverage)
    if not summary.runs and time.monotonic() > deadline:
        reasons.append("the time ran out before any run had ended")
    if any(scenario.faults.kinds for scenario in scenarios) and summary.exercised.keys().isdisjoint(_FAULTS):
        reasons.append(NO_FAULT)
    totals.close(set().union(*(scenario.must_exercise for scenario in scenarios)), reasons)
    folder.finish(summary, totals.sample)
    return Outcome(summary, folder.path)


def _share_of(project: Settings, scenarios: list[Scenario], among: Sequence[str]) -> tuple[Seconds | None, int | None]:
    if not among:
        return project.time, project.runs
    share = sum(scenario.weight for scenario in scenarios) / sum(load_scenario(name).weight for name in among)
    seconds, runs = project.time, project.runs
    return (
        Seconds(max(share * seconds, min(seconds, _LEAST_SHARE_SECONDS))) if seconds else None,
        max(round(share * runs), min(runs, _LEAST_SHARE_RUNS)) if runs else None,
    )


def _pool_of(scenarios: list[Scenario]) -> str | None:
    pools = sorted({scenario.pool for scenario in scenarios if scenario.pool})
    if len(pools) > 1:
        raise UsageError(f"the scenarios name different pools ({', '.join(pools)}): run them apart, or give a pool")
    return pools[0] if pools else None


def _probe_all(supervisor: Supervisor, campaigns: list[Campaign], deadline: float) -> None:
    """Try each value of each option that the user gave."""
    tried: list[dict[str, Any]] = []
    for campaign in campaigns:
        first = {name: values[0] for name, values in campaign.options.items()}
        others = (first | {name: value} for name, values in campaign.options.items() for value in values[1:])
        for options in (first, *others):
            if options not in tried:
                tried.append(options)
                probe(supervisor, campaign.contract, campaign.scenario.workers.low, options, deadline)


def _not_exercised(summary: Summary, campaigns: list[Campaign]) -> list[str]:
    offered = [campaigns[0].subject.options, *(campaign.options for campaign in campaigns)]
    options = (features.option(name, value) for table in offered for name, values in table.items() for value in values)
    known = dict.fromkeys([*_FAULTS, *get_args(Use), *get_args(Work), *get_args(Poison), *options])
    return [name for name in known if name not in summary.exercised]
