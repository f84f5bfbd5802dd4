"""Confidence intervals for repeated measurements."""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from forkcheck.model.codec import Value

RISK = 0.05
"""The chance of a false claim that is put up with."""
FEWEST_REPEATS = 3
"""With fewer, nothing is known of the noise."""
_TRIMMED_SHARE = 0.2
_LEAST_NOISE = 0.002
"""A few repeats can agree by chance, or by rounding, more closely than a trial can measure."""
_WIDEST = 20
"""As a logarithm. JSON has no infinity."""


class Ratio(Value, frozen=True):
    """How many times one measure is another, with the bounds of its interval."""

    value: float
    low: float
    high: float

    @property
    def is_significant(self) -> bool:
        return not self.low <= 1 <= self.high


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """The 95% interval from order statistics, as benchstat gives it. There is none for fewer than six values."""
    ordered, count = sorted(values), len(values)
    tails = accumulate(math.comb(count, below) for below in range(count))
    outside = sum(2 * tail / 2**count <= RISK for tail in tails)
    return (ordered[outside - 1], ordered[-outside]) if outside else None


def typical(values: Sequence[float]) -> float:
    """The trimmed geometric mean, which is what `ratio` compares."""
    return math.exp(_trimmed(values)[0])


def ratio(values: Sequence[float], others: Sequence[float], risk: float) -> Ratio:
    """Each bound is wrong with a chance of `risk`. Both sides need `FEWEST_REPEATS` values, all above 0.

    This is Yuen's test, on logarithms: Welch's, with the extremes trimmed so that one stalled trial does not count.
    A test of ranks could not tell even a tenfold difference, among many cells, before about eight repeats.
    """
    (mean, variance, freedom), (other_mean, other_variance, other_freedom) = _trimmed(values), _trimmed(others)
    joint = (variance + other_variance) ** 2 / (variance**2 / freedom + other_variance**2 / other_freedom)
    width = min(student_quantile(risk, math.floor(joint + 1e-9)) * math.sqrt(variance + other_variance), _WIDEST)
    return Ratio(*(math.exp(mean - other_mean + shift) for shift in (0, -width, width)))


def _trimmed(values: Sequence[float]) -> tuple[float, float, int]:
    """The trimmed mean of the logarithms, its variance, and its degrees of freedom."""
    logarithms, cut = sorted(map(math.log, values)), int(_TRIMMED_SHARE * len(values))
    kept = logarithms[cut : len(values) - cut]
    winsorized = kept[:1] * cut + kept + kept[-1:] * cut
    centre, freedom = statistics.fmean(winsorized), max(len(kept) - 1, 1)
    variance = sum((each - centre) ** 2 for each in winsorized) / freedom
    return statistics.fmean(kept), max(variance, _LEAST_NOISE**2) / len(kept), freedom


@cache
def student_quantile(tail: float, freedom: int) -> float:
    """What Student's t exceeds with a chance of `tail`."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - 2 * tail else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _within(angle: float, freedom: int) -> float:
    """The chance that |t| is below √freedom · tan(angle), which for whole degrees of freedom is a finite series."""
    is_odd = freedom % 2
    total, term = 0.0, math.cos(angle) ** is_odd
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if is_odd else math.sin(angle) * total
