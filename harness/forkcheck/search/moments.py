"""The moments of a pool's plan at which a drawn fault can go."""

from forkcheck.faults.interface import Moment
from forkcheck.model.dice import Dice
from forkcheck.model.faults import Anchor
from forkcheck.model.plan import Collect, Step, Submit
from forkcheck.model.units import Span


class StepMoments:
    def __init__(self, dice: Dice, steps: list[Step]) -> None:
        self._dice = dice
        self._batches = [(position, step) for position, step in enumerate(steps) if isinstance(step, Submit)]
        self._collects = [position for position, step in enumerate(steps) if isinstance(step, Collect)]
        self._delay_ms = dice.scaled(Span(0, 10)) if dice.chance(30) else 0

    def before_work(self) -> Moment:
        return Moment(Anchor("call", self._batches[0][0]), "starting")

    def busy(self, *, early: bool = False) -> Moment:
        if early:
            return Moment(Anchor("task-start", self._batches[0][0]), "running")
        position, batch = self._dice.pick(self._batches)
        anchor = Anchor("task-start", position, self._dice.scaled(Span(0, batch.count - 1), 1))
        return Moment(anchor, "running", self._delay_ms)

    def idle(self) -> Moment:
        return Moment(Anchor("return", self._dice.pick(self._collects)), "idle", self._delay_ms)
