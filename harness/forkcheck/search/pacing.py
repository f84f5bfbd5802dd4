"""Keeps slow options, such as a fresh interpreter for each worker, to a quarter of a source's time."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

from forkcheck.model import features
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Result
from forkcheck.search.sources import Source, Trial

Options = frozenset[str]

_SLOW_FACTOR = 3
_MOST_PASSED_OVER = 30
"""In a row. Fast plans may be rare, and each draw takes time too."""


class Paced:
    """An option is slow if even its fastest run was. To have no option counts as one."""

    def __init__(self, source: Source, clock: Callable[[], float] = time.monotonic) -> None:
        self.campaign, self._source, self._clock = source.campaign, source, clock
        self._began: dict[Trial, float] = {}
        self._fastest: dict[str, float] = {}
        self._spent: defaultdict[Options, float] = defaultdict(float)

    def take(self) -> Trial | None:
        slow_seconds = sum(seconds for options, seconds in self._spent.items() if self._is_slow(options))
        trial = self._source.take()
        for _ in range(_MOST_PASSED_OVER if 4 * slow_seconds > sum(self._spent.values()) else 0):
            if not (trial and trial.drawing and self._is_slow(_options(trial.plan))):
                break
            self._source.ended(trial, None)
            trial = self._source.take()
        if trial and trial.drawing and not trial.is_foreign:
            self._began[trial] = self._clock()
        return trial

    def ended(self, trial: Trial, result: Result | None) -> None:
        began = self._began.pop(trial, None)
        # How long a hang was waited for says nothing of the options.
        if began is not None and result and not result.breaches:
            seconds = self._clock() - began
            for option in _options(trial.plan):
                self._fastest[option] = min(self._fastest.get(option, math.inf), seconds)
            self._spent[_options(trial.plan)] += seconds
        self._source.ended(trial, result)

    def _is_slow(self, options: Options) -> bool:
        most = _SLOW_FACTOR * min(self._fastest.values(), default=0)
        return any(self._fastest.get(option, 0) > most for option in options)


def _options(plan: Plan) -> Options:
    return frozenset([features.option(*item) for item in plan.options.items()] or [""])
