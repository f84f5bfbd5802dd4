"""The choices that plans are drawn and simplified with. A seed or Hypothesis can make them."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Self

from forkcheck.model.units import Span

COUNTS = (1, 2, 3, 4, 6, 10, 20, 50, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
SIZES = (0, 5000, 20_000, 70_000, 300_000, 1_000_000, 4_000_000)
MILLISECONDS = (0, 1, 5, 20, 100, 1000)


class Dice:
    """In each choice, a smaller number gives a simpler plan."""

    def __init__(self, up_to: Callable[[int], int]) -> None:
        self._up_to = up_to

    @classmethod
    def seeded(cls, seed: str) -> Self:
        random = Random(seed)
        return cls(lambda most: random.randint(0, most))

    def between(self, low: int, high: int) -> int:
        return low if low >= high else low + self._up_to(high - low)

    def pick[T](self, values: Sequence[T]) -> T:
        return values[self.between(0, len(values) - 1)]

    def chance(self, percent: int) -> bool:
        return self.between(0, 99) >= 100 - percent

    def keep(self) -> bool:
        return bool(self.between(0, 1))

    def some[T](self, values: Sequence[T], percent: int) -> list[T]:
        return [value for value in values if self.chance(percent)]

    def scaled(self, span: Span, skew: float = 1.5) -> int:
        """Each order of magnitude has its share, and the small ones more, since small runs are quick."""
        share = (self.between(0, 1000) / 1000) ** skew
        return min(int((span.low + 1) * ((span.high + 2) / (span.low + 1)) ** share) - 1, span.high)

    def at_most(self, value: int, ladder: Sequence[int] = COUNTS) -> int:
        return self.pick([*(rung for rung in ladder if rung < value), value])

    def keep_or[T](self, value: T, simplest: T) -> T:
        return value if value == simplest or self.keep() else simplest
