"""The engine: each job takes the next plan from a source, or the next step of triage, and runs it.

Triage has up to half of the time, and all that it needs of the last 30%. Once there is a finding, the last 12% starts
no new plan.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from itertools import count

from msgspec.structs import replace

from forkcheck.config import Limits
from forkcheck.model.verdict import Result
from forkcheck.report.totals import Totals
from forkcheck.search.idleness import Idleness
from forkcheck.search.sources import Source, Trial
from forkcheck.supervisor.client import Dismissed, Supervisor
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.cases import Case, Cases
from forkcheck.triage.failure import Run, failures_of

_TRIAGE_OVERTIME_SECONDS = 3
"""So that a failure of the last moment is replayed too."""
_CLOSING_SHARE, _LAST_SHARE = 0.3, 0.12
"""Triage has half of the time, and all that it wants of the closing part. The last part is for triage alone."""
_ONE_TRACED_IN = 5
"""Of the runs, where to record lines takes a trace function."""
_PROGRESS_SECONDS = 0.1
_HIRING_SECONDS = 2
"""A new job that has less time would take more from the others, as it starts, than it can give."""
_HEAD_START_SECONDS = 0.12
_WAIT_COST_SECONDS = 0.5


class Engine:
    """Unless it `reruns`, it runs each plan of its sources once, with full patience, and no other."""

    def __init__(
        self, sources: Sequence[Source], totals: Totals, cases: Cases, limits: Limits, *, reruns: bool
    ) -> None:
        self._totals = totals
        self._cases = cases
        self._limits = limits
        self._reruns = reruns
        self._by_runs = limits.runs is not None
        self._closing_seconds = _CLOSING_SHARE * limits.seconds_left
        self._last_seconds = _LAST_SHARE * limits.seconds_left if limits.deadline < math.inf else 0
        self._triage_deadline = limits.deadline + _TRIAGE_OVERTIME_SECONDS
        # With this much counted against each, weighty sources have several turns before the slow, light ones.
        self._spent = dict.fromkeys(
            sources, 0 if self._by_runs else min(_HEAD_START_SECONDS, limits.seconds_left / 200)
        )
        self._triage_lead = 0.0
        """The seconds that triage has had beyond those of the search."""
        self._longest = 0.0
        self._changed = threading.Condition()
        self._taken = self._under_way = 0
        self._covered = count()
        self._hasty = self._is_over = False

    def search(self, supervisors: list[Supervisor], hire: Callable[[], Supervisor], show: Callable[[], None]) -> None:
        """Many pools mostly sleep, so while the machine has time to spare, it may `hire` more supervisors."""
        idleness = Idleness()
        with ThreadPoolExecutor(max(len(supervisors), self._limits.most_jobs)) as threads:
            try:
                jobs = [threads.submit(self._work, supervisor) for supervisor in supervisors]
                while (state := wait(jobs, _PROGRESS_SECONDS, FIRST_EXCEPTION)).not_done:
                    if self._under_way == len(jobs) < self._limits.most_jobs and self._is_worth_hiring():
                        more = min(idleness.room_beside(len(jobs)), self._limits.most_jobs - len(jobs))
                        jobs += [threads.submit(self._work, hire()) for _ in range(more)]
                    for job in state.done:
                        job.result()
                    with self._changed:
                        show()
                for job in jobs:
                    job.result()
            except BaseException:
                with self._changed:
                    self._is_over = True
                    self._changed.notify_all()
                for supervisor in supervisors:
                    supervisor.dismiss()
                raise

    def _is_worth_hiring(self) -> bool:
        return self._limits.seconds_left > _HIRING_SECONDS

    def _work(self, supervisor: Supervisor) -> None:
        with suppress(Dismissed):
            assert supervisor.subject
            while work := self._take():
                work(supervisor.run)
                with self._changed:
                    self._under_way -= 1
                    self._changed.notify_all()

    def _take(self) -> Callable[[Run], None] | None:
        with self._changed:
            while not self._is_over:
                is_due = self._triage_lead <= 0 or self._limits.seconds_left <= self._closing_seconds
                if work := (self._next_case() if is_due else None) or self._next_trial() or self._next_case():
                    self._under_way += 1
                    return work
                if not self._under_way:
                    break
                self._changed.wait()
        return None

    def _next_case(self) -> Callable[[Run], None] | None:
        case = self._cases.take() if self._reruns and time.monotonic() < self._triage_deadline else None
        return partial(self._advance, case) if case else None

    def _next_trial(self) -> Callable[[Run], None] | None:
        """Sources share the time by weight. A search that is bounded by runs shares those, and so is repeatable."""
        reserve = self._last_seconds if self._cases.open else 0
        while self._taken != self._limits.runs and self._limits.seconds_left > reserve:
            ranked = sorted(self._spent, key=lambda source: self._spent[source] / source.campaign.scenario.weight)
            offers = ((source, source.take()) for source in (ranked[:1] if self._by_runs else ranked))
            source, trial = next((offer for offer in offers if offer[1]), (None, None))
            if not source or not trial:
                break
            if not self._by_runs and trial.avoidable and self._cases.avoids(trial.plan):
                source.ended(trial, None)
                continue
            self._spent[source] += 1 if self._by_runs else 0.001
            self._taken += 1
            if not trial.is_foreign:
                return partial(self._try, source, trial)
        return None

    def _advance(self, case: Case, run: Run) -> None:
        began = time.monotonic()
        self._cases.advance(case, run, self._triage_deadline)
        with self._changed:
            self._triage_lead += time.monotonic() - began

    def _covering(self, run: Run) -> Run:
        is_picked = next(self._covered) % _ONE_TRACED_IN == 0
        return lambda order: run(replace(order, covers="yes" if is_picked else "if cheap"))

    def _try(self, source: Source, trial: Trial, run: Run) -> None:
        began, campaign = time.monotonic(), source.campaign
        first = result = self._run(source, trial, self._covering(run), hasty=self._hasty)
        failures = failures_of(campaign, trial.plan, result)
        unknown = (failure for failure in failures if not self._cases.is_known(failure))
        is_unsure = any(result.is_disturbed or not failure.is_confirmed for failure in unknown)
        is_starved = self._reruns and result.doubt == "starved" and not result.breaches
        if is_starved:
            with self._changed:
                self._totals.add(campaign.scenario.name, result)
        if is_starved or is_unsure:
            result = self._run(source, trial, run, hasty=False)
            failures = failures_of(campaign, trial.plan, result)
        with self._changed:
            is_novel = first.reach is not None and self._totals.reach.add(first.reach)
            # Which run is the first to reach a line depends on timing, so it must not steer a repeatable search.
            result.is_novel = is_novel and not self._by_runs
            source.ended(trial, result)
            number = self._totals.add(campaign.scenario.name, result)
            self._hasty |= self._reruns and any(breach.by_waiting for breach in result.breaches.values())
        seconds, rerun = time.monotonic() - began, run if self._reruns else None
        opened = [self._cases.admit(failure, number, rerun, self._limits.deadline) for failure in failures]
        with self._changed:
            self._triage_lead -= seconds
            self._longest = max(self._longest, seconds)
            # To wait out a hang takes seconds and no CPU, and its source must not lose its turns by that.
            has_waited = any(breach.by_waiting for breach in result.breaches.values())
            cost = min(seconds, _WAIT_COST_SECONDS) if has_waited else seconds
            self._spent[source] += 0 if self._by_runs or any(opened) else cost

    def _run(self, source: Source, trial: Trial, run: Run, *, hasty: bool) -> Result:
        plan, contract = trial.plan, source.campaign.contract
        # A program may well rest, and would then seem to stand still, so its last run gets the time of a whole one.
        overtime = self._limits.overtime_seconds + (2 * max(plan.seconds or 0, self._longest) if plan.open_ended else 0)
        deadline = min(self._limits.deadline + overtime, latest_end(plan))
        keep = trial.record or self._totals.wants_sample(plan)
        order = Order(plan, contract, deadline, hasty, trial.record, keep, share_seconds=trial.share_seconds)
        return run(replace(order, survey=trial.survey))
