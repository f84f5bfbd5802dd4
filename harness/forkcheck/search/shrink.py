"""Shrinks any plan, wherever it came from, by letting Hypothesis choose what to keep of it."""

from collections.abc import Callable, Collection
from contextlib import suppress

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.database import InMemoryExampleDatabase
from msgspec.structs import replace

from forkcheck.faults import effect_of
from forkcheck.model import codec
from forkcheck.model.dice import COUNTS, Dice
from forkcheck.model.faults import Fault
from forkcheck.model.plan import FEWEST_LIVES, Collect, Exit, Open, Plan, Step, Submit

_ALL_ONES = b"\xff" * 65536


class Enough(BaseException):
    """Ends the shrinking early."""


class _Failed(Exception):
    pass


def shrink(plan: Plan, pinned_options: Collection[str], fails: Callable[[Plan], bool]) -> Plan:
    """The smallest plan found for which `fails` holds. It may raise `Enough` to end the attempt.

    Each plan is tried once and its answer remembered, so Hypothesis sees a steady test even when the failure is a race.
    """
    answers = {codec.encode(_reduce(Dice(lambda most: most), plan, pinned_options)): True}
    smallest = plan

    @hypothesis.settings(
        database=InMemoryExampleDatabase(),
        deadline=None,
        derandomize=False,
        phases=[Phase.reuse, Phase.shrink],
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategies.data())
    def test(data: strategies.DataObject) -> None:
        nonlocal smallest
        # Each range is a whole number of bits, so that input of all ones makes the largest choices.
        dice = Dice(lambda most: min(data.draw(strategies.integers(0, 2 ** most.bit_length() - 1)), most))
        candidate = _reduce(dice, plan, pinned_options)
        if candidate and (key := codec.encode(candidate)) not in answers:
            answers[key] = fails(candidate)
            smallest = candidate if answers[key] else smallest
        if candidate and answers[key]:
            raise _Failed

    # The first call leaves the plan as it is in the database, and the second shrinks it from there.
    with suppress(_Failed):
        test.hypothesis.fuzz_one_input(_ALL_ONES)  # type: ignore[attr-defined]
    with suppress(Enough, _Failed):
        test()
    return smallest


def _reduce(dice: Dice, plan: Plan, pinned_options: Collection[str]) -> Plan | None:
    """Every choice is made even for what is dropped, so that each keeps its meaning while the others shrink."""
    kept_faults = [dice.keep() for _ in plan.faults]
    options = {name: value for name, value in plan.options.items() if name in pinned_options or dice.keep()}
    lives = dice.at_most(plan.lives, (1, FEWEST_LIVES))
    workers = plan.workers if plan.open_ended else dice.at_most(plan.workers)
    kept_steps = [position for position, step in enumerate(plan.steps) if isinstance(step, Open | Exit) or dice.keep()]
    initializer = dice.keep_or(plan.initializer, "none")
    handlers = tuple(name for name in plan.handlers if dice.keep())
    steps = [step.simplified(dice) for step in plan.steps]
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


def _reduce_fault(
    dice: Dice, fault: Fault, steps: list[Step], kept_steps: list[int | None], workers: int
) -> Fault | None:
    anchor, index = fault.anchor, dice.at_most(fault.anchor.index, (0, *COUNTS))
    fault = replace(
        fault,
        action=effect_of(fault).simplified(dice),
        delay_ms=dice.keep_or(fault.delay_ms, 0),
        slot=dice.keep_or(fault.slot, 0) % workers,
        count=min(dice.at_most(fault.count), workers),
    )
    if anchor.step not in kept_steps:
        return None
    step = steps[anchor.step]
    index = min(index, step.count - 1) if isinstance(step, Submit) else index
    return replace(fault, anchor=replace(anchor, step=kept_steps.index(anchor.step), index=index))
