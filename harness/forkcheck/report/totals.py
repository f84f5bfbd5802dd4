"""Adds up the results of runs into a summary."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from importlib.metadata import version

from forkcheck.model.account import joint_account
from forkcheck.model.contract import Subject
from forkcheck.model.lines import Reach
from forkcheck.model.pairs import Pair, pairs_of
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Summary, Tally
from forkcheck.model.verdict import INVARIANTS, Invariant, Result, Status
from forkcheck.report.lines import report_of, sources_of
from forkcheck.report.shortfalls import shortfalls
from forkcheck.report.unproven import doubt_of, note_doubts
from forkcheck.triage.cases import Cases

_SAMPLE_TASKS = 200


class Totals:
    def __init__(self, command: str, subject: Subject, seed: int | None, began: float) -> None:
        system = os.uname()
        host = {
            "forkcheck": version("forkcheck"),
            "kernel": f"{system.release} {system.machine}",
            "observation": "sampling" if subject.sampled else "ptrace",
        }
        tallies = {name: Tally() for name in INVARIANTS}
        self.summary = Summary(command=command, subject=subject, seed=seed, invariants=tallies, host=host)
        self.sample = b""
        """The history of a passing run, if possible one in which faults fired."""
        self.pairs: set[Pair] = set()
        self.reach = Reach()
        self._sample_has_faults = False
        self._began = began
        self._broken: dict[int, dict[Invariant, bool]] = {}
        """For each failed run, whether each breach only follows from a hang."""

    def wants_sample(self, plan: Plan) -> bool:
        return plan.task_count <= _SAMPLE_TASKS and (
            not self.sample or (bool(plan.faults) and not self._sample_has_faults)
        )

    def add(self, scenario: str, result: Result) -> int:
        """Returns the number of the run."""
        summary = self.summary
        if result.doubt:
            _count(summary.doubts, [result.doubt])
        reason = f"a run went wrong that may only have met {result.host_limit}"
        summary.reasons += [reason] if result.host_limit and reason not in summary.reasons else []
        if result.doubt == "out of time" and not result.breaches:
            return 0
        if result.history and not (result.breaches or result.doubt or self._sample_has_faults):
            self.sample, self._sample_has_faults = result.history, bool(result.fired)
        summary.runs += 1
        summary.failed_runs += bool(result.breaches)
        _count(summary.scenarios, [scenario])
        _count(summary.exercised, result.exercised)
        self.pairs |= pairs_of(result.exercised)
        summary.account = joint_account([summary.account, result.account])
        # Runs word the same doubt with figures of their own, so the first stands for its invariant.
        doubted = {reason.partition(":")[0] for reason in summary.reasons}
        summary.reasons += [reason for reason in result.reasons if reason.partition(":")[0] not in doubted]
        for name, verdict in result.verdicts.items():
            tally = summary.invariants[name]
            tally.passed += verdict.status == "pass"
            tally.failed += verdict.status == "fail"
            if verdict.status == "inconclusive":
                tally.inconclusive += 1
                note_doubts(tally, doubt_of(name, result))
            _count(tally.exercised, verdict.exercised)
            _judge(tally)
        if result.breaches:
            self._broken[summary.runs] = {name: breach.follows_hang for name, breach in result.breaches.items()}
        return summary.runs

    def line_files(self) -> dict[str, bytes]:
        """Also puts their totals into the summary."""
        self.summary.lines, files = report_of(sources_of(self.reach), is_partial=self.reach.is_partial)
        return files

    def _take_back(self, cases: Cases) -> None:
        """The failures that the baseline accepts, and those that only haste has seen."""
        standing = {(run, signature.invariant) for case in cases.confirmed() for run, signature, _ in case.sightings}
        accepted = {(run, signature.invariant) for run, signature, _ in cases.accepted}
        self.summary.failed_runs = len({run for run, _ in standing})
        if len(cases.open) > len(cases.confirmed()):
            _count(self.summary.doubts, ["stalled"])
        for run, breaches in self._broken.items():
            for name, follows_hang in breaches.items():
                tally, failure = self.summary.invariants[name], (run, "no-hang" if follows_hang else name)
                if failure not in standing:
                    tally.failed -= 1
                    tally.accepted += failure in accepted
                    if failure not in accepted:
                        tally.inconclusive += 1
                        note_doubts(tally, "stalled")
                    _judge(tally)

    def close(self, targets: Iterable[Invariant], cases: Cases) -> None:
        """The summary's `reasons` may hold further grounds on which a search without failures is no pass.

        If it has already failed, they say why.
        """
        self._take_back(cases)
        summary, reasons = self.summary, self.summary.reasons
        summary.seconds = round(time.monotonic() - self._began, 3)
        summary.exercised = dict(sorted(summary.exercised.items()))
        summary.targets = [name for name in INVARIANTS if name in targets]
        reasons = [*reasons, *shortfalls([summary])]
        if summary.subject.sampled and reasons:
            reasons = [*reasons, "ptrace is denied here, so processes were only sampled"]
        if summary.doubts.get("stalled"):
            reasons = [*reasons, "the time ran out while a run stood still, which may be a hang: allow more time"]
        if summary.verdict != "fail":
            summary.verdict = "fail" if summary.failed_runs else "inconclusive" if reasons else "pass"
            summary.reasons = [] if summary.failed_runs else reasons


def _judge(tally: Tally) -> None:
    quiet: Status = "inconclusive" if tally.inconclusive and not tally.accepted else "not-applicable"
    tally.verdict = "fail" if tally.failed else "pass" if tally.passed else quiet


def _count(counts: dict[str, int], more: Iterable[str] | dict[str, int]) -> None:
    for name, count in Counter(more).items():
        counts[name] = counts.get(name, 0) + count
