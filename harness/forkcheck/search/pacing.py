"""Keeps slow options, such as a fresh interpreter for each worker, to a fifth of a search's time."""

import math
import time
from collections import defaultdict
from collections.abc import Callable

from forkcheck.model import features
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Result
from forkcheck.search.sources import Source, Trial
from forkcheck.triage.ablation import without

Options = frozenset[str]

_SLOW_FACTOR = 3
_SLOW_SHARE = 0.2
_MOST_PASSED_OVER = 30
"""In a row. Fast plans may be rare, and each draw takes time too."""


class Pace:
    """What all sources have learnt. An option is slow if even its fastest run was. To have no option counts as one."""

    def __init__(self) -> None:
        self._fastest: dict[str, float] = {}
        self._spent: defaultdict[Options, float] = defaultdict(float)

    def add(self, plan: Plan, seconds: float) -> None:
        for option in _options(plan):
            self._fastest[option] = min(self._fastest.get(option, math.inf), seconds)
        self._spent[_options(plan)] += seconds

    def overdrawn(self) -> set[str]:
        """The slow options, while they have had more than their share."""
        most = _SLOW_FACTOR * min(self._fastest.values(), default=0)
        slow = {option for option, seconds in self._fastest.items() if seconds > most}
        taken = sum(seconds for options, seconds in self._spent.items() if options & slow)
        return slow if taken > _SLOW_SHARE * sum(self._spent.values()) else set()


class Paced:
    """A drawn plan loses its overdrawn options, and so keeps its other features. If it is still slow, it is skipped."""

    def __init__(self, source: Source, pace: Pace, clock: Callable[[], float] = time.monotonic) -> None:
        self.campaign, self._source, self._pace, self._clock = source.campaign, source, pace, clock
        self._began: dict[Trial, float] = {}

    def take(self) -> Trial | None:
        slow, trial = self._pace.overdrawn(), self._source.take()
        for _ in range(_MOST_PASSED_OVER):
            if not (trial and trial.drawing and slow & _options(trial.plan)):
                break
            faster = without(trial.plan, slow, self.campaign.options)
            faster = self.campaign.hastened(faster) if self.campaign.scenario.vary_options else faster
            if not slow & _options(faster) and self.campaign.allows(faster):
                trial.plan = faster
                break
            self._source.ended(trial, None)
            trial = self._source.take()
        if trial and not (trial.record or trial.is_foreign):
            self._began[trial] = self._clock()
        return trial

    def ended(self, trial: Trial, result: Result | None) -> None:
        began = self._began.pop(trial, None)
        # How long a hang was waited for says nothing of the options.
        if began is not None and result and not result.breaches:
            self._pace.add(trial.plan, self._clock() - began)
        self._source.ended(trial, result)


def _options(plan: Plan) -> Options:
    return frozenset([features.option(*item) for item in plan.options.items()] or [""])
