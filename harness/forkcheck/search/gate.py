"""The search as a gate runs it: only its shard's plans, and with the failures that the baseline accepts set aside."""

import math
import time

from msgspec.structs import replace

from forkcheck.model.plan import Plan, Submit
from forkcheck.model.settings import Shard
from forkcheck.model.verdict import Result
from forkcheck.report.totals import Totals
from forkcheck.search.engine import Engine
from forkcheck.search.sources import Drawn, Trial
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order
from forkcheck.triage.baseline import Known, Run
from forkcheck.triage.findings import Case
from forkcheck.triage.minimize import Failure
from forkcheck.triage.sieve import Sieve

_TRIMMED_TASKS, _BACKLOG_SECONDS = 200, 5
_THOROUGH_SECONDS = 30
"""For refining, where time is ample. A finding that is not shrunk hides its like, and matches on no other seed."""


class Gate(Engine):
    def __init__(
        self, sources: list[Drawn], totals: Totals, sieve: Sieve, deadline: float, runs: int | None, shard: Shard | None
    ) -> None:
        super().__init__(sources, totals, sieve, deadline, runs)
        self._sieve = sieve
        self._shard = shard
        self.trims = False
        """Whether to cut down a backlog that the pool is too slow for, which could take it many minutes."""
        self._most_tasks = math.inf
        self._refining_seconds = max(self._refining_seconds, min(_THOROUGH_SECONDS, (deadline - time.monotonic()) / 20))

    def _take(self) -> tuple[Drawn, Trial] | None:
        """Every shard draws all the plans and counts them against the bound, and runs only its own."""
        with self._changed:
            while (taken := super()._take()) and self._shard:
                lot = taken[1].lot
                if lot is None or self._shard.holds(lot):
                    break
                self._under_way -= 1
            return taken

    def _perform(self, supervisor: Supervisor, source: Drawn, trial: Trial, order: Order) -> Result:
        result = self._run_trimmed(supervisor, source, trial, order)
        for name in result.findings if self._sieve.baseline else ():
            self._examine(Failure(source.campaign, trial.plan, name, result), supervisor.run)
        return result

    def _run_trimmed(self, supervisor: Supervisor, source: Drawn, trial: Trial, order: Order) -> Result:
        """Faults are anchored to tasks, so only a plan with none can be cut down."""
        while self.trims and not trial.plan.faults and trial.plan.task_count > _TRIMMED_TASKS:
            trial.plan = _trimmed(trial.plan, self._most_tasks)
            result = supervisor.run(replace(order, plan=trial.plan, share_seconds=_BACKLOG_SECONDS))
            if result.doubt != "out of time" or result.breaches or time.monotonic() > self._deadline:
                return result
            with self._changed:
                self._totals.add(source.campaign.scenario.name, result)
                self._most_tasks = min(self._most_tasks, max(trial.plan.task_count // 4, _TRIMMED_TASKS / 2))
        return supervisor.run(replace(order, plan=trial.plan))

    def _examine(self, failure: Failure, run: Run) -> None:
        with self._changed:
            has_case = any(case.finding.shrunk and case.explains(failure) for case in self._sieve.cases)
        if not has_case and (known := self._explanation(failure, run)):
            with self._changed:
                self._sieve.excuse(failure, known)

    def _explanation(self, failure: Failure, run: Run) -> Known | None:
        return next((known for known in self._sieve.baseline if known.explains(failure, run, self._deadline)), None)

    def _refine(self, supervisor: Supervisor, case: Case) -> list[Case]:
        """A large plan may fail at a site of its own, and shrink to an accepted finding all the same."""
        first, is_new = case.failure, case.refining
        further = super()._refine(supervisor, case)
        known = self._explanation(case.failure, supervisor.run) if is_new and case.failure is not first else None
        with self._changed:
            if not known or case not in self._sieve.cases:
                return further
            known.sites |= case.sites
            left = self._sieve.withdraw(case)
            self._sieve.excuse(first, known)
        for failure in left:
            if failure is not first:
                self._examine(failure, supervisor.run)
        return further + self._reopen(supervisor, left)


def _trimmed(plan: Plan, most_tasks: float) -> Plan:
    share = min(most_tasks / plan.task_count, 1)
    steps = (
        replace(step, count=math.ceil(share * step.count)) if isinstance(step, Submit) else step for step in plan.steps
    )
    return replace(plan, steps=tuple(steps))
