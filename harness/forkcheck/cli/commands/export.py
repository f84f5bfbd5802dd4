"""`forkcheck export`."""

import signal
from typing import Annotated

from typer import Argument, Option

import forkcheck
from forkcheck.cli.endings import STATUSES, give_up
from forkcheck.cli.options import Python

_LAST_LINES = 12


def command(
    finding: Annotated[str, Argument(metavar="FINDING", help="A finding's replay file.")],
    to: Annotated[str | None, Option(metavar="FILE.py", help="The script. [default: reproduce_FINDING.py]")] = None,
    python: Python = None,
) -> None:
    """Write a script that shows a finding without forkcheck, and the text for a bug report."""
    from forkcheck.cli.display import say

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        script, report, shown, output = forkcheck.export(finding, to=to, python=python)
    except KeyboardInterrupt:
        give_up("the export was interrupted", STATUSES["inconclusive"])
    say(f"script: {script}\nbug report: {report}\nThe script showed the bug in {shown.failed} of {shown.tried} runs.")
    if not shown.failed:
        printed = "\n".join(output.splitlines()[-_LAST_LINES:])
        why = "the bug may need a closer aim than a line of Python, or the timing of a traced run"
        give_up(f"the script does not confirm the finding: {why}. It printed:\n{printed}", STATUSES["inconclusive"])
