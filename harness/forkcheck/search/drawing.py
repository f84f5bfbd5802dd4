"""A plan together with the choices that made it, so that it can be drawn again with a few of them changed.

Whatever the choices, the result is a plan that could have been drawn, so it is as valid as any other.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from random import Random

from forkcheck.model.dice import Dice
from forkcheck.model.plan import Plan

_CHANGES = (1, 2, 2, 4, 8)
_MOST_TRIES = 20


@dataclass(frozen=True)
class Drawing:
    draw: Callable[[Dice], Plan]
    choices: list[int]
    plan: Plan

    @classmethod
    def of(cls, draw: Callable[[Dice], Plan], random: Random, given: Sequence[int | None] = ()) -> Drawing:
        """`random` makes each choice that is not `given`."""
        choices, wishes = list[int](), chain(given, repeat(None))

        def up_to(most: int) -> int:
            wish = next(wishes)
            choices.append(random.randint(0, most) if wish is None or wish > most else wish)
            return choices[-1]

        return cls(draw, choices, draw(Dice(up_to)))

    def varied(self, random: Random) -> Drawing | None:
        """Many choices make no difference. None if no other plan comes of them."""
        for _ in range(_MOST_TRIES):
            places = random.sample(range(len(self.choices)), min(random.choice(_CHANGES), len(self.choices)))
            given = [None if place in places else choice for place, choice in enumerate(self.choices)]
            if (other := self.of(self.draw, random, given)).plan != self.plan:
                return other
        return None
