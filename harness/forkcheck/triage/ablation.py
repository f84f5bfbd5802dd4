"""Takes causes out of a plan, to learn whether a failure needs them."""

from collections.abc import Collection, Set
from contextlib import suppress

from msgspec.structs import replace

from forkcheck.model import features
from forkcheck.model.faults import DOOMING
from forkcheck.model.plan import (
    CRASHES,
    ENDLESS,
    FAILING_INITIALIZERS,
    Collect,
    Pause,
    Plan,
    Shutdown,
    Step,
    Submit,
    Task,
)

_NOTHING = Pause(0)
"""Stands in for a step, so that the faults keep their anchors."""


def without(plan: Plan, unwanted: Set[str], pinned_options: Collection[str]) -> Plan:
    """As much of the plan as is left without these causes, or all of it if the rest would misuse the pool."""
    options = {
        name: value
        for name, value in plan.options.items()
        if name in pinned_options or features.option(name, value) not in unwanted
    }
    dooms = plan.initializer in FAILING_INITIALIZERS
    initializer = "none" if "initializer" in unwanted or (dooms and "stillbirth" in unwanted) else plan.initializer
    faults = tuple(fault for fault in plan.faults if unwanted.isdisjoint(features.of_fault(fault)))
    shutdowns = [position for position, step in enumerate(plan.steps) if isinstance(step, Shutdown)]
    repeated = shutdowns[1:] if "shutdown-twice" in unwanted else []
    # A task that never returns has to go with whatever ended it.
    for gone in (unwanted, unwanted | ENDLESS):
        steps = tuple(_NOTHING if at in repeated else _step(step, gone) for at, step in enumerate(plan.steps))
        with suppress(ValueError):
            return replace(plan, steps=steps, faults=faults, options=options, initializer=initializer)
    return plan


def without_options(plan: Plan, names: Collection[str]) -> Plan:
    return replace(plan, options={name: value for name, value in plan.options.items() if name not in names})


def by_initializer(plan: Plan) -> Plan:
    """An initializer that raises takes the place of each kill at birth, as it needs nothing from outside."""
    faults = tuple(fault for fault in plan.faults if fault.kind not in DOOMING)
    with suppress(ValueError):
        return plan if faults == plan.faults else replace(plan, faults=faults, initializer="raises")
    return plan


def _step(step: Step, unwanted: Set[str]) -> Step:
    step = step.without(unwanted)
    if isinstance(step, Submit):
        step = step.without(step.features - {"other-thread", "at-exit"}) if step.via in unwanted else step
        via = "submit" if (step.uses & {step.via, "timed-map"}) & unwanted else step.via
        callback = "quick" if "raising-callback" in unwanted and step.callback == "raises" else step.callback
        return replace(
            step,
            tasks=tuple(_task(task, unwanted) for task in step.tasks),
            via=via,
            chunk=None if via == "submit" or "chunks" in unwanted else step.chunk,
            threads=1 if "threads" in unwanted else step.threads,
            callback="none" if "callback" in unwanted else callback,
            timeout_ms=None if "task-timeout" in unwanted else step.timeout_ms,
        )
    if unwanted.isdisjoint(step.features):
        return step
    return type(step)() if isinstance(step, Collect | Shutdown) else _NOTHING


def _task(task: Task, unwanted: Set[str]) -> Task:
    if task.error in unwanted or task.kind in unwanted:
        task = replace(task, error=Task().error)
    if task.kind == "failing-cleanup" and task.kind in unwanted and "block" not in unwanted:
        return replace(task, kind="block")
    if task.kind in unwanted or (task.kind in CRASHES and "worker-death" in unwanted):
        return replace(task, kind="sleep", always=False)
    return replace(task, kind="block") if task.kind == "stubborn" and "kill-stubborn" in unwanted else task
