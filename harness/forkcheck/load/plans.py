"""The plans that measure cells."""

import math
from typing import Any, NamedTuple

from msgspec.structs import replace

from forkcheck.model.experiment import Experiment
from forkcheck.model.faults import Anchor, Fault, Signal
from forkcheck.model.plan import MAX_TASKS, Exit, Flow, Meet, Open, Plan, Settle, Shutdown, Step, Task
from forkcheck.model.results import SERIAL, Cell
from forkcheck.model.units import SignalName

LONGEST_TASK_MS = 600_000
_MOST_PLANNED_TASKS = MAX_TASKS - 1
_KILL = Signal(SignalName("SIGKILL"))
_ENDING: tuple[Step, ...] = (Settle(), Meet(), Shutdown(), Settle(), Exit())


class Trial(NamedTuple):
    """One run of a cell. It is expected to last `seconds`, of which the first `warm_up` do not count."""

    plan: Plan
    seconds: float
    warm_up: float = 0


def place_of_flow(plan: Plan) -> tuple[int, Flow]:
    return next((position, step) for position, step in enumerate(plan.steps) if isinstance(step, Flow))


def timed(experiment: Experiment, cell: Cell, options: dict[str, Any], seconds: float) -> Trial:
    """A meeting comes first, so that the load finds every worker up."""
    count = min(math.ceil(cell.rate * seconds) or _MOST_PLANNED_TASKS, _MOST_PLANNED_TASKS)
    seconds = min(seconds, count / cell.rate) if cell.rate else seconds
    warm_up = min(experiment.warm_up, seconds / 4)
    flow = Flow(
        count=count,
        tasks=(Task(experiment.work, cell.task_ms, cell.payload_bytes, cell.payload_bytes),),
        rate=cell.rate or None,
        window=None if cell.rate else experiment.window * cell.workers,
        duration_ms=math.ceil(seconds * 1000),
    )
    # Each kill is in the middle of its share of the time, which leaves the pool room to recover from the last.
    kills = math.ceil(cell.fault_rate * (seconds - warm_up))
    moments = (warm_up + (turn + 0.5) * (seconds - warm_up) / kills for turn in range(kills))
    faults = tuple(
        Fault("kill-several", "running", _KILL, Anchor("call", 2), None, round(moment * 1000), "workers", turn)
        for turn, moment in enumerate(moments)
    )
    return Trial(Plan(cell.workers, (Open(), Meet(), flow, *_ENDING), faults, options), seconds, warm_up)


def job_pass(flow: Flow, cell: Cell, options: dict[str, Any], seconds: float, window: int) -> Trial:
    """The sample of `flow`, once through. No task is taken for a hang until it has had several times `seconds`."""
    assert flow.sample
    patience = Task("burn", min(math.ceil(3000 * seconds), LONGEST_TASK_MS))
    count = math.ceil(flow.sample / cell.chunk)
    flow = replace(flow, count=count, tasks=(patience,), items=cell.chunk, window=window * cell.workers)
    ending = (Exit(),) if cell.pool == SERIAL else _ENDING
    return Trial(Plan(cell.workers, (Open(), flow, *ending), options=options), seconds)


def with_a_crash(trial: Trial) -> Trial:
    """A worker is killed as it starts an early task."""
    position, flow = place_of_flow(trial.plan)
    anchor = Anchor("task-start", position, min(flow.count // 4, trial.plan.workers))
    return trial._replace(plan=replace(trial.plan, faults=(Fault("kill-busy", "running", _KILL, anchor),)))
