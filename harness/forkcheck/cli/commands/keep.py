"""`forkcheck keep`."""

import shlex
from typing import Annotated

from typer import Argument, Option

import forkcheck


def command(
    finding: Annotated[str, Argument(metavar="FINDING", help="A finding's replay file.")],
    to: Annotated[
        str | None, Option(metavar="PATH", help="A folder, or a .json file. [default: tests/regressions]")
    ] = None,
) -> None:
    """Turn a finding into a regression file to commit, which pytest collects."""
    from forkcheck.cli.display import say

    path = forkcheck.keep(finding, to=to)
    say(f"kept {path}\nCommit it. It fails until the bug is fixed: pytest {shlex.quote(str(path))}")
