"""Sources that pass on the plans of another, or some of them."""

import math
from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from forkcheck.model.features import exercisable
from forkcheck.model.plan import Plan, Submit
from forkcheck.model.settings import Shard
from forkcheck.model.verdict import Result
from forkcheck.search.sources import Source, Trial

_BACKLOG_TASKS, _FEWEST_TRIMMED_TASKS = 500, 100
_MOST_DRAWS, _MOST_TRIES = 2000, 20


class Sharded:
    """Every shard draws all the plans and counts them against the bound, and runs only its own."""

    def __init__(self, source: Source, shard: Shard) -> None:
        self.campaign, self._source, self._shard = source.campaign, source, shard

    def take(self) -> Trial | None:
        if (trial := self._source.take()) and trial.lot is not None:
            trial.is_foreign = not self._shard.holds(trial.lot)
        return trial

    def ended(self, trial: Trial, result: Result | None) -> None:
        self._source.ended(trial, result)


class Wanted:
    """Only the plans that have something which is `lacking` as yet, out of a bounded number."""

    def __init__(self, source: Source, lacking: Callable[[], set[str]]) -> None:
        self.campaign, self._source, self._lacking = source.campaign, source, lacking
        self._draws = iter(range(_MOST_DRAWS))
        self._tries: Counter[str] = Counter()

    def take(self) -> Trial | None:
        lacking = {name for name in self._lacking() if self._tries[name] < _MOST_TRIES}
        for _ in self._draws if lacking else ():
            if (trial := self._source.take()) is None or trial.record:
                return trial
            if not trial.is_foreign and (wanted := lacking & exercisable(trial.plan)):
                self._tries.update(wanted)
                return trial
            self._source.ended(trial, None)
        return None

    def ended(self, trial: Trial, result: Result | None) -> None:
        self._source.ended(trial, result)


class Trimmed:
    """A backlog can take minutes in a pool that forks for each task, while other scenarios wait.

    So it is given up after `seconds`, and later ones are cut down to a quarter of it.
    """

    def __init__(self, source: Source, seconds: float) -> None:
        self.campaign, self._source, self._seconds = source.campaign, source, seconds
        self._most_tasks = math.inf

    def take(self) -> Trial | None:
        if (trial := self._source.take()) and trial.plan.task_count >= _BACKLOG_TASKS:
            # Faults are anchored to tasks, so only a plan with none can be cut down.
            trial.plan = trial.plan if trial.plan.faults else _trimmed(trial.plan, self._most_tasks)
            trial.share_seconds = self._seconds
        return trial

    def ended(self, trial: Trial, result: Result | None) -> None:
        if trial.share_seconds and result and result.doubt == "out of time":
            self._most_tasks = min(self._most_tasks, max(trial.plan.task_count // 4, _FEWEST_TRIMMED_TASKS))
        self._source.ended(trial, result)


def _trimmed(plan: Plan, most_tasks: float) -> Plan:
    share = min(most_tasks / plan.task_count, 1)
    steps = (
        replace(step, count=math.ceil(share * step.count)) if isinstance(step, Submit) else step for step in plan.steps
    )
    return replace(plan, steps=tuple(steps))
