"""Gathers the searches of a whole pytest session, from wherever they ran, into one report."""

import contextlib
import re
import shlex
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from forkcheck.config import project_settings
from forkcheck.model import codec
from forkcheck.model.errors import UsageError
from forkcheck.model.summary import Summary
from forkcheck.pytest_support.searches import unpack
from forkcheck.report import stored, text
from forkcheck.report.folder import Folder
from forkcheck.report.merge import merge

_LONGEST_NAME = 100


class Gathering:
    """Paths are taken from the folder where pytest started, since a test may have moved on from there."""

    def __init__(self, config: pytest.Config, options: dict[str, Any]) -> None:
        self._start = config.invocation_params.dir
        self._options = options
        self._folder: Folder | None = None
        self._config = config
        self._parts: list[Path] = []
        self._lines: list[str] = []
        self._trouble = ""

    def add(self, report: pytest.TestReport) -> None:
        for origin, files in vars(report).pop("forkcheck").items():
            try:
                with contextlib.chdir(self._start):
                    part = self._store(report.nodeid, files)
            except UsageError as error:
                self._trouble = str(error)
                continue
            if origin in str(report.longrepr):
                report.longrepr = _moved(str(report.longrepr), origin, part)

    def _store(self, test: str, files: dict[str, str]) -> Path:
        if not self._folder:
            folder = Folder(self._options.get("out") or project_settings(self._options.get("profile")).out)
            self._config.add_cleanup(folder.close)
            folder.open()
            self._folder = folder
        name = re.sub(r"[^\w-]+", "-", test, flags=re.ASCII)[-_LONGEST_NAME:].strip("-")
        paths = (self._folder.path / "tests" / (f"{name}-{number}" if number > 1 else name) for number in count(1))
        with Folder(str(next(path for path in paths if path not in self._parts))) as folder:
            folder.open()
            contents = {name: unpack(packed) for name, packed in files.items()}
            folder.finish(codec.decode(contents[stored.SUMMARY], Summary), contents, with_views=False)
        part = folder.path
        self._parts.append(part)
        return part

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            if self._folder and self._parts:
                with contextlib.chdir(self._start):
                    summary = merge({part: stored.summary_in(part) for part in sorted(self._parts)}, self._folder)
                notes = [f"{label}: {note}" for label, note in text.baseline_notes(summary).items()]
                self._lines = [
                    *text.render_list(summary).splitlines(),
                    *notes,
                    text.render_verdict(summary),
                    f"report: {self._folder.path}",
                ]
        except UsageError as error:
            self._trouble = str(error)
        if self._trouble:
            self._lines.append(f"forkcheck: {self._trouble}")
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("forkcheck")
        terminalreporter.line(text.printable("\n".join(self._lines)))


def _moved(message: str, origin: str, part: Path) -> str:
    """Make the replay commands name the files as they now lie."""
    paths = rf"'?{re.escape(origin)}/(findings/[\w.-]+)'?"
    return re.sub(paths, lambda match: text.printable(shlex.quote(str(part / match[1]))), message)
