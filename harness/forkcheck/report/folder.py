"""The folder of one report. It replaces an earlier report's files, and never any others."""

import os
import tempfile
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Finding, Replay, Summary

_REPORTS = Path("reports")
_SUMMARY = "summary.json"
_SAMPLE = "sample.history.json"


class Folder:
    """Without `out`, it is a new folder under reports/, linked as reports/latest. `spare` is never removed."""

    def __init__(self, out: str | None, pool: str, python: str | None, spare: Path | None = None) -> None:
        self.path = Path(out) if out else _REPORTS
        self._is_default = not out
        self._pool = pool
        self._python = python
        self._spare = spare

    def open(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if self._is_default:
                self._make_dated()
            else:
                tempfile.TemporaryFile(dir=self.path).close()
                self._clear()
        except OSError as error:
            raise UsageError(f"cannot write a report in {self.path}: {error.strerror}") from None

    def _make_dated(self) -> None:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        for attempt in count():
            with suppress(FileExistsError):
                self.path = _REPORTS / (f"{stamp}-{attempt}" if attempt else stamp)
                self.path.mkdir()
                break
        latest, link = _REPORTS / "latest", _REPORTS / f".latest-{self.path.name}"
        if latest.is_symlink() or not latest.exists():
            link.symlink_to(self.path.name)
            link.replace(latest)

    def _clear(self) -> None:
        if not (self.path / _SUMMARY).exists():
            return
        try:
            earlier = codec.read_json(self.path / _SUMMARY, Summary)
        except UsageError:
            raise UsageError(f"{self.path / _SUMMARY} is not forkcheck's to replace: choose another folder") from None
        for finding in earlier.findings:
            self.discard(finding)
        if earlier.sample:
            (self.path / _SAMPLE).unlink(missing_ok=True)
        (self.path / _SUMMARY).unlink()

    def save(self, finding: Finding, plan: Plan, contract: dict[str, Any], history: bytes) -> None:
        if not finding.replay:
            stems = (f"findings/{finding.invariant}-{number}" for number in count(1))
            stem = next(stem for stem in stems if not any(self.path.glob(f"{stem}.*")))
            finding.replay, finding.history = f"{stem}.json", f"{stem}.history.json"
        replay = Replay(
            pool=self._pool,
            python=self._python,
            folder=os.getcwd(),
            contract=contract,
            invariant=finding.invariant,
            replays=finding.replays,
            plan=plan,
        )
        codec.write_json(self.path / finding.replay, replay)
        codec.write_file(self.path / finding.history, history)

    def discard(self, finding: Finding) -> None:
        paths = [self.path / "findings" / Path(name).name for name in (finding.replay, finding.history) if name]
        if not self._spare or self._spare.resolve() not in [path.resolve() for path in paths]:
            for path in paths:
                path.unlink(missing_ok=True)

    def finish(self, summary: Summary, sample: bytes = b"") -> None:
        if sample:
            summary.sample = _SAMPLE
            codec.write_file(self.path / _SAMPLE, sample)
        codec.write_json(self.path / _SUMMARY, summary)
