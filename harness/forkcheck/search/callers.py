"""Hands some of a plan's calls from the main thread to another thread, a signal handler or an atexit hook."""

from collections.abc import Callable

from msgspec.structs import replace

from forkcheck.model.dice import Dice
from forkcheck.model.plan import ENDLESS, Caller, Cancel, Collect, Meet, Open, Pause, Resize, Shutdown, Step, Submit


def _suits_thread(step: Step) -> bool:
    return isinstance(step, Open | Submit | Cancel | Collect | Resize | Shutdown)


def _suits_handler(step: Step) -> bool:
    """A handler does not wait for results."""
    return isinstance(step, Open | Cancel | Shutdown) or (isinstance(step, Submit) and step.via == "submit")


_SUITS: dict[str, tuple[Caller, Callable[[Step], bool]]] = {
    "other-thread": ("thread", _suits_thread),
    "in-handler": ("handler", _suits_handler),
}


def with_callers(dice: Dice, steps: list[Step], wanted: list[str]) -> list[Step]:
    """Each step keeps its position, since faults are anchored to those."""
    steps, free = list(steps), _free(steps)
    if "at-exit" in wanted:
        met = max((at for at, step in enumerate(steps) if isinstance(step, Meet)), default=-1)
        end = next(at for at, step in enumerate(steps) if isinstance(step, Shutdown))
        if hooks := [at for at in free if met < at <= end and isinstance(steps[at], Open | Submit | Shutdown)]:
            hooked = dice.pick(hooks)
            steps[hooked] = replace(steps[hooked], by="atexit")
            free = [at for at in free if at < hooked]
    for use, (caller, suits) in _SUITS.items():
        suited = [at for at in free if suits(steps[at]) and steps[at].by == "main"]
        for at in [dice.pick(suited), *dice.some(suited, 25)] if use in wanted and suited else []:
            steps[at] = replace(steps[at], by=caller)
    return steps


def _free(steps: list[Step]) -> list[int]:
    """The main thread keeps the end of a with block, and the call that ends endless tasks."""
    free, is_due = [], False
    for at, step in enumerate(steps):
        if step.by == "main" and not is_due and not (isinstance(step, Shutdown) and step.block):
            free.append(at)
        is_due = bool(step.kinds & ENDLESS) if isinstance(step, Submit) else is_due and isinstance(step, Pause)
    return free
