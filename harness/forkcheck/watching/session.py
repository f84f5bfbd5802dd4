"""A watch from its settings to its summary."""

import fcntl
import math
import os
import re
import secrets
import shlex
import shutil
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Annotated, Any

from msgspec import Meta

from forkcheck.config import Campaign
from forkcheck.model import codec
from forkcheck.model.codec import Value
from forkcheck.model.contract import Count
from forkcheck.model.errors import UsageError
from forkcheck.model.faults import AIMED
from forkcheck.model.plan import MAX_WORKERS, Exit, Open, Plan, Workers
from forkcheck.model.program import COMMAND, Program
from forkcheck.model.scenario import Faults, PoolChoice, Scenario
from forkcheck.model.summary import NO_FAULT
from forkcheck.model.verdict import Invariant
from forkcheck.report.folder import Folder
from forkcheck.report.progress import Outcome, Progress
from forkcheck.report.totals import Totals
from forkcheck.search.engine import Engine
from forkcheck.search.sources import Drawn, Swept
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import TargetSpec
from forkcheck.triage.findings import Findings
from forkcheck.watching.faults import faulted, kinds_named, unfired

_UNDECODED = re.compile("[\\ud800-\\udfff]")


class Watch(Value, frozen=True):
    """The settings that are not the program's own."""

    max_workers: Workers | None = None
    helpers: Count | None = None
    contract: dict[str, Any] = {}  # noqa: RUF012
    faults: tuple[str, ...] = ()
    sweep: bool = False
    runs: Annotated[int, Meta(ge=1)] | None = None
    jobs: Annotated[int, Meta(ge=1, le=256)] = 1
    seed: Count | None = None
    out: str | None = None


class _Repeated(Drawn):
    def __init__(self, campaign: Campaign, plans: Iterator[Plan]) -> None:
        super().__init__(campaign, 0)
        self._plans = enumerate(plans)


class _SweptProgram(Swept):
    def __init__(self, campaign: Campaign, seed: int, plan: Plan) -> None:
        super().__init__(campaign, seed, endless=False)
        self._workloads = deque([plan])


def watch(command: Sequence[str], progress: Progress, settings: dict[str, Any]) -> Outcome:
    """The command runs once, with our own input and output, unless more runs or a sweep are asked for."""
    began = time.monotonic()
    given, plan = _read(command, settings)
    kinds = kinds_named(given.faults)
    once = not given.sweep and (given.runs or 1) == 1
    seed = secrets.randbelow(10**9) if given.seed is None else given.seed
    folder = Folder(given.out, COMMAND, None)
    if kinds or given.sweep:
        progress.seeded(seed)
    reasons = []
    with ExitStack() as exits:
        streams = _our_streams() if once else []
        for descriptor in streams:
            exits.callback(os.close, descriptor)
        jobs = 1 if once else given.jobs
        supervisors = [exits.enter_context(Supervisor(TargetSpec(COMMAND, streams=streams))) for _ in range(jobs)]
        subject = supervisors[0].subject
        subject.pool = shlex.join(command)
        aimed: Any = tuple(sorted(AIMED)) if given.sweep else ()
        contract = given.contract | ({} if given.helpers is None else {"helpers": given.helpers})
        campaign = Campaign.of(Scenario(name="watch", faults=Faults(aimed)), subject, [PoolChoice(contract=contract)])
        folder.open()
        source = _SweptProgram(campaign, seed, plan) if given.sweep else _Repeated(campaign, faulted(plan, kinds, seed))
        totals, findings = Totals("watch", subject, seed if kinds or given.sweep else None, began), Findings(folder)
        runs = given.runs or (None if given.sweep else 1)
        try:
            if once:
                exits.enter_context(_stopping_on_interrupt(supervisors[0]))
            else:
                progress.started(totals.summary, math.inf, runs)
            Engine([source], totals, findings, math.inf, runs, refine=not once).search(supervisors, progress.advanced)
        except KeyboardInterrupt:
            reasons.append("the watch was interrupted")
            progress.interrupted()
    summary = totals.summary
    summary.findings = [case.finding for case in findings.cases]
    if isinstance(source, Swept):
        source.sweep.add_coverage(summary.coverage)
    reasons += unfired(given.faults, summary.exercised)
    if given.sweep and AIMED.isdisjoint(summary.exercised):
        reasons.append(NO_FAULT)
    if summary.doubts.get("events not understood"):
        reasons.append("no line in $FORKCHECK_EVENTS begins with produced, started, done, failed or role")
    limit = summary.invariants["max-workers"]
    if limit.inconclusive and not (limit.passed or subject.sampled or summary.doubts):
        reasons.append("the pool seems to be under a wrapper: have that `exec` it, or count it in --helpers")
    targets: list[Invariant] = ["no-orphans", "max-workers"] if given.max_workers else ["no-orphans"]
    totals.close(targets, reasons)
    folder.finish(summary, totals.sample)
    return Outcome(summary, folder.path)


def _our_streams() -> list[int]:
    """Copies of them. One that was closed when Python started may since stand for any file."""
    streams = (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    with open(os.devnull, "r+b") as null:
        return [fcntl.fcntl(stream or null, fcntl.F_DUPFD_CLOEXEC, len(streams)) for stream in streams]


def _read(command: Sequence[str], settings: dict[str, Any]) -> tuple[Watch, Plan]:
    if isinstance(command, str) or not command:
        raise UsageError("give the command to watch as a list of arguments, or after --")
    if odd := [word for word in map(str, [*command, *settings.values(), os.getcwd()]) if _UNDECODED.search(word)]:
        raise UsageError(f"{odd[0]!a} is not UTF-8, so no report can hold it: put it in a script")
    written = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in settings.items()}
    written = {key: value for key, value in written.items() if value is not None}
    own = {key: written.pop(key) for key in Program.__struct_fields__ if key in written}
    given = codec.convert(written, Watch, "wrong option")
    fixed = {"arguments": list(command), "folder": os.getcwd(), "bounded": given.max_workers is not None}
    program = codec.convert(own | fixed, Program, "wrong option")
    if program.time is not None and program.time <= 0:
        raise UsageError("time must be more than 0")
    if given.sweep and given.faults:
        raise UsageError("a sweep chooses its own faults")
    if not program.setup and not shutil.which(command[0]):
        raise UsageError(f"cannot run {command[0]}: there is no such program, or it is not executable")
    return given, Plan(given.max_workers or MAX_WORKERS, (Open(), Exit()), program=program)


@contextmanager
def _stopping_on_interrupt(supervisor: Supervisor) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM has the program stopped in good order. A second ends the watch."""
    earlier: dict[signal.Signals, Any] = {}

    def restore() -> None:
        for number, handler in earlier.items():
            signal.signal(number, handler)

    def stop(*_: object) -> None:
        restore()
        supervisor.stop_program()

    if threading.current_thread() is threading.main_thread():
        earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        restore()
