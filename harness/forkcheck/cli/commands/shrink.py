"""`forkcheck shrink`."""

from typing import Annotated

from typer import Argument, Option

import forkcheck
from forkcheck.cli.options import Out, Python


def command(
    finding: Annotated[str, Argument(metavar="FINDING", help="A finding's replay file.")],
    time: Annotated[str | None, Option(metavar="DURATION", help="How long it may take. [default: 60s]")] = None,
    python: Python = None,
    out: Out = None,
) -> None:
    """Go on shrinking and replaying a finding, into a new report."""
    from forkcheck.cli.display import conclude

    conclude(forkcheck.shrink, finding, time=time, python=python, out=out)
