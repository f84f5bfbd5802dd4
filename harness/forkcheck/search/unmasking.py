"""A known bug hides whatever else its plan would have shown, so the plan is run again without that bug's cause."""

from collections import deque
from collections.abc import Callable, Set

from forkcheck.model import features
from forkcheck.model.plan import Plan
from forkcheck.model.verdict import Result
from forkcheck.search.sources import Source, Trial
from forkcheck.triage.ablation import without

_MOST_WAITING = 30


class Unmasked:
    """A drawn plan that failed, or was passed over, waits until `known_causes` can say what to take out of it."""

    def __init__(self, source: Source, known_causes: Callable[[Plan], Set[str]]) -> None:
        self.campaign, self._source, self._known_causes = source.campaign, source, known_causes
        self._waiting: deque[Plan] = deque(maxlen=_MOST_WAITING)
        self._ours: set[Trial] = set()

    def take(self) -> Trial | None:
        for plan in list(self._waiting):
            if causes := self._known_causes(plan):
                self._waiting.remove(plan)
                rest = without(plan, causes, self.campaign.options)
                left = features.causes(rest)
                if left and left < features.causes(plan) and self.campaign.allows(rest):
                    self._ours.add(trial := Trial(rest, avoidable=False))
                    return trial
        return self._source.take()

    def ended(self, trial: Trial, result: Result | None) -> None:
        if (trial.drawing or trial in self._ours) and (result is None or result.breaches):
            self._waiting.append(trial.plan)
        if trial in self._ours:
            self._ours.remove(trial)
        else:
            self._source.ended(trial, result)
