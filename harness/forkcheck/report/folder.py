"""The folder of one report. It replaces an earlier report's files once the new ones are whole, and never any others."""

import errno
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.summary import Finding, Summary
from forkcheck.report import views
from forkcheck.report.stored import LINE_FILES, LOAD_FILES, SUMMARY

_REPORTS = Path("reports")
_SAMPLE = "sample.history.json"
_FULL = (errno.ENOSPC, errno.EDQUOT)


class Folder(ExitStack):
    """Without `out`, it is a new folder under reports/, linked as reports/latest. `spare` is never removed."""

    def __init__(self, out: str | None, spare: Path | None = None) -> None:
        super().__init__()
        self.path = Path(out) if out else _REPORTS
        self._is_default = not out
        self._spare = spare
        self._outdated: set[str] = set()
        """The files that go when the report is written."""
        self._is_open = False

    def open(self, further: Sequence[str] = ()) -> None:
        """Take it until it is closed. `further` are the files to be written beyond those of every report.

        A full disk is no reason not to search, so that is left for `finish` to tell.
        """
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if self._is_default:
                self._make_dated()
            self._lock()
            self._outdated = self._earlier_report([_SAMPLE, *LINE_FILES, *further])
            self._is_open = True
            tempfile.TemporaryFile(dir=self.path).close()
        except OSError as error:
            if error.errno not in _FULL:
                raise self._trouble(error) from None

    def _make_dated(self) -> None:
        stamp = time.strftime("%Y%m%d-%H%M%S")
        for attempt in count():
            with suppress(FileExistsError):
                self.path = _REPORTS / (f"{stamp}-{attempt}" if attempt else stamp)
                self.path.mkdir()
                break

    def _lock(self) -> None:
        """The kernel lets go of it when this process ends, in whatever way."""
        descriptor = os.open(self.path, os.O_RDONLY)
        self.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another search is writing its report in {self.path}: choose another folder") from None

    def _earlier_report(self, wanted: Sequence[str]) -> set[str]:
        """Its files. The folder is refused unless they are all that is in the way."""
        try:
            earlier = codec.read_json(self.path / SUMMARY, Summary) if (self.path / SUMMARY).exists() else None
        except UsageError:
            raise self._refusal(SUMMARY) from None
        ours = {*views.NAMES, *([_SAMPLE] if earlier and earlier.sample else [])}
        ours.update(LOAD_FILES if earlier and earlier.command == "load" else ())
        ours.update(LINE_FILES if earlier and earlier.lines else ())
        foreign = [name for name in views.NAMES if views.is_foreign(self.path / name)]
        if foreign := foreign + [name for name in wanted if name not in ours and (self.path / name).exists()]:
            raise self._refusal(foreign[0])
        for finding in earlier.findings if earlier else ():
            names = [f"findings/{Path(name).name}" for name in (finding.replay, finding.history) if name]
            if not self._spare or self._spare.resolve() not in [(self.path / name).resolve() for name in names]:
                ours.update(names)
        return ours

    def _refusal(self, name: str) -> UsageError:
        return UsageError(f"{self.path / name} is not forkcheck's to replace: choose another folder")

    def _trouble(self, error: OSError) -> UsageError:
        return UsageError(f"cannot write a report in {self.path}: {error.strerror}")

    def _store(self, finding: Finding, files: Mapping[str, bytes], to: Path, free: Collection[str] = ()) -> Finding:
        """Under the first name that no file has, or only a `free` one. It may lack either of its files."""
        for number in count(1):
            names = [f"findings/{finding.invariant}-{number}{suffix}" for suffix in (".json", ".history.json")]
            if not any((to / name).exists() or (name not in free and (self.path / name).exists()) for name in names):
                break
        (to / "findings").mkdir(exist_ok=True)
        for name, key in zip(names, (finding.replay, finding.history), strict=True):
            if key:
                self._outdated.add(name)
                (to / name).write_bytes(files[key])
        return replace(finding, replay=finding.replay and names[0], history=finding.history and names[1])

    def secure(self, finding: Finding, files: Mapping[str, bytes]) -> None:
        """Save a finding until the report is written, in case this process is killed first."""
        with suppress(OSError):
            if self._is_open:
                self._store(finding, files, self.path)

    def finish(self, summary: Summary, files: Mapping[str, bytes], *, with_views: bool = True) -> Summary:
        """`files` has each file under the name that the summary gives it. Returns the summary as it is stored."""
        try:
            if not self._is_open:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            draft = Path(tempfile.mkdtemp(prefix=".partial-", dir=self.path))
            self.callback(shutil.rmtree, draft, ignore_errors=True)
            findings = [self._store(finding, files, draft, set(self._outdated)) for finding in summary.findings]
            stored = replace(summary, findings=findings, sample=summary.sample and _SAMPLE)
            contents = {name: files[name] for name in (*LOAD_FILES, *LINE_FILES) if name in files}
            contents[SUMMARY] = codec.readable(stored)
            for name, content in (contents | ({_SAMPLE: files[summary.sample]} if summary.sample else {})).items():
                (draft / name).write_bytes(content)
            if with_views:
                views.write(stored, draft)
            # The program under test may have put a file of its own here since.
            self._earlier_report([path.name for path in draft.iterdir() if path.is_file() and path.name != SUMMARY])
            self._publish(draft)
        except OSError as error:
            raise self._trouble(error) from None
        return stored

    def _publish(self, draft: Path) -> None:
        """It only renames and removes, which needs no room. The summary comes last."""
        names = [str(path.relative_to(draft)) for path in draft.rglob("*") if path.is_file()]
        for name in sorted(names, key=SUMMARY.__eq__):
            (self.path / name).parent.mkdir(exist_ok=True)
            (draft / name).replace(self.path / name)
        for name in self._outdated.difference(names):
            (self.path / name).unlink(missing_ok=True)
        latest = _REPORTS / "latest"
        if self._is_default and (latest.is_symlink() or not latest.exists()):
            (draft / latest.name).symlink_to(self.path.name)
            (draft / latest.name).replace(latest)
