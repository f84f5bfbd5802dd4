"""The one place that opens supervisors, a report's folder and the totals, and handles Ctrl-C."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from forkcheck.config import Config, Limits
from forkcheck.model import codec
from forkcheck.model.contract import Subject
from forkcheck.model.paths import import_folders
from forkcheck.model.program import COMMAND
from forkcheck.model.summary import Finding, Replay
from forkcheck.model.verdict import Invariant
from forkcheck.report.findings import finding_of_case
from forkcheck.report.folder import Folder
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.totals import Totals
from forkcheck.search.engine import Engine
from forkcheck.search.filters import Sharded, Trimmed
from forkcheck.search.sources import Source, Swept
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.triage.baseline import Baseline
from forkcheck.triage.cases import Case, Cases
from forkcheck.triage.grouping import grouped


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
        self._folder = Folder(config.settings.out, spare)
        self._secured: set[Case] = set()

    def start(self, target: TargetSpec) -> Supervisor:
        self.supervisors.append(self.enter_context(Supervisor(target)))
        return self.supervisors[-1]

    def subject_of(self, target: TargetSpec, name: str, limits: Limits) -> Subject:
        """Start the search's jobs, and wait for the first to describe the target."""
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

    def search(self, sources: Sequence[Source], limits: Limits, *, reruns: bool = True) -> None:
        """Unless it `reruns`, no plan is run but those of the sources: nothing is shrunk or replayed."""
        filtered = (
            [Trimmed(source, limits.backlog_seconds) for source in sources] if limits.backlog_seconds else sources
        )
        if shard := self._config.settings.shard:
            filtered, self.summary.shards = [Sharded(source, shard) for source in filtered], [shard.plain()]
        hire = partial(self.start, self.supervisors[0].target)
        with self.running(limits):
            if reruns:
                self._baseline.retry(self.supervisors[0].run, sources[0].campaign, limits.deadline)
            Engine(filtered, self.totals, self.cases, limits, reruns=reruns).search(self.supervisors, hire, self.show)
        for source in sources:
            if isinstance(source, Swept):
                source.sweep.add_coverage(self.summary.coverage)
        if not self.summary.runs and limits.seconds_left < 0:
            self.summary.reasons.append("the time ran out before any run had ended")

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
        """`targets` are the invariants without which it is no pass."""
        files = {"sample": self.totals.sample, **(further_files or {})}
        self.summary.sample = "sample" if self.totals.sample else ""
        self.summary.findings = grouped(self._finding(case, files) for case in self.cases.confirmed())
        self.summary.accepted = self._baseline.reports
        self.totals.close(targets, self.cases)
        self._folder.finish(self.summary, files)
        return Outcome(self.summary, self._folder.path)

    def _finding(self, case: Case, files: dict[str, bytes]) -> Finding:
        """Its replay file and its history are added to `files`."""
        finding, failure = finding_of_case(case, self.summary.subject), case.failure
        subject = failure.campaign.subject
        replay = Replay(
            pool=COMMAND if failure.plan.program else subject.pool,
            seen_on=subject.edition,
            python=self._config.settings.python,
            folder=os.getcwd(),
            folders=list(self.folders),
            contract=failure.campaign.overrides,
            invariant=failure.invariant,
            replays=finding.replays,
            plan=failure.plan,
        )
        finding.replay, finding.history = f"replay {len(files)}", f"history {len(files)}"
        files |= {finding.replay: codec.readable(replay), finding.history: failure.result.history}
        return finding
