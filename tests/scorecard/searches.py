"""One search of one subject, and the checks that its findings must pass to go on the page."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import commands
from catalogue import Bug, Catalogue, Subject
from environments import Unavailable, python_for
from msgspec.structs import replace
from results import Card, Cause, Search

from forkcheck.model import codec
from forkcheck.model.summary import Finding, Rate, Replay, Summary

_CHECKS_AT_ONCE = 3
"""A replay or a script mostly waits."""
_MOST_CANDIDATES = 3
_ENOUGH_REPLAYS = 10


@dataclass
class Searcher:
    """`at_once` is how many searches, with the checks that follow each, share the machine."""

    catalogue: Catalogue
    work: Path
    kept: Path
    at_once: int = 1
    seconds: int | None = None

    def alone(self) -> Searcher:
        return Searcher(self.catalogue, self.work, self.kept, 1, self.seconds)

    def search(self, subject: Subject, seed: int, bugs: list[Bug], *, with_card: bool) -> Search:
        """A search that makes no card is there only for the bugs, and ends when it has them, unless one is blind."""
        seconds = self.seconds or self.catalogue.seconds_for(subject)
        python, folder = python_for(subject, self.work), self.work / "searches" / subject.name / f"seed-{seed}"
        is_whole = with_card or any(bug in self.catalogue.blind for bug in bugs)
        for until in ([],) if is_whole else (bugs, []):
            summary = commands.search(subject, python, seed, seconds, until, folder)
            if not summary.runs:
                raise Unavailable("; ".join(summary.reasons) or "no run ended")
            report = _Report(subject, summary, folder, self.work)
            outcomes = {bug.id: report.outcome(bug) for bug in bugs}
            # It may have ended for a finding that then proved to be another bug. That must not cost it its time.
            if set(outcomes.values()) == {"found"} or not any("interrupted" in each for each in summary.reasons):
                break
        return Search(
            subject=subject.name,
            seed=seed,
            title=summary.subject.title,
            seconds=round(summary.seconds),
            runs=summary.runs,
            cores=os.process_cpu_count() or 1,
            at_once=self.at_once,
            outcomes=outcomes,
            card=report.card(self.catalogue, self.kept / subject.name) if with_card else None,
        )


class _Report:
    def __init__(self, subject: Subject, summary: Summary, folder: Path, work: Path) -> None:
        self._subject, self._summary, self._folder, self._work = subject, summary, folder, work
        self._python = python_for(subject, work)
        self._confirmed: dict[str, Replay] = {}

    def outcome(self, bug: Bug) -> str:
        showing = sorted(filter(bug.is_shown_by, self._summary.findings), key=lambda each: not _is_plain(each))
        outcome = "does not replay" if showing else "missed"
        for finding in showing[:_MOST_CANDIDATES]:
            if self._replayed(finding).replays.failed:
                if not bug.fixed or self._passes_on(bug.fixed, finding):
                    return "found"
                outcome = f"was not seen to pass on {bug.fixed}"
        return outcome

    def _passes_on(self, version: str, finding: Finding) -> bool:
        python = python_for(self._subject.at(version), self._work)
        try:
            again = commands.replay(self._replayed(finding), python, self._scratch(finding, f"on-{version}"))
        except Unavailable:
            return False
        return again.verdict == "pass"

    def _replayed(self, finding: Finding) -> Replay:
        """A finding of the last seconds has had no time for its replays."""
        if finding.replay not in self._confirmed:
            saved = commands.portable(codec.read_json(self._folder / finding.replay, Replay))
            if not saved.replays.failed and saved.replays.tried < _ENOUGH_REPLAYS:
                saved.replays = self._more_replays(finding, saved)
            self._confirmed[finding.replay] = saved
        return self._confirmed[finding.replay]

    def _more_replays(self, finding: Finding, saved: Replay) -> Rate:
        try:
            again = commands.replay(replace(saved, replays=Rate(1, 2)), self._python, self._scratch(finding, "again"))
        except Unavailable:
            return saved.replays
        return Rate(again.invariants[saved.invariant].failed, saved.replays.tried + again.runs)

    def _scratch(self, finding: Finding, suffix: str) -> Path:
        return self._folder / "checks" / f"{Path(finding.replay).stem}-{suffix}"

    def card(self, catalogue: Catalogue, kept: Path) -> Card:
        with ThreadPoolExecutor(_CHECKS_AT_ONCE) as threads:
            checked = list(threads.map(lambda finding: self._cause(catalogue, finding), self._summary.findings))
        pairs = [(cause, finding) for cause, finding in zip(checked, self._summary.findings, strict=True) if cause]
        causes = one_for_each([cause for cause, _ in pairs])
        shutil.rmtree(kept, ignore_errors=True)
        for cause, finding in pairs:
            if cause in causes:
                self._keep(cause, finding, kept)
        verdicts = {name: tally.verdict for name, tally in self._summary.invariants.items()}
        return Card(verdicts=verdicts, causes=causes, left_out=checked.count(None))

    def _cause(self, catalogue: Catalogue, finding: Finding) -> Cause | None:
        saved, pool = self._replayed(finding), self._subject.pool
        if not saved.replays.failed:
            return None
        promise, delay = catalogue.promise_broken_by(pool, finding), catalogue.delay_in(pool, finding)
        can_export = not self._summary.subject.traits
        script = self._scratch(finding, "script.py")
        return Cause(
            file=Path(finding.replay).stem,
            invariant=finding.invariant,
            also=finding.also,
            title=title_of(finding),
            steps=finding.steps if _is_plain(finding) else [],
            where=finding.where,
            replays=saved.replays,
            bugs=tuple(bug.id for bug in catalogue.bugs_in(self._subject) if bug.is_shown_by(finding)),
            delay=delay.text if delay else "",
            promise=promise.name if promise else "",
            script=commands.export(saved, self._python, script) if promise and can_export else None,
        )

    def _keep(self, cause: Cause, finding: Finding, kept: Path) -> None:
        kept.mkdir(parents=True, exist_ok=True)
        codec.write_json(kept / f"{cause.file}.json", self._replayed(finding))
        if cause.is_bold:
            script = self._scratch(finding, "script.py")
            # A script for a pool of one's own looks for it in the folder of the export too.
            (kept / f"{cause.file}.py").write_text(script.read_text().replace(f", {str(script.parent)!r}", ""))


def one_for_each(causes: list[Cause]) -> list[Cause]:
    """Those that show one listed bug, or read alike, are one cause. The best confirmed stands for it."""
    kept: list[Cause] = []
    for cause in sorted(causes, key=lambda each: (not each.is_bold, not each.steps)):
        same = next((each for each in kept if set(each.bugs) & set(cause.bugs) or _reads_alike(each, cause)), None)
        if same is None:
            kept.append(cause)
        else:
            same.also = sorted({*same.also, cause.invariant, *cause.also} - {same.invariant})
    return [cause for cause in causes if any(cause is each for each in kept)]


def _reads_alike(clear: Cause, other: Cause) -> bool:
    return clear.title == other.title and (clear.where == other.where or not other.steps)


def title_of(finding: Finding) -> str:
    """Only a shrunk plan is known to need its calls and each of its harms, and only a steady one its options."""
    title, _, uses = finding.title.partition(", with ")
    if not finding.shrunk:
        harm, _, events = title.partition(" when ")
        return harm if " and " in events else title
    named = [use for use in uses.split(", ") if use and (_is_plain(finding) or not re.search(r"\w=", use))]
    return title + (f", with {', '.join(named)}" if named else "")


def _is_plain(finding: Finding) -> bool:
    return finding.shrunk and finding.replays.is_steady
