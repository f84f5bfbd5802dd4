"""Runs a saved plan again, on its own pool or on another."""

import math
import shlex
import time
from pathlib import Path
from typing import get_args

from forkcheck.model import codec, features
from forkcheck.model.contract import Contract, Use
from forkcheck.model.errors import UsageError
from forkcheck.model.program import COMMAND
from forkcheck.model.settings import Settings, project_root
from forkcheck.model.summary import Finding, Rate, Replay
from forkcheck.model.verdict import Invariant, Result
from forkcheck.report.folder import Folder
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.story import finding_of
from forkcheck.report.totals import Totals
from forkcheck.search.probe import import_folders, probe, target_of
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import Order, latest_end

_MISS_CHANCE = 0.001
_MOST_RUNS = 200
_SPARE_FACTOR = 3


def replay(path: Path, given: Settings, progress: Progress) -> Outcome:
    """With no number of runs given, it stops at the first failure, and passes only when a miss would be unlikely."""
    began = time.monotonic()
    saved = codec.read_json(path, Replay)
    plan, pool, python = saved.plan, given.pool or saved.pool, given.python or saved.python
    if (pool == COMMAND) != (plan.program is not None):
        raise UsageError("the plan of a watched program cannot run on a pool, nor a pool's plan on a program")
    overrides = (saved.contract if pool == saved.pool else {}) | given.contract
    if (project := Settings.of_project(given.profile)).pool == pool:
        overrides, python = project.contract | overrides, python or project.python
    root = project_root(path.parent)
    folders = (*import_folders(), *(str(root / name) for name in (saved.folder, *saved.folders)))
    folder = Folder(given.out, pool, python, spare=path, folders=list(dict.fromkeys(folders)))
    runs = given.runs or (1 if plan.program and not saved.replays.tried else runs_to_be_sure(saved.replays))
    failed: dict[Invariant, tuple[Finding, Result]] = {}
    reasons, fair_runs = [], 0
    # Runs that prove nothing are made up for, within a bound.
    most_runs = given.runs or _SPARE_FACTOR * runs
    with Supervisor(target_of(pool, python, folders)) as supervisor:
        contract = codec.convert(supervisor.subject.contract | overrides, Contract, "contract")
        subject = probe(supervisor, contract, plan.workers, plan.options)
        used = features.of(plan)
        if lacking := used.intersection(get_args(Use)).difference(subject.offers):
            raise UsageError(f"the plan uses {', '.join(sorted(lacking))}, which pool {pool} does not offer")
        if plan.program:
            subject.pool = shlex.join(plan.program.arguments)
        folder.open()
        totals = Totals("replay", subject, None, began)
        try:
            progress.started(totals.summary, math.inf, runs)
            for _ in range(most_runs):
                if not given.runs and (failed or fair_runs == runs):
                    break
                deadline = latest_end(plan)
                result = supervisor.run(Order(plan, contract, deadline, keep=totals.wants_sample(plan)))
                totals.add(path.stem, result)
                fair_runs += clears(result, saved.invariant)
                for name in result.findings:
                    failed.setdefault(name, (finding_of(plan, name, result), result))[0].replays.failed += 1
                progress.advanced(totals.summary)
        except KeyboardInterrupt:
            reasons.append("the replay was interrupted")
            progress.interrupted()
    summary = totals.summary
    for finding, result in failed.values():
        finding.scenario, finding.runs, finding.replays.tried = path.stem, finding.replays.failed, summary.runs
        folder.save(finding, plan, overrides, result.history)
        summary.findings.append(finding)
    if sum(summary.doubts.values()) >= summary.runs:
        reasons.append(f"no run went as planned: {', '.join(summary.doubts) or 'there was none'}")
    elif not given.runs and 0 < fair_runs < runs:
        reasons.append(f"only {fair_runs} of the {runs} runs that it takes to be sure went as planned")
    totals.close([] if fair_runs else [saved.invariant], reasons)
    folder.finish(summary, totals.sample)
    return Outcome(summary, folder.path)


def clears(result: Result, invariant: Invariant) -> bool:
    """Whether a plan that once broke the invariant has run as planned and left it whole.

    Once the bug is gone, a shrunk plan may give the check nothing to count: no outcome, say, or no dead child.
    """
    return not result.doubt and result.verdicts[invariant].status in ("pass", "not-applicable")


def runs_to_be_sure(replays: Rate) -> int:
    if not replays.tried:
        return _MOST_RUNS
    rate = (replays.failed + 1) / (replays.tried + 2)
    return min(math.ceil(math.log(_MISS_CHANCE) / math.log1p(-min(rate, 0.99))), _MOST_RUNS)
