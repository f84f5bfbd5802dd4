"""The search: each job takes the next plan, runs it under its own supervisor, and refines what fails."""

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress

from forkcheck.model.summary import Summary
from forkcheck.model.verdict import Result
from forkcheck.report.totals import Totals
from forkcheck.search.idleness import Idleness
from forkcheck.search.shrink import Enough
from forkcheck.search.sources import Drawn, Trial
from forkcheck.supervisor.client import Dismissed, Supervisor
from forkcheck.supervisor.protocol import Order, latest_end
from forkcheck.triage.findings import Case, Findings
from forkcheck.triage.minimize import Failure, Refiner

_OVERTIME_SECONDS = 1
"""How long a run that is under way at the deadline may go on."""
_REFINING_SECONDS = 8
_REFINING_SHARE = 0.25
_PROGRESS_SECONDS = 0.1
_HEAD_START_SECONDS = 0.12
_BACKLOG_TASKS, _BACKLOG_SHARE = 500, 0.08


class Engine:
    def __init__(
        self,
        sources: list[Drawn],
        totals: Totals,
        findings: Findings,
        deadline: float,
        runs: int | None,
        *,
        refine: bool = True,
    ) -> None:
        self._sources = sources
        self._totals = totals
        self._findings = findings
        self._deadline = deadline
        self._by_runs = runs is not None
        self._runs_left = math.inf if runs is None else runs
        self._refining_seconds = min(_REFINING_SECONDS, _REFINING_SHARE * (deadline - time.monotonic()))
        # A backlog can take minutes in a pool that forks for each task, and other scenarios are waiting.
        shared = len(sources) > 1 and not self._by_runs
        self._backlog_seconds = max(_BACKLOG_SHARE * (deadline - time.monotonic()), 1) if shared else None
        # With this much counted against each, weighty sources have several turns before the slow, light ones.
        self._head_start = 0 if self._by_runs else min(_HEAD_START_SECONDS, (deadline - time.monotonic()) / 200)
        self._changed = threading.Condition()
        self._under_way = 0
        self._hasty = False
        self._refines = refine

    def search(self, supervisors: list[Supervisor], on_progress: Callable[[Summary], None], most_jobs: int = 0) -> None:
        """Many pools mostly sleep, so jobs are added, up to `most_jobs`, while the machine has time to spare."""
        supervisors, idleness = list(supervisors), Idleness()
        with ExitStack() as exits, ThreadPoolExecutor(max(len(supervisors), most_jobs)) as threads:
            try:
                jobs = [threads.submit(self._work, supervisor) for supervisor in supervisors]
                while (state := wait(jobs, _PROGRESS_SECONDS, FIRST_EXCEPTION)).not_done:
                    if len(jobs) < most_jobs and not state.done and idleness.has_room():
                        supervisors.append(exits.enter_context(Supervisor(supervisors[0].target)))
                        jobs.append(threads.submit(self._work, supervisors[-1]))
                    for job in state.done:
                        job.result()
                    with self._changed:
                        self._totals.summary.findings = [case.finding for case in self._findings.cases]
                        on_progress(self._totals.summary)
                for job in jobs:
                    job.result()
            finally:
                with self._changed:
                    self._runs_left = 0
                    self._changed.notify_all()
                for supervisor in supervisors:
                    supervisor.dismiss()

    def _work(self, supervisor: Supervisor) -> None:
        with suppress(Dismissed):
            assert supervisor.subject
            while taken := self._take():
                source, trial = taken
                began = time.monotonic()
                result = self._run(supervisor, source, trial)
                with self._changed:
                    self._under_way -= 1
                    self._changed.notify_all()
                    source.ended(trial, result)
                    self._totals.add(source.campaign.scenario.name, result)
                    self._hasty |= any(breach.by_waiting for breach in result.breaches.values())
                    cases = self._open_cases(_failures(source, trial, result))
                    # To wait out a new hang takes seconds, and its source must not lose its turns by that.
                    if not (self._by_runs or cases):
                        source.spent += time.monotonic() - began
                while cases and self._refines:
                    cases += self._refine(supervisor, cases.pop(0))

    def _take(self) -> tuple[Drawn, Trial] | None:
        """Sources share the time by weight. A search that is bounded by runs shares those, and so is repeatable."""
        with self._changed:
            while self._runs_left > 0 and time.monotonic() < self._deadline:
                ranked = sorted(self._sources, key=self._turn_of)
                offers = ((source, source.take()) for source in (ranked[:1] if self._by_runs else ranked))
                source, trial = next((offer for offer in offers if offer[1]), (None, None))
                if not source or not trial:
                    if not self._under_way:
                        break
                    self._changed.wait()
                elif not self._by_runs and trial.avoidable and self._findings.avoids(trial.plan):
                    source.ended(trial, None)
                else:
                    source.spent += 1 if self._by_runs else 0.001
                    self._runs_left -= 1
                    self._under_way += 1
                    return source, trial
        return None

    def _turn_of(self, source: Drawn) -> float:
        return (source.spent + self._head_start) / source.campaign.scenario.weight

    def _run(self, supervisor: Supervisor, source: Drawn, trial: Trial) -> Result:
        def run(*, hasty: bool) -> Result:
            deadline = min(self._deadline + _OVERTIME_SECONDS, latest_end(trial.plan))
            contract = source.campaign.contract
            keep = trial.record or self._totals.wants_sample(trial.plan)
            share = self._backlog_seconds if trial.plan.task_count >= _BACKLOG_TASKS else None
            order = Order(trial.plan, contract, deadline, hasty, trial.record, keep, share_seconds=share)
            return self._perform(supervisor, source, trial, order)

        hasty = self._hasty
        result = run(hasty=hasty)
        with self._changed:
            waited = [failure for failure in _failures(source, trial, result) if failure.breach.by_waiting]
            unconfirmed = hasty and not all(map(self._findings.known, waited))
            if starved := result.doubt == "starved" and not result.breaches:
                self._totals.add(source.campaign.scenario.name, result)
        return run(hasty=False) if unconfirmed or starved else result

    def _perform(self, supervisor: Supervisor, source: Drawn, trial: Trial, order: Order) -> Result:
        return supervisor.run(order)

    def _open_cases(self, failures: list[Failure]) -> list[Case]:
        return list(filter(None, map(self._findings.add, failures)))

    def _refine(self, supervisor: Supervisor, case: Case) -> list[Case]:
        """Returns the further cases that show once this one's cause is known."""
        is_new = case.refining
        failure = case.failure if is_new else case.rivals[-1]
        refiner = Refiner(failure, supervisor.run, self._refining_seconds, self._deadline)
        with suppress(Enough):
            refiner.shrink()
        if not is_new:
            with suppress(Enough):
                refiner.count_replays()
                with self._changed:
                    self._findings.contested(case, refiner.failure, refiner.replays)
            return []
        with self._changed:
            parked = self._findings.shrunk(case, refiner.failure, fully=refiner.shrunk)
            merged = case not in self._findings.cases
        if not merged:
            with suppress(Enough):
                refiner.count_replays()
            with self._changed:
                self._findings.replayed(case, refiner.replays, refiner.sites)
        return self._reopen(supervisor, parked)

    def _reopen(self, supervisor: Supervisor, failures: list[Failure]) -> list[Case]:
        """They passed for a known finding, so they may have been found in haste."""
        cases = []
        for failure in failures:
            with self._changed:
                if failure.is_confirmed or self._findings.known(failure):
                    cases += self._open_cases([failure])
                    continue
            with suppress(Enough):
                if confirmed := Refiner(failure, supervisor.run, 0, self._deadline).again_with_patience():
                    with self._changed:
                        cases += self._open_cases([confirmed])
        return cases


def _failures(source: Drawn, trial: Trial, result: Result) -> list[Failure]:
    return [Failure(source.campaign, trial.plan, name, result) for name in result.findings]
