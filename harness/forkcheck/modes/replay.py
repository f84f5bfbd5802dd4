"""`replay`: a saved plan, on its own pool or on another."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from forkcheck.config import Campaign, Config, Limits, project_settings
from forkcheck.model import codec, features
from forkcheck.model.contract import Use
from forkcheck.model.errors import UsageError
from forkcheck.model.paths import project_root
from forkcheck.model.program import COMMAND
from forkcheck.model.scenario import Scenario
from forkcheck.model.settings import Settings
from forkcheck.model.summary import Rate, Replay
from forkcheck.report.progress import Outcome, Progress
from forkcheck.search.probe import probe, target_of
from forkcheck.search.sources import Replayed
from forkcheck.session import Session
from forkcheck.supervisor.protocol import Order, TargetSpec, latest_end
from forkcheck.triage.failure import Failure

_SPARE_FACTOR = 3
"""Runs that prove nothing are made up for, up to so many times the number."""


def replay(path: Path, given: Settings, progress: Progress) -> Outcome:
    """With no number of runs given, it stops at the first failure, and passes only when a miss would be unlikely."""
    saved = codec.read_json(path, Replay)
    runs, config = _runs(saved, given), _config(saved, given)
    with Session("replay", config, progress, spare=path) as session:
        campaign = _open(session, config, path, saved)
        source = Replayed(campaign, saved.plan, saved.invariant, None if given.runs else runs)
        session.search([source], Limits(runs=given.runs or _SPARE_FACTOR * runs), reruns=False)
        summary = session.summary
        for case in session.cases.open:
            case.minimizer.count(Rate(len(case.sightings), source.fair_runs))
        if not source.fair_runs:
            summary.reasons.append(f"no run went as planned: {', '.join(summary.doubts) or 'there was none'}")
        elif not given.runs and source.fair_runs < runs:
            summary.reasons.append(
                f"only {source.fair_runs} of the {runs} runs that it takes to be sure went as planned"
            )
        return session.finish([])


@contextmanager
def failing_run(path: Path, given: Settings, *, pause: bool = False) -> Iterator[tuple[Failure | None, TargetSpec]]:
    """A run of the plan that breaks its invariant again, if one does. With `pause`, it lives as long as the block."""
    saved = codec.read_json(path, Replay)
    config = _config(saved, given)
    with Session("replay", config, Progress()) as session:
        campaign, supervisor = _start(session, config, path, saved), session.supervisors[0]
        order = partial(Order, saved.plan, campaign.contract, pause=saved.invariant if pause else None)
        orders = (order(latest_end(saved.plan)) for _ in range(_runs(saved, given)))
        failing = (result for result in map(supervisor.run, orders) if saved.invariant in result.breaches)
        result = next(failing, None)
        yield Failure(campaign, saved.plan, saved.invariant, result) if result else None, supervisor.target


def _runs(saved: Replay, given: Settings) -> int:
    return given.runs or (1 if saved.plan.program and not saved.replays.tried else saved.replays.runs_to_be_sure)


def _config(saved: Replay, given: Settings) -> Config:
    """A regression fails whatever the baseline says, and its report must not replace that of the search."""
    project = replace(project_settings(given.profile), baseline=None, shard=None, out=None)
    return Config(replace(given, python=given.python or saved.python), project)


def _open(session: Session, config: Config, path: Path, saved: Replay) -> Campaign:
    campaign = _start(session, config, path, saved)
    session.open(campaign.subject)
    return campaign


def _start(session: Session, config: Config, path: Path, saved: Replay) -> Campaign:
    plan, pool, root = saved.plan, config.given.pool or saved.pool, project_root(path.parent)
    if (pool == COMMAND) != (plan.program is not None):
        raise UsageError("the plan of a watched program cannot run on a pool, nor a pool's plan on a program")
    elsewhere = [str(root / name) for name in (saved.folder, *saved.folders)]
    session.folders = tuple(dict.fromkeys([*session.folders, *elsewhere]))
    target = target_of(pool, config.settings.python, session.folders)
    subject = session.subject_of(target, shlex.join(plan.program.arguments) if plan.program else pool, Limits())
    scenario = Scenario(name=path.stem, contract=saved.contract if pool == saved.pool else {})
    if not plan.program:
        probe(session.supervisors[0], config.campaign(scenario, subject).contract, plan.workers, plan.options)
    if lacking := features.of(plan).intersection(get_args(Use)).difference(subject.offers):
        raise UsageError(f"the plan uses {', '.join(sorted(lacking))}, which pool {pool} does not offer")
    return config.campaign(scenario, subject)
