"""`forkcheck run`, ended as by Ctrl-C once it has shrunk and replayed a finding for each of some bugs."""

import sys
from typing import Any

import msgspec
from catalogue import Bug

import forkcheck
from forkcheck.model.summary import Summary
from forkcheck.report.progress import Progress


class Until(Progress):
    def __init__(self, bugs: list[Bug]) -> None:
        self._bugs = bugs
        self._has_all = False

    def advanced(self, summary: Summary) -> None:
        settled = [finding for finding in summary.findings if finding.shrunk and finding.replays.failed]
        if self._bugs and not self._has_all and all(any(map(bug.is_shown_by, settled)) for bug in self._bugs):
            self._has_all = True
            raise KeyboardInterrupt

    def interrupted(self) -> None:
        """After a real Ctrl-C there must be no report, or the search would count as a whole one."""
        if not self._has_all:
            raise KeyboardInterrupt


if __name__ == "__main__":
    settings, bugs = msgspec.json.decode(sys.argv[1], type=tuple[dict[str, Any], list[Bug]])
    try:
        forkcheck.run(progress=Until(bugs), **settings)
    except (forkcheck.UsageError, forkcheck.HarnessError) as error:
        sys.exit(str(error))
