"""Shrinks any plan, wherever it came from, by letting Hypothesis choose what to keep of it."""

from collections.abc import Callable, Collection
from typing import Any

from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.faults import Fault, Storm
from forkcheck.model.plan import (
    FEWEST_LIVES,
    Collect,
    Exit,
    Flow,
    Open,
    Pause,
    Plan,
    Reload,
    Resize,
    Shutdown,
    Step,
    Submit,
    Task,
)
from forkcheck.search.choices import Dice, minimize

_COUNTS = (1, 2, 3, 4, 6, 10, 20, 50, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
_SIZES = (0, 5000, 20_000, 70_000, 300_000, 1_000_000, 4_000_000)
_MILLISECONDS = (0, 1, 5, 20, 100, 1000)


def shrink(plan: Plan, pinned_options: Collection[str], fails: Callable[[Plan], bool]) -> Plan:
    """The smallest plan found for which `fails` holds. It may raise `Enough` to end the attempt.

    Each plan is tried once and its answer remembered, so Hypothesis sees a steady test even when the failure is a race.
    """
    answers: dict[bytes, bool] = {}
    smallest = plan

    def steady(candidate: Plan | None) -> bool:
        nonlocal smallest
        if candidate is None:
            return False
        if (key := codec.encode(candidate)) not in answers:
            answers[key] = fails(candidate)
            smallest = candidate if answers[key] else smallest
        return answers[key]

    minimize(lambda dice: _reduce(dice, plan, pinned_options), steady)
    return smallest


def _at_most(dice: Dice, value: int, ladder: tuple[int, ...]) -> int:
    return dice.pick([*(rung for rung in ladder if rung < value), value])


def _or(dice: Dice, value: Any, simplest: Any) -> Any:
    return value if value == simplest or dice.keep() else simplest


def _reduce(dice: Dice, plan: Plan, pinned_options: Collection[str]) -> Plan | None:
    """Every choice is made even for what is dropped, so that each keeps its meaning while the others shrink."""
    kept_faults = [dice.keep() for _ in plan.faults]
    options = {name: value for name, value in plan.options.items() if name in pinned_options or dice.keep()}
    lives = _at_most(dice, plan.lives, (1, FEWEST_LIVES))
    workers = plan.workers if plan.program else _at_most(dice, plan.workers, _COUNTS)
    kept_steps = [position for position, step in enumerate(plan.steps) if isinstance(step, Open | Exit) or dice.keep()]
    initializer = _or(dice, plan.initializer, "none")
    handlers = tuple(name for name in plan.handlers if dice.keep())
    steps = [_reduce_step(dice, step) for step in plan.steps]
    kept: list[tuple[int | None, Step]] = []
    for position in kept_steps:
        kept.append((position, steps[position]))
        # A map takes its own results, and so must the plain tasks that stand in for it.
        if _is_map(plan.steps[position]) and not _is_map(steps[position]):
            kept.append((None, Collect()))
    places = [position for position, _ in kept]
    faults = [_reduce_fault(dice, fault, steps, places, workers) for fault in plan.faults]
    remaining = tuple(fault for fault, stays in zip(faults, kept_faults, strict=True) if stays and fault)
    try:
        return Plan(
            workers, tuple(step for _, step in kept), remaining, options, initializer, handlers, lives, plan.program
        )
    except ValueError:
        return None


def _is_map(step: Step) -> bool:
    return isinstance(step, Submit) and step.via != "submit"


def _reduce_step(dice: Dice, step: Step) -> Step:
    match step:
        case Flow():
            return step
        case Submit():
            count = _at_most(dice, step.count, _COUNTS)
            kept = [len(step.tasks) == 1 or dice.keep() for _ in step.tasks]
            tasks = [_reduce_task(dice, task) for task in step.tasks]
            via, chunk = _or(dice, step.via, "submit"), _or(dice, step.chunk, None)
            return Submit(
                count,
                tuple(task for task, keep in zip(tasks, kept, strict=True) if keep)[:count] or (Task(),),
                via,
                None if via == "submit" else chunk,
                threads=_at_most(dice, step.threads, _COUNTS),
                gap_ms=_or(dice, step.gap_ms, 0),
                callback=_or(dice, step.callback, "none"),
                timeout_ms=_or(dice, step.timeout_ms, None),
            )
        case Reload():
            return Reload(_at_most(dice, step.times, _COUNTS))
        case Resize():
            return Resize(_at_most(dice, step.workers, _COUNTS))
        case Pause():
            return Pause(_at_most(dice, step.duration_ms, _MILLISECONDS[1:]))
        case Collect() | Shutdown() | Exit():
            return _or(dice, step, type(step)())  # type: ignore[no-any-return]
    return step


def _reduce_task(dice: Dice, task: Task) -> Task:
    kind, duration_ms = _or(dice, task.kind, "return"), _at_most(dice, task.duration_ms, _MILLISECONDS)
    sizes = _at_most(dice, task.argument_bytes, _SIZES), _at_most(dice, task.result_bytes, _SIZES)
    always, error = _or(dice, task.always, False), _or(dice, task.error, Task().error)
    return Task("return", 0, *sizes) if kind == "return" else Task(kind, duration_ms, *sizes, always, error)


def _reduce_fault(
    dice: Dice, fault: Fault, steps: list[Step], kept_steps: list[int | None], workers: int
) -> Fault | None:
    action, anchor = fault.action, fault.anchor
    if isinstance(action, Storm):
        signals = tuple(name for name in action.signals if dice.keep()) or action.signals[:1]
        action = Storm(signals, action.rate, _at_most(dice, action.duration_ms, _MILLISECONDS[1:]))
    index = _at_most(dice, anchor.index, (0, *_COUNTS))
    fault = replace(
        fault,
        action=action,
        delay_ms=_or(dice, fault.delay_ms, 0),
        slot=_or(dice, fault.slot, 0) % workers,
        count=min(_at_most(dice, fault.count, _COUNTS), workers),
    )
    if anchor.step not in kept_steps:
        return None
    step = steps[anchor.step]
    index = min(index, step.count - 1) if isinstance(step, Submit) else index
    return replace(fault, anchor=replace(anchor, step=kept_steps.index(anchor.step), index=index))
