"""`forkcheck report`."""

from typing import Annotated

from typer import Argument, Option


def command(
    folders: Annotated[list[str], Argument(metavar="DIR...", help="Report folders, or folders that hold them.")],
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="Where to write. [default: one report in place, several in a new folder]"),
    ] = None,
) -> None:
    """Check and render stored reports again, and merge several into one. Nothing is run."""
    from forkcheck.cli.display import conclude
    from forkcheck.report.progress import Outcome
    from forkcheck.report.review import review
    from forkcheck.report.tables import render

    conclude(lambda progress: Outcome(*review(folders, out)), show=render)
