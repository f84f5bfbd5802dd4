"""The one place that opens supervisors, a report's folder and the totals, and handles Ctrl-C."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from forkcheck.config import Campaign, Config, Limits
from forkcheck.model import codec
from forkcheck.model.contract import Subject
from forkcheck.model.errors import UsageError
from forkcheck.model.paths import import_folders, portable
from forkcheck.model.program import COMMAND
from forkcheck.model.summary import Finding, Replay
from forkcheck.model.verdict import Invariant
from forkcheck.report.findings import finding_of_case
from forkcheck.report.folder import Folder
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.shortfalls import unexercised
from forkcheck.report.totals import Totals
from forkcheck.search.engine import Engine
from forkcheck.search.filters import Sharded, Trimmed, Wanted
from forkcheck.search.pacing import Pace, Paced
from forkcheck.search.sources import Source, Swept
from forkcheck.search.unmasking import Unmasked
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.host_limits import named_limits
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.triage.baseline import Baseline
from forkcheck.triage.cases import Case, Cases
from forkcheck.triage.grouping import grouped

Require = Callable[[Campaign, Collection[str]], list[str]]
"""What a campaign must exercise for a pass, given what has been."""

_MOST_EXTRA_SECONDS = 300


class Session(ExitStack):
    """Its user will `start` supervisors, `open` the report once the input has proved right, `search` and `finish`."""

    def __init__(self, command: str, config: Config, progress: Progress, *, spare: Path | None = None) -> None:
        super().__init__()
        self.supervisors: list[Supervisor] = []
        self.folders = import_folders()
        """Where a replay may look for the pool."""
        self._command = command
        self._config = config
        self._progress = progress
        self.enter_context(named_limits())
        self._folder = self.enter_context(Folder(config.settings.out, spare))
        self._secured: set[Case] = set()

    def start(self, target: TargetSpec) -> Supervisor:
        self.supervisors.append(self.enter_context(Supervisor(target)))
        return self.supervisors[-1]

    def subject_of(self, target: TargetSpec, name: str, limits: Limits) -> Subject:
        """Start the search's jobs, and wait for the first to describe the target."""
        target = replace(target, covers=self._command in ("run", "sweep"))
        first, *_ = [self.start(target) for _ in range(limits.jobs)]
        subject = first.await_subject(limits.deadline)
        subject.pool = name
        return subject

    def open(self, subject: Subject, seed: int | None = None, further_files: Sequence[str] = ()) -> None:
        self._baseline = Baseline.read(self._config.settings.baseline, subject.pool)
        self._folder.open(further_files)
        self.cases = Cases(self._baseline)
        self.totals = Totals(self._command, subject, seed, self._config.began)
        self.summary = self.totals.summary

    @contextmanager
    def running(self, limits: Limits) -> Iterator[None]:
        """Ctrl-C ends the block, and what was found until then is still reported."""
        try:
            self._progress.started(self.summary, limits.seconds_left, limits.runs)
            yield
        except KeyboardInterrupt:
            self.summary.reasons.append(f"the {'search' if self._command == 'run' else self._command} was interrupted")
            self._progress.interrupted()

    def search(
        self, sources: Sequence[Source], limits: Limits, require: Require | None = None, *, reruns: bool = True
    ) -> None:
        """Unless it `reruns`, no plan is run but those of the sources: nothing is shrunk or replayed."""
        filtered, seconds = sources, limits.backlog_seconds
        if seconds:
            filtered = [Trimmed(source, seconds) for source in filtered]
        if shard := self._config.settings.shard:
            filtered, self.summary.shards = [Sharded(source, shard) for source in filtered], [shard.plain()]
        with self.running(limits):
            if reruns:
                self._baseline.retry(self.supervisors[0].run, sources[0].campaign, limits.deadline)
            # What timing steers would make a search that is bounded by runs unrepeatable.
            pace = Pace()
            steered = [Unmasked(Paced(source, pace), self.cases.known_causes) for source in filtered]
            self._drain(filtered if limits.runs else steered, limits, reruns=reruns)
            if require and not self.cases.open:
                wanted = {source: require(source.campaign, self.summary.exercised) for source in filtered}
                self.summary.required = list(dict.fromkeys(chain(*wanted.values())))
                if limits.is_elastic and unexercised([self.summary]):
                    more = [Wanted(source, partial(self._lacking, names)) for source, names in wanted.items()]
                    self._drain(more, Limits(time.monotonic() + _MOST_EXTRA_SECONDS), reruns=reruns)
        for source in sources:
            if isinstance(source, Swept):
                source.sweep.add_coverage(self.summary.coverage, shard.holds if shard else lambda lot: True)
        if not self.summary.runs and limits.seconds_left < 0:
            self.summary.reasons.append("the time ran out before any run had ended")

    def _drain(self, sources: Sequence[Source], limits: Limits, *, reruns: bool) -> None:
        hire = partial(self.start, self.supervisors[0].target)
        Engine(sources, self.totals, self.cases, limits, reruns=reruns).search(self.supervisors, hire, self.show)

    def _lacking(self, wanted: list[str]) -> set[str]:
        """Once there is a finding, nothing could make it a pass."""
        names = () if self.cases.open else unexercised([self.summary])
        return {kind for name in names if name in wanted for kind in name.split(" or ")}

    def show(self) -> None:
        """Tell of the progress, and save what is new."""
        cases = self.cases.confirmed()
        for case in set(cases) - self._secured:
            self._secured.add(case)
            files: dict[str, bytes] = {}
            self._folder.secure(self._finding(case, files), files)
        self.summary.findings = [finding_of_case(case, self.summary.subject) for case in cases]
        self._progress.advanced(self.summary)

    def finish(self, targets: Iterable[Invariant], further_files: Mapping[str, bytes] | None = None) -> Outcome:
        """`targets` are the invariants without which it is no pass. Findings are returned even if the disk is full."""
        files = {"sample": self.totals.sample, **self.totals.line_files(), **(further_files or {})}
        self.summary.sample = "sample" if self.totals.sample else ""
        self.summary.findings = grouped(self._finding(case, files) for case in self.cases.confirmed())
        self.summary.accepted = self._baseline.reports
        self.totals.close(targets, self.cases)
        try:
            return Outcome(self._folder.finish(self.summary, files), self._folder.path)
        except UsageError as error:
            findings = [replace(finding, replay="", history="") for finding in self.summary.findings]
            verdict: Any = "fail" if self.summary.verdict == "fail" else "inconclusive"
            reasons = [*self.summary.reasons, str(error)]
            unsaved = replace(self.summary, verdict=verdict, reasons=reasons, findings=findings, sample="")
            return Outcome(unsaved, self._folder.path)

    def _finding(self, case: Case, files: dict[str, bytes]) -> Finding:
        """Its replay file and its history are added to `files`."""
        finding, failure = finding_of_case(case, self.summary.subject), case.failure
        subject = failure.campaign.subject
        replay = Replay(
            pool=COMMAND if failure.plan.program else portable(subject.pool),
            seen_on=subject.edition,
            python=self._config.settings.python,
            folder=os.getcwd(),
            folders=list(self.folders),
            contract=failure.campaign.overrides,
            invariant=failure.invariant,
            signatures=finding.signatures,
            replays=finding.replays,
            plan=failure.plan,
        )
        finding.replay, finding.history = f"replay {len(files)}", f"history {len(files)}"
        files |= {finding.replay: codec.readable(replay), finding.history: failure.result.history}
        return finding
