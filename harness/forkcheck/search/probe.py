"""Names the pool to test, and tries it once, so that a wrong pool or option is an error and not a verdict."""

import math
import os
import shutil
import sys
import time
from typing import Any

from msgspec.structs import replace

from forkcheck.driver.adapters import BUILT_IN
from forkcheck.invariants.facts import listing
from forkcheck.model import codec, features
from forkcheck.model.contract import Contract, Subject
from forkcheck.model.errors import HarnessError, UsageError, suggest
from forkcheck.model.history import OWNER, Configured, History, Offered, Outcome, Remark, Returned, Stall
from forkcheck.model.plan import Collect, Exit, Open, Plan, Shutdown, Submit
from forkcheck.model.program import COMMAND
from forkcheck.model.service import built_in_services, is_service, service_file
from forkcheck.model.units import Seconds
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, TargetSpec

_LEAST_PROBE_SECONDS, _PROBE_SECONDS = 1, 60
_START_PATIENCES = 3
_QUOTED_LINES = 20


def target_of(pool: str, python: str | None, folders: tuple[str, ...] = ()) -> TargetSpec:
    """A pool's module is looked for in the current folder, in `folders`, and where its interpreter looks."""
    if pool == COMMAND:
        return TargetSpec(COMMAND)
    if is_service(pool):
        return _in_interpreter(pool if pool in built_in_services() else str(service_file(pool, folders)), python, [])
    if ":" not in pool and pool not in BUILT_IN:
        known = suggest(pool, [*BUILT_IN, *built_in_services()])
        raise UsageError(f"no pool is named {pool!r}; {known}\nYour own is module:name or file.py:name, or file.toml")
    source, _, name = pool.rpartition(":")
    if pool not in BUILT_IN and not (source and name):
        raise UsageError(f"pool {pool!r} should read module:name or file.py:name")
    if source.endswith(".py") and not os.path.exists(source):
        elsewhere = (os.path.join(folder, source) for folder in folders)
        pool = f"{next(filter(os.path.exists, elsewhere), source)}:{name}"
    return _in_interpreter(pool, python, [] if pool in BUILT_IN else [os.getcwd(), *folders])


def _in_interpreter(pool: str, python: str | None, local: list[str]) -> TargetSpec:
    if python is None:
        return TargetSpec(pool, sys.executable, [*local, *filter(None, sys.path)])
    venv_python = os.path.join(python, "bin", "python")
    if not (found := shutil.which(venv_python if os.path.isdir(python) else python)):
        raise UsageError(f"there is no Python interpreter at {python}")
    return TargetSpec(pool, os.path.abspath(found), local)


def probe(
    supervisor: Supervisor, contract: Contract, workers: int, options: dict[str, Any], deadline: float = math.inf
) -> Subject:
    """Also learns which uses the pool offers, which for a user's own shows only once it exists.

    A pool that is slow to start is as slow to replace a worker, so that time is added to its patience.
    """
    subject = supervisor.subject
    plan = Plan(workers, (Open(), Submit(), Collect(), Shutdown(), Exit()), options=options)
    # Haste is safe here, as no verdict comes of it.
    patient = replace(contract, patience=Seconds(_START_PATIENCES * contract.patience))
    for hasty in (True, False):
        limit = min(max(deadline, time.monotonic() + _LEAST_PROBE_SECONDS * hasty), time.monotonic() + _PROBE_SECONDS)
        result = supervisor.run(Order(plan, contract if hasty else patient, limit, hasty=hasty, keep=True))
        history = codec.decode(result.history, History)
        opened, stall = history.first(Returned), history.first(Stall)
        if len(history.started) or (opened and (not stall or stall.proven)):
            break
        if subject.traits and _is_overdue(history):
            break
    if (seconds := min(history.started.at.items, default=0) / 1e9) > contract.patience / 2:
        own = codec.convert(subject.contract, Contract, "contract").patience
        subject.contract = subject.contract | {"patience": max(own, math.ceil(Contract().patience + seconds))}
    if opened and opened.error and result.host_limit:
        raise HarnessError(f"{result.host_limit} is too low for pool {subject.pool} to start: {opened.error}")
    given = "".join(f", {features.option(*item)}" for item in options.items())
    configured = history.first(Configured) or Configured(0, {}, [])
    subject.settings = subject.settings | configured.notes
    braces = f"\nThese are no placeholders, and were left as they are: {listing(configured.unfilled)}"
    braces *= bool(configured.unfilled)
    if opened and opened.error:
        raise UsageError(f"pool {subject.pool} does not start with workers={workers}{given}: {opened.error}{braces}")
    if subject.traits and not result.host_limit and (trouble := _trouble_with_task(history)):
        raise UsageError(f"service {subject.pool} cannot do one task with no fault{given}: {trouble}{braces}")
    if OWNER in history.started.value.items and not result.breaches:
        raise UsageError(f"pool {subject.pool} runs its tasks in the calling process, so it is not a process pool")
    if offered := history.first(Offered):
        subject.offers = offered.offers
    return subject


def _is_overdue(history: History) -> bool:
    return not len(history.started) and history.end / 1e9 > _PROBE_SECONDS / 2


def _trouble_with_task(history: History) -> str:
    """A service's file is more likely to be wrong than the service."""
    if Outcome.VALUE in history.outcomes.value.items:
        return ""
    if remark := history.first(Remark):
        trouble = remark.text
    elif history.first(Stall) and not len(history.started):
        trouble = "the task never starts"
    elif _is_overdue(history):
        trouble = f"no task has started after {history.end / 1e9:.0f} s. Does it listen, with all its workers?"
    else:
        return ""
    said = "".join(f"\n  {line}" for line in history.output.strip().splitlines()[-_QUOTED_LINES:])
    return f"{trouble}\nIt printed{f':{said}' if said else ' nothing.'}"
