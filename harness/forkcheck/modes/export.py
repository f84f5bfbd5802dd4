"""`export`: a finding as a script that needs no forkcheck, and as the text of a bug report."""

import os
from pathlib import Path
from typing import NamedTuple

from forkcheck.model import codec
from forkcheck.model.errors import HarnessError, UsageError
from forkcheck.model.history import History
from forkcheck.model.paths import project_root
from forkcheck.model.service import is_service
from forkcheck.model.settings import Settings
from forkcheck.model.summary import Rate, Replay
from forkcheck.modes.replay import failing_run
from forkcheck.report.markdown import escape, fenced
from forkcheck.report.story import tell
from forkcheck.triage.export.script import MARK, scripts_for
from forkcheck.triage.export.source import Evidence, Unexportable
from forkcheck.triage.export.trial import Tried, best_of


class Exported(NamedTuple):
    """`shown` is how often the script showed the bug, and `output` what one of its runs printed."""

    script: Path
    report: Path
    shown: Rate
    output: str


def export(finding: Path, to: Path | None, given: Settings) -> Exported:
    """The plan is first run until it fails, since the lines to hook are those of the pool as it is now."""
    script = to or Path(f"reproduce_{finding.name.partition('.')[0].replace('-', '_')}.py")
    if script.suffix != ".py":
        raise UsageError(f"{script} is no name for a script: end it in .py")
    report = script.with_suffix(".md")
    for path in (script, report):
        if path.exists() and not (path.is_file() and MARK.encode() in path.read_bytes()):
            raise UsageError(f"{path} exists, and is no earlier export: choose another name with --to")
    stored = codec.read_json(finding, Replay)
    if stored.plan.open_ended:
        raise Unexportable("it is about a watched program, whose command is its own script")
    if is_service(stored.pool):
        raise Unexportable("it is about a service, which needs a manager and a client")
    with failing_run(finding, given) as (failure, target):
        if not failure:
            raise HarnessError("the plan does not fail any more, so there is nothing for a script to show")
    history = codec.decode(failure.result.history, History)
    home = str(project_root(finding.parent) / stored.folder)
    evidence = Evidence(target.pool, failure.campaign.subject, history, failure.invariant, failure.breach, home)
    steps = tell(failure.plan, failure.result.hung_at, failure.result.landings)
    tried = best_of(scripts_for(evidence, steps), target.python)
    codec.write_file(script, tried.script.encode())
    codec.write_file(report, _report(evidence, steps, tried).encode())
    return Exported(script, report, tried.shown, tried.output)


def _report(evidence: Evidence, steps: list[str], tried: Tried) -> str:
    breach, host = evidence.breach, os.uname()
    parts = [
        f"# {escape(breach.text)}",
        escape(f"Seen with {evidence.subject.title}, on Linux {host.release} ({host.machine})."),
        "## Steps",
        "\n".join(f"{number}. {escape(step)}" for number, step in enumerate(steps, 1)),
        "## What happens",
        fenced("\n".join([breach.text, *breach.details])),
        "## Script",
        f"It showed the bug in {tried.shown.failed} of {tried.shown.tried} runs. It exits with 1 if the bug shows.",
        fenced(tried.script.rstrip(), "python"),
    ]
    return "\n\n".join(parts) + "\n"
