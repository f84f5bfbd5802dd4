"""Hypothesis, under our own source of choices.

Its default source mixes in constants from whatever modules are loaded, so a seed would not fix a plan. Ours is a
Hypothesis backend that draws from a seed alone or, to give the shrinker its start, always takes the largest choice.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from random import Random
from typing import Any, NoReturn, TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity, strategies
from hypothesis.internal.conjecture.providers import AVAILABLE_PROVIDERS, PrimitiveProvider

from forkcheck.model.units import Span

T = TypeVar("T")

_SPARE_EXAMPLES = 10
_source = threading.local()


class _Provider(PrimitiveProvider):
    def draw_integer(self, min_value: int | None = None, max_value: int | None = None, **_: Any) -> int:
        return int(_source.choose(min_value, max_value))

    def _unused(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("plans are made of integer choices")

    draw_boolean = draw_float = draw_string = draw_bytes = _unused


AVAILABLE_PROVIDERS["forkcheck"] = _Provider


@functools.cache
def _up_to(most: int) -> strategies.SearchStrategy[int]:
    return strategies.integers(0, most)


class Dice:
    """The choices that plans are made of. In each, a smaller choice gives a simpler plan."""

    def __init__(self, up_to: Callable[[int], int]) -> None:
        self._up_to = up_to

    def between(self, low: int, high: int) -> int:
        return low if low >= high else low + self._up_to(high - low)

    def pick(self, values: Sequence[T]) -> T:
        return values[self.between(0, len(values) - 1)]

    def chance(self, percent: int) -> bool:
        return self.between(0, 99) >= 100 - percent

    def keep(self) -> bool:
        return bool(self.between(0, 1))

    def some(self, values: Sequence[T], percent: int) -> list[T]:
        return [value for value in values if self.chance(percent)]

    def scaled(self, span: Span, skew: float = 1.5) -> int:
        """Each order of magnitude has its share, and the small ones more, since small runs are quick."""
        share = (self.between(0, 1000) / 1000) ** skew
        return min(int((span.low + 1) * ((span.high + 2) / (span.low + 1)) ** share) - 1, span.high)


class Enough(BaseException):
    """Ends an exploration early."""


class _Failed(Exception):
    pass


def _explore(attempt: Callable[[Dice], bool], examples: int) -> None:
    """`attempt` makes its choices and says whether they fail. `examples` bounds the tries before a failure."""

    @strategies.composite
    def failures(draw: strategies.DrawFn) -> bool:
        return attempt(Dice(lambda most: draw(_up_to(most))))

    def test(fails: bool) -> None:
        if fails:
            raise _Failed

    settings = hypothesis.settings(
        backend="forkcheck",
        database=None,
        deadline=None,
        derandomize=True,
        max_examples=examples + _SPARE_EXAMPLES,
        phases=[Phase.generate, Phase.shrink],
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
    )
    with suppress(Enough, _Failed):
        settings(hypothesis.given(failures())(test))()


def generate(build: Callable[[Dice], T], seeds: Sequence[str]) -> list[T]:
    """One value for each seed, which depends on that seed alone."""
    built: list[T] = []

    def attempt(dice: Dice) -> bool:
        _source.choose = max
        # Hypothesis first tries the simplest value, without asking its backend.
        if dice.keep():
            _source.choose = Random(seeds[len(built)]).randint
            built.append(build(dice))
        if len(built) == len(seeds):
            raise Enough
        return False

    _explore(attempt, len(seeds))
    return built


def minimize(build: Callable[[Dice], T], fails: Callable[[T], bool]) -> None:
    """Shrink from the value that the largest choices give, which is taken to fail. `fails` must be steady."""
    largest = build(Dice(lambda most: most))
    _source.choose = max
    _explore(lambda dice: (value := build(dice)) == largest or fails(value), 1)
