"""The cells of an experiment."""

import os
from collections.abc import Iterable
from itertools import product
from typing import Any

from forkcheck.model.errors import UsageError
from forkcheck.model.experiment import Experiment, Pace
from forkcheck.model.plan import MAX_WORKERS
from forkcheck.model.results import Cell

_MOST_CELLS = 2000


def cores() -> int:
    return len(os.sched_getaffinity(0))


def worker_counts(experiment: Experiment) -> list[int]:
    """The ladder doubles up to the number of cores, and goes one step beyond."""
    named = {"cores": [cores()], "ladder": [*(2**power for power in range(cores().bit_length())), cores(), 2 * cores()]}
    counts = (count for each in experiment.workers for count in (named[each] if isinstance(each, str) else [each]))
    return sorted({min(count, MAX_WORKERS) for count in counts})


def variants_for(experiment: Experiment, pool: str) -> dict[str, dict[str, Any]]:
    """Each with the pool's options. A variant that names pools is for those alone."""
    variants = experiment.variants or {"": {}}
    return {name: tables.get(pool, {}) for name, tables in variants.items() if not tables or pool in tables}


def cells_of(experiment: Experiment, pools: Iterable[str]) -> list[Cell]:
    setups = [(pool, variant) for pool in pools for variant in variants_for(experiment, pool)]
    paces: Iterable[Pace | None] = experiment.rate or [None]
    grid = product(experiment.task, experiment.payload, setups, worker_counts(experiment), paces, experiment.fault_rate)
    cells: dict[Cell, None] = {}
    for task, payload, (pool, variant), workers, pace, fault_rate in grid:
        rate = _rate(experiment, pace, workers, task)
        cells[Cell(pool, workers, variant, round(task * 1000), int(payload), 1, rate, fault_rate)] = None
        if len(cells) > _MOST_CELLS:
            raise UsageError(f"experiment {experiment.name} has more than {_MOST_CELLS} cells: split it")
    return list(cells)


def _rate(experiment: Experiment, pace: Pace | None, workers: int, task_seconds: float) -> float:
    if not pace or not pace.is_share:
        return pace.amount if pace else 0
    busy = min(workers, cores()) if experiment.work == "burn" else workers
    return float(f"{pace.amount * busy / task_seconds:.4g}")
