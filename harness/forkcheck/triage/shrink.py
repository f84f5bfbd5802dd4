"""Shrinks any plan, wherever it came from. A plan is a row of choices of what to keep of it, and smaller is simpler."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from msgspec.structs import replace

from forkcheck.config import Campaign
from forkcheck.faults import effect_of
from forkcheck.model import codec
from forkcheck.model.dice import COUNTS, Dice
from forkcheck.model.faults import KILL, Anchor, Fault, Signal
from forkcheck.model.plan import FEWEST_LIVES, Collect, Exit, Open, Plan, Step, Submit
from forkcheck.triage.ablation import by_initializer, without_options

_ALL_ONES = b"\xff" * 65536


class _Failed(Exception):
    pass


def shrinking(plan: Plan, campaign: Campaign, fails: Callable[[Plan], bool], *, polishes: bool) -> Iterator[None]:
    """The last plan that `fails` is the smallest. There is a pause after each try.

    It works under the pool's quick options where it can, and keeps them only if the smallest plan needs them.
    """
    quick = campaign.quick_options
    shrinker = Shrinker(plan, [*campaign.options, *quick], fails)
    shrinker.attempt(campaign.hastened(without_options(plan, quick)))
    if "initializer" in campaign.subject.offers:
        shrinker.attempt(by_initializer(shrinker.smallest))
    yield from shrinker.steps()
    if polishes:
        shrinker.polish()
    shrinker.attempt(without_options(shrinker.smallest, quick))


class Shrinker:
    """Each plan is tried once and its answer remembered, so that the test is steady even if the failure is a race."""

    def __init__(self, plan: Plan, pinned_options: Collection[str], fails: Callable[[Plan], bool]) -> None:
        self.smallest = plan
        self._pinned_options = pinned_options
        self._fails = fails
        self._answers = {codec.encode(_reduce(Dice(lambda most: most), plan, pinned_options)): True}

    def _still_fails(self, plan: Plan, dice: Dice) -> bool:
        if (candidate := _reduce(dice, plan, self._pinned_options)) is None:
            return False
        if (key := codec.encode(candidate)) not in self._answers:
            self._answers[key] = self._fails(candidate)
            self.smallest = candidate if self._answers[key] else self.smallest
        return self._answers[key]

    def attempt(self, plan: Plan) -> None:
        """Go on from another plan, if that fails too."""
        self._still_fails(plan, Dice(lambda most: most))

    def steps(self) -> Iterator[None]:
        """Faults, steps, options and sizes in turn, with a pause after each try, until none gets smaller.

        An option can make every run ten times as slow, so each is first left out by itself.
        """
        for name in sorted(self.smallest.options.keys() - set(self._pinned_options)):
            self.attempt(without_options(self.smallest, [name]))
            yield
        while True:
            plan, choices = self.smallest, _largest_choices(self.smallest, self._pinned_options)
            yield from self._lower(plan, choices, range(len(choices)))
            if plan is self.smallest:
                return

    def _lower(self, plan: Plan, choices: list[int], span: range) -> Iterator[None]:
        """Few of the choices matter, so a whole span is cleared at once, and else each of its halves."""
        for value in range(choices[span.start] if len(span) == 1 else min(len(span), 1)):
            lowered = [value if place in span else choice for place, choice in enumerate(choices)]
            fails = self._still_fails(plan, _making(lowered))
            yield
            if fails:
                choices[:] = lowered
                return
        for half in (span[: len(span) // 2], span[len(span) // 2 :]) if len(span) > 1 else ():
            yield from self._lower(plan, choices, half)

    def polish(self) -> None:
        """Hypothesis also finds the choices that can only be lowered together."""
        plan = self.smallest
        _shrink_with_hypothesis(lambda dice: self._still_fails(plan, dice))


def _largest_choices(plan: Plan, pinned_options: Collection[str]) -> list[int]:
    choices: list[int] = []

    def largest(most: int) -> int:
        choices.append(most)
        return most

    _reduce(Dice(largest), plan, pinned_options)
    return choices


def _making(choices: list[int]) -> Dice:
    row = iter(choices)
    return Dice(lambda most: next(row))


def _shrink_with_hypothesis(fails: Callable[[Dice], bool]) -> None:
    # It takes longer to load than many a search takes to run.
    import hypothesis
    from hypothesis import HealthCheck, Phase, Verbosity, strategies
    from hypothesis.database import InMemoryExampleDatabase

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
        # Each range is a whole number of bits, so that input of all ones makes the largest choices.
        if fails(Dice(lambda most: min(data.draw(strategies.integers(0, 2 ** most.bit_length() - 1)), most))):
            raise _Failed

    # The first call leaves the plan as it is in the database, and the second shrinks it from there.
    with suppress(_Failed):
        test.hypothesis.fuzz_one_input(_ALL_ONES)  # type: ignore[attr-defined]
    with suppress(_Failed):
        test()


def _reduce(dice: Dice, plan: Plan, pinned_options: Collection[str]) -> Plan | None:
    """Every choice is made even for what is dropped, so that each keeps its meaning while the others shrink."""
    kept_faults = [dice.keep() for _ in plan.faults]
    kept_steps = [position for position, step in enumerate(plan.steps) if isinstance(step, Open | Exit) or dice.keep()]
    options = {name: value for name, value in plan.options.items() if name in pinned_options or dice.keep()}
    initializer = dice.keep_or(plan.initializer, "none")
    handlers = tuple(name for name in plan.handlers if dice.keep())
    lives = dice.at_most(plan.lives, (1, FEWEST_LIVES))
    workers = plan.workers if plan.open_ended else dice.at_most(plan.workers)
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
    if fault.place and fault.is_kill and fault.victim != "helper" and not dice.keep():
        return _at_first_task(fault, [None if position is None else steps[position] for position in kept_steps])
    if anchor.step not in kept_steps:
        return None
    step = steps[anchor.step]
    index = min(index, step.count - 1) if isinstance(step, Submit) else index
    return replace(fault, anchor=replace(anchor, step=kept_steps.index(anchor.step), index=index))


def _at_first_task(kill: Fault, steps: list[Step | None]) -> Fault | None:
    """An ordinary kill. A pool that survives none would else have a finding for each of its functions."""
    first = next((position for position, step in enumerate(steps) if isinstance(step, Submit)), None)
    if first is None:
        return None
    if kill.victim == "owner":
        return Fault("kill-owner", "running", Signal(KILL), Anchor("task-start", first), target="owner")
    return Fault("kill-busy", "running", Signal(KILL), Anchor("task-start", first))
