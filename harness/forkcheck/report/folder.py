"""The folder of one report. It replaces an earlier report's files, and never any others."""

import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.plan import Plan
from forkcheck.model.summary import Finding, Replay, Summary
from forkcheck.report import views
from forkcheck.report.stored import LOAD_FILES, SUMMARY

_REPORTS = Path("reports")
_ROOM_BYTES = 2**18
_SAMPLE = "sample.history.json"


class Folder:
    """Without `out`, it is a new folder under reports/, linked as reports/latest. `spare` is never removed."""

    def __init__(
        self, out: str | None, pool: str, python: str | None, spare: Path | None = None, folders: Sequence[str] = ()
    ) -> None:
        self.path = Path(out) if out else _REPORTS
        self._is_default = not out
        self._pool = pool
        self._python = python
        self._spare = spare
        self._folders = list(folders)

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

    def _free_names(self, finding: Finding) -> tuple[str, str]:
        stems = (f"findings/{finding.invariant}-{number}" for number in count(1))
        stem = next(stem for stem in stems if not any(self.path.glob(f"{stem}.*")))
        return f"{stem}.json", f"{stem}.history.json"

    def adopt(self, finding: Finding, replay: bytes, history: bytes) -> None:
        """Give a finding its files as they are. It may lack either."""
        replay_name, history_name = self._free_names(finding)
        finding.replay, finding.history = replay_name if replay else "", history_name if history else ""
        for name, content in ((replay_name, replay), (history_name, history)):
            if content:
                codec.write_file(self.path / name, content)

    def save(self, finding: Finding, plan: Plan, contract: dict[str, Any], history: bytes, pool: str = "") -> None:
        """`pool` is for a folder that holds the findings of several."""
        if not finding.replay:
            finding.replay, finding.history = self._free_names(finding)
        replay = Replay(
            pool=pool or self._pool,
            python=self._python,
            folder=os.getcwd(),
            folders=self._folders,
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
        codec.write_json(self.path / SUMMARY, summary)
        views.write(summary, self.path)
