"""The folder of one report. It replaces an earlier report's files, and never any others."""

import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.summary import Finding, Summary
from forkcheck.report import views
from forkcheck.report.stored import LOAD_FILES, SUMMARY

_REPORTS = Path("reports")
_ROOM_BYTES = 2**18
_SAMPLE = "sample.history.json"


class Folder:
    """Without `out`, it is a new folder under reports/, linked as reports/latest. `spare` is never removed."""

    def __init__(self, out: str | None, spare: Path | None = None) -> None:
        self.path = Path(out) if out else _REPORTS
        self._is_default = not out
        self._spare = spare
        self._early: list[Finding] = []

    def open(self, further: Sequence[str] = ()) -> None:
        """`further` are the files to be written beyond those of every report."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if self._is_default:
                self._make_dated()
            else:
                # An earlier report goes only once it is clear that there is room for a new one.
                with tempfile.TemporaryFile(dir=self.path) as trial:
                    trial.write(bytes(_ROOM_BYTES))
                self._clear([_SAMPLE, *further])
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

    def _clear(self, wanted: Sequence[str]) -> None:
        """Nothing is removed unless all that is in the way is the earlier report's."""
        try:
            earlier = codec.read_json(self.path / SUMMARY, Summary) if (self.path / SUMMARY).exists() else None
        except UsageError:
            raise self._refusal(SUMMARY) from None
        ours = [_SAMPLE] if earlier and earlier.sample else []
        ours += LOAD_FILES if earlier and earlier.command == "load" else ()
        foreign = [name for name in views.NAMES if views.is_foreign(self.path / name)]
        foreign += [name for name in wanted if name not in ours and (self.path / name).exists()]
        if foreign:
            raise self._refusal(foreign[0])
        if earlier:
            for finding in earlier.findings:
                self.discard(finding)
            for name in (*ours, *views.NAMES, SUMMARY):
                (self.path / name).unlink(missing_ok=True)

    def _refusal(self, name: str) -> UsageError:
        return UsageError(f"{self.path / name} is not forkcheck's to replace: choose another folder")

    def _store(self, finding: Finding, files: Mapping[str, bytes]) -> Finding:
        """It may lack either of its files."""
        stems = (f"findings/{finding.invariant}-{number}" for number in count(1))
        stem = next(stem for stem in stems if not any(self.path.glob(f"{stem}.*")))
        names = {finding.replay: f"{stem}.json", finding.history: f"{stem}.history.json", "": ""}
        for key in filter(None, names):
            codec.write_file(self.path / names[key], files[key])
        return replace(finding, replay=names[finding.replay], history=names[finding.history])

    def secure(self, finding: Finding, files: Mapping[str, bytes]) -> None:
        """Save a finding until the report is written, in case it never is."""
        self._early.append(self._store(finding, files))

    def discard(self, finding: Finding) -> None:
        paths = [self.path / "findings" / Path(name).name for name in (finding.replay, finding.history) if name]
        if not self._spare or self._spare.resolve() not in [path.resolve() for path in paths]:
            for path in paths:
                path.unlink(missing_ok=True)

    def finish(self, summary: Summary, files: Mapping[str, bytes]) -> None:
        """`files` has each file under the name that the summary gives it, which then becomes its name here."""
        for finding in self._early:
            self.discard(finding)
        summary.findings = [self._store(finding, files) for finding in summary.findings]
        named = {name: files[name] for name in LOAD_FILES if name in files}
        if summary.sample:
            named[_SAMPLE], summary.sample = files[summary.sample], _SAMPLE
        for name, content in named.items():
            codec.write_file(self.path / name, content)
        codec.write_json(self.path / SUMMARY, summary)
        views.write(summary, self.path)
