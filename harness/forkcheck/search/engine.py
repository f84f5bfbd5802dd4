"""The engine: each job takes the next plan from a source, or the next step of triage, and runs it.

Triage has up to a third of the time for its new cases, and all that it needs of the last 30%. Once there is a finding,
the last 12% starts no new plan.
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
from forkcheck.search.turns import Turns
from forkcheck.supervisor.client import Dismissed, Supervisor
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.cases import Case, Cases
from forkcheck.triage.failure import Run, failures_of

_TRIAGE_OVERTIME_SECONDS = 3
"""So that a failure of the last moment is replayed too."""
_CLOSING_SHARE, _LAST_SHARE = 0.3, 0.12
_TRIAGE_FOR_EACH_SECOND = 0.5
"""Of the search, until the closing part."""
_ONE_TRACED_IN = 5
"""Of the runs, where to record lines takes a trace function."""
_PROGRESS_SECONDS = 0.1
_HIRING_SECONDS = 2
"""A new job that has less time would take more from the others, as it starts, than it can give."""
_WAIT_COST_IN_RUNS = 3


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
        self._turns = Turns(sources, by_runs=self._by_runs)
        self._room = 0
        """How many jobs may be at work."""
        self._triage_lead = 0.0
        """The seconds that triage has had beyond its share."""
        self._longest = 0.0
        self._changed = threading.Condition()
        self._taken = self._under_way = 0
        self._covered = count()
        self._hasty = self._is_over = False

    def search(self, supervisors: list[Supervisor], hire: Callable[[], Supervisor], show: Callable[[], None]) -> None:
        """Many pools mostly sleep, so while the machine has time to spare, it may `hire` more supervisors.

        They rest while it has none, or every run would crawl, and shrinking with it.
        """
        idleness, most = Idleness(), max(len(supervisors), self._limits.most_jobs)
        fewest = self._limits.jobs if self._limits.most_jobs else len(supervisors)
        self._room = len(supervisors)
        with ThreadPoolExecutor(most) as threads:
            try:
                jobs = [threads.submit(self._work, supervisor) for supervisor in supervisors]
                while (state := wait(jobs, _PROGRESS_SECONDS, FIRST_EXCEPTION)).not_done:
                    for job in state.done:
                        job.result()
                    with self._changed:
                        if self._under_way >= self._room:
                            room = self._room + idleness.room_beside(self._room)
                            self._room = max(min(room, most if self._is_worth_hiring() else len(jobs)), fewest)
                            self._changed.notify_all()
                        show()
                    jobs += [threads.submit(self._work, hire()) for _ in range(self._room - len(jobs))]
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
                if self._under_way >= self._room:
                    self._changed.wait()
                    continue
                is_closing = self._limits.seconds_left <= self._closing_seconds
                due = self._next_case(urgent_only=not is_closing) if is_closing or self._triage_lead <= 0 else None
                if work := due or self._next_trial() or self._next_case(urgent_only=False):
                    self._under_way += 1
                    return work
                if not self._under_way:
                    break
                self._changed.wait()
        return None

    def _next_case(self, *, urgent_only: bool) -> Callable[[Run], None] | None:
        has_time = self._reruns and time.monotonic() < self._triage_deadline
        case = self._cases.take(urgent_only=urgent_only) if has_time else None
        return partial(self._advance, case) if case else None

    def _next_trial(self) -> Callable[[Run], None] | None:
        reserve = self._last_seconds if self._cases.open else 0
        while self._taken != self._limits.runs and self._limits.seconds_left > reserve:
            offers = ((source, source.take()) for source in self._turns.ranked())
            source, trial = next((offer for offer in offers if offer[1]), (None, None))
            if not source or not trial:
                break
            if not self._by_runs and trial.avoidable and self._cases.avoids(trial.plan):
                source.ended(trial, None)
                continue
            self._turns.begin(source)
            self._taken += 1
            if not trial.is_foreign:
                return partial(self._try, source, trial)
            self._turns.end(source, self._turns.usual_seconds)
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
            self._triage_lead -= _TRIAGE_FOR_EACH_SECOND * seconds
            self._longest = max(self._longest, seconds)
            # To wait out a hang takes seconds and no CPU, and its source must not lose its turns by that.
            has_waited = any(breach.by_waiting for breach in result.breaches.values())
            cost = min(seconds, _WAIT_COST_IN_RUNS * self._turns.usual_seconds) if has_waited else seconds
            self._turns.end(source, 0 if any(opened) else cost)

    def _run(self, source: Source, trial: Trial, run: Run, *, hasty: bool) -> Result:
        plan, contract = trial.plan, source.campaign.contract
        # A program may well rest, and would then seem to stand still, so its last run gets the time of a whole one.
        overtime = self._limits.overtime_seconds + (2 * max(plan.seconds or 0, self._longest) if plan.open_ended else 0)
        deadline = min(self._limits.deadline + overtime, latest_end(plan))
        keep = trial.record or self._totals.wants_sample(plan)
        order = Order(plan, contract, deadline, hasty, trial.record, keep, share_seconds=trial.share_seconds)
        return run(replace(order, survey=trial.survey))
