"""The searches of one pytest process. Each one's report travels on its test's, so xdist needs no shared disk."""

import base64
import os
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from forkcheck.config import project_settings
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.settings import Settings
from forkcheck.report import stored
from forkcheck.report.text import printable


def validate(options: dict[str, Any]) -> None:
    try:
        project_settings(Settings.of(**options).profile)
        if "out" in options:
            os.makedirs(options["out"], exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"forkcheck: cannot write a report in {error.filename}: {error.strerror}") from None
    except UsageError as error:
        raise pytest.UsageError(f"forkcheck: {printable(str(error))}") from None


class Searches:
    def __init__(self, config: pytest.Config, options: dict[str, Any]) -> None:
        self._options = {name: value for name, value in options.items() if name != "out"}
        for name in ("baseline", "python"):
            if name in options and (path := config.invocation_params.dir / options[name]).exists():
                self._options[name] = os.fspath(path)
        if options.keys() & {"time", "runs"}:
            self._options = {"time": None, "runs": None} | self._options
        self._shows_stack = config.getoption("fulltrace", False)
        # pytest prunes its own folders, so nothing piles up if this process is killed.
        factory = getattr(config, "_tmp_path_factory", None)
        self._scratch = tempfile.TemporaryDirectory(prefix="forkcheck-", dir=factory and factory.getbasetemp())
        config.add_cleanup(self._scratch.cleanup)
        self._folders: list[Path] = []
        self._errors: list[BaseException] = []

    def perform[T](self, search: Callable[..., T], settings: dict[str, Any]) -> T:
        """The command line wins over the test. A search with a folder of its own stays out of the session's report."""
        __tracebackhide__ = True
        if not settings.get("out"):
            self._folders.append(Path(tempfile.mkdtemp(dir=self._scratch.name)))
            settings = settings | {"out": self._folders[-1]}
        try:
            return search(**settings | self._options)
        except (AssertionError, HarnessError, UsageError) as error:
            self._errors.append(error)
            raise

    def attach(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        folders, errors, self._folders, self._errors = self._folders, self._errors, [], []
        if report.failed and call.excinfo and (error := call.excinfo.value) in errors and not self._shows_stack:
            report.longrepr = str(error) if isinstance(error, AssertionError) else f"forkcheck: {printable(str(error))}"
        parcels = {}
        for folder in folders:
            summary = stored.summary_in(folder) if (folder / stored.SUMMARY).exists() else None
            # A failure that the test expected is no news.
            if summary and (report.failed or summary.verdict == "pass"):
                names = [name for finding in summary.findings for name in (finding.replay, finding.history)]
                parcels[str(folder)] = {
                    name: base64.b64encode(zlib.compress(stored.content_of(folder, name))).decode()
                    for name in filter(None, [stored.SUMMARY, summary.sample, *names])
                }
        if parcels:
            vars(report)["forkcheck"] = parcels


def unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))
