"""`replay` and `shrink`: a saved plan, on its own pool or on another."""

import os
import shlex
import shutil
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
from forkcheck.model.operations import Operation
from forkcheck.model.paths import portable, project_root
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

_SHRINKING_SECONDS = 60
_SPARE_FACTOR = 3
"""Runs that prove nothing are made up for, up to so many times the number."""


def replay(path: Path, given: Settings, progress: Progress) -> Outcome:
    """With no number of runs given, it stops at the first failure, and passes only when a miss would be unlikely."""
    saved = _read(path)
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
        if saved.replays.never_came_back and not given.runs:
            summary.reasons.append("the finding never came back in its replays, so runs without it do not show a fix")
        if saved.python and not config.settings.python:
            summary.reasons.append(f"it was found with {saved.python}, which is not here: name an interpreter")
        found = [case.failure.signature for case in session.cases.open]
        if saved.signatures and found and not any(one.has_cause_of(each) for one in saved.signatures for each in found):
            summary.verdict, summary.reasons = "fail", ["it fails in another way than the finding did"]
        return session.finish([])


@contextmanager
def failing_run(path: Path, given: Settings, *, pause: bool = False) -> Iterator[tuple[Failure | None, TargetSpec]]:
    """A run of the plan that breaks its invariant again, if one does. With `pause`, it lives as long as the block."""
    saved = _read(path)
    config = _config(saved, given)
    with Session("replay", config, Progress()) as session:
        campaign, supervisor = _start(session, config, path, saved), session.supervisors[0]
        order = partial(Order, saved.plan, campaign.contract, pause=saved.invariant if pause else None)
        orders = (order(latest_end(saved.plan)) for _ in range(_runs(saved, given)))
        failing = (result for result in map(supervisor.run, orders) if saved.invariant in result.breaches)
        result = next(failing, None)
        yield Failure(campaign, saved.plan, saved.invariant, result) if result else None, supervisor.target


def shrink(path: Path, given: Settings, progress: Progress) -> Outcome:
    """Run the plan until it fails, and leave the rest to triage."""
    saved = _read(path)
    config = _config(saved, given)
    with Session("shrink", config, progress, spare=path) as session:
        source = Replayed(_open(session, config, path, saved), saved.plan, saved.invariant, Rate().runs_to_be_sure)
        session.search([source], Limits(config.began + (given.time or _SHRINKING_SECONDS)))
        session.summary.reasons.append("the finding did not come back, so there is nothing to shrink")
        return session.finish([])


def _runs(saved: Replay, given: Settings) -> int:
    return given.runs or (1 if saved.plan.program and not saved.replays.tried else saved.replays.runs_to_be_sure)


def _read(path: Path) -> Replay:
    """The file may come from another machine, so a program's folder that is not here gives way to the project's."""
    saved = codec.read_json(path, Replay)
    if (program := saved.plan.program) and not os.path.isdir(program.folder):
        saved.plan = replace(saved.plan, program=replace(program, folder=str(project_root())))
    return saved


def _config(saved: Replay, given: Settings) -> Config:
    """A regression fails whatever the baseline says, and its report must not replace that of the search."""
    project = replace(project_settings(given.profile), baseline=None, shard=None, out=None)
    paths = [saved.python, os.path.join(saved.folder, saved.python)] if saved.python else []
    python = next((path for path in paths if os.path.exists(path) or shutil.which(path)), None)
    return Config(replace(given, python=given.python or python), project)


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
    scenario = Scenario(name=path.stem, contract=saved.contract if portable(pool) == portable(saved.pool) else {})
    if not plan.program:
        probe(session.supervisors[0], config.campaign(scenario, subject).contract, plan.workers, plan.options)
    offers = [*subject.offers, *(subject.traits.operations if subject.traits else ())]
    if lacking := features.of(plan).intersection([*get_args(Use), *get_args(Operation)]).difference(offers):
        raise UsageError(f"the plan uses {', '.join(sorted(lacking))}, which pool {pool} does not offer")
    return config.campaign(scenario, subject)
