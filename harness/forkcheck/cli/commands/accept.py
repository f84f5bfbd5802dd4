"""`forkcheck accept`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import forkcheck


def command(
    source: Annotated[str, Argument(metavar="FINDING|DIR", help="A finding's replay file, or a report's folder.")],
    baseline: Annotated[
        str | None,
        Option(metavar="FILE", help="The file to update. [default: the project's, or forkcheck-baseline.json]"),
    ] = None,
    note: Annotated[str, Option(metavar="TEXT", help="Why it is accepted, such as the link to a bug report.")] = "",
) -> None:
    """Add findings to a baseline, so that only new ones fail, and remove those that are fixed."""
    from forkcheck.cli.display import say
    from forkcheck.config import project_settings
    from forkcheck.model.paths import nearby, project_root

    path, added, removed = forkcheck.accept(source, baseline=baseline, note=note)
    is_in_use = Path(project_settings().baseline or "").resolve() == path.resolve()
    for verb, entries in (("accepted", added), ("removed as fixed", removed)):
        for entry in entries:
            say(f"{verb} {entry.id} of {entry.pool}: {entry.title or entry.text}")
            say(f"  needs: {', '.join(entry.causes) or 'nothing but tasks'}")
    say(f"{path}: {len(added)} added, {len(removed)} removed")
    if not is_in_use:
        name = json.dumps(nearby(path.absolute(), project_root()), ensure_ascii=False)
        say(f"To use it, pass --baseline, or add this to [tool.forkcheck]: baseline = {name}")
