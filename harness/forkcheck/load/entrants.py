"""Starts the pools of an experiment and tries each, so that a wrong one is an error before anything is measured."""

from typing import Any, NamedTuple

from forkcheck.config import Campaign, Config
from forkcheck.driver.adapters import BUILT_IN
from forkcheck.load.grid import variants_for, worker_counts
from forkcheck.model.errors import UsageError
from forkcheck.model.experiment import Experiment
from forkcheck.model.scenario import Scenario
from forkcheck.model.service import built_in_services
from forkcheck.search.probe import probe, target_of
from forkcheck.session import Session
from forkcheck.supervisor.client import Supervisor

_NOT_INSTALLED = "has no module"


class Entrant(NamedTuple):
    """`variants` has the pool's options for each."""

    supervisor: Supervisor
    campaign: Campaign
    variants: dict[str, dict[str, Any]]


def enter(
    experiment: Experiment, config: Config, session: Session, *, insist: bool, has_job: bool
) -> tuple[dict[str, Entrant], list[str]]:
    """Also returns a note on each pool that is left out. Unless told to `insist`, it leaves out a missing library."""
    targets = {pool: target_of(pool, config.settings.python, session.folders) for pool in experiment.pools}
    supervisors = {pool: session.start(target) for pool, target in targets.items()}
    entrants, missing, notes = {}, [], []
    for pool, supervisor in supervisors.items():
        try:
            supervisor.subject.pool = pool
        except UsageError as error:
            if insist or pool not in {*BUILT_IN, *built_in_services()} or _NOT_INSTALLED not in str(error):
                raise
            missing.append(pool)
            continue
        if (traits := supervisor.subject.traits) and not traits.runs_python:
            if has_job:
                raise UsageError(f"{pool} cannot run a job, as its workers run no Python")
            notes += [f"{pool} passes each task on, so its tasks sleep and burn no CPU."] * (experiment.work == "burn")
        entrant = _entrant(experiment, supervisor, config)
        if entrant.variants:
            entrants[pool] = entrant
        if absent := [name for name in experiment.variants if name not in entrant.variants]:
            notes.append(f"The experiment has no options for {pool} as {', '.join(absent)}, so that is left out.")
    notes += [f"Left out, since not installed: {', '.join(missing)}."] if missing else []
    if not entrants:
        raise UsageError(f"no pool is left to measure. {' '.join(notes)}")
    return entrants, notes


def _entrant(experiment: Experiment, supervisor: Supervisor, config: Config) -> Entrant:
    """Of several values to draw for an option, the first is taken."""
    subject = supervisor.subject
    campaign = config.campaign(Scenario(name=subject.pool), subject, experiment.contracts.get(subject.pool))
    options = {name: values[0] for name, values in campaign.options.items()}
    variants = {name: options | own for name, own in variants_for(experiment, subject.pool).items()}
    for own in variants.values():
        probe(supervisor, campaign.contract, worker_counts(experiment)[0], own)
    return Entrant(supervisor, campaign, variants)
