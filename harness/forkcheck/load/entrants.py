"""Starts the pools of an experiment and tries each, so that a wrong one is an error before anything is measured."""

from contextlib import ExitStack
from typing import Any, NamedTuple

from forkcheck.driver.adapters import BUILT_IN
from forkcheck.load.grid import variants_for, worker_counts
from forkcheck.model import codec
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.errors import UsageError
from forkcheck.model.experiment import Experiment
from forkcheck.model.settings import Settings
from forkcheck.search.probe import import_folders, probe, target_of
from forkcheck.supervisor.client import Supervisor

_NOT_INSTALLED = "has no module"


class Entrant(NamedTuple):
    """`variants` has the pool's options for each. `overrides` are the user's lines of its contract."""

    supervisor: Supervisor
    subject: Subject
    contract: Contract
    overrides: dict[str, Any]
    variants: dict[str, dict[str, Any]]


def enter(
    experiment: Experiment, given: Settings, project: Settings, exits: ExitStack, *, insist: bool
) -> tuple[dict[str, Entrant], list[str]]:
    """Also returns a note on each pool that is left out. Unless told to `insist`, it leaves out a missing library."""
    python = given.python or project.python
    targets = {pool: target_of(pool, python, import_folders()) for pool in experiment.pools}
    supervisors = {pool: exits.enter_context(Supervisor(target)) for pool, target in targets.items()}
    entrants, missing, notes = {}, [], []
    for pool, supervisor in supervisors.items():
        try:
            supervisor.subject.pool = pool
        except UsageError as error:
            if insist or pool not in BUILT_IN or _NOT_INSTALLED not in str(error):
                raise
            missing.append(pool)
            continue
        entrant = _entrant(experiment, supervisor, [project, given] if pool == project.pool else [given])
        if entrant.variants:
            entrants[pool] = entrant
        if absent := [name for name in experiment.variants if name not in entrant.variants]:
            notes.append(f"The experiment has no options for {pool} as {', '.join(absent)}, so that is left out.")
    notes += [f"Left out, since not installed: {', '.join(missing)}."] if missing else []
    if not entrants:
        raise UsageError(f"no pool is left to measure. {' '.join(notes)}")
    return entrants, notes


def _entrant(experiment: Experiment, supervisor: Supervisor, choices: list[Settings]) -> Entrant:
    """Later choices win. Of several values to draw for an option, the first is taken."""
    subject = supervisor.subject
    overrides = dict(experiment.contracts.get(subject.pool, {}))
    options: dict[str, Any] = {}
    for choice in choices:
        overrides |= choice.contract
        options |= {name: each[0] if isinstance(each, list) and each else each for name, each in choice.options.items()}
    contract = codec.convert(subject.contract | overrides, Contract, "contract")
    variants = {name: options | own for name, own in variants_for(experiment, subject.pool).items()}
    for own in variants.values():
        probe(supervisor, contract, worker_counts(experiment)[0], own)
    return Entrant(supervisor, subject, contract, overrides, variants)
