"""`watch`: an unchanged program, once or many times."""

import dataclasses
import fcntl
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from msgspec.structs import replace

from forkcheck.config import Config, Limits, project_settings
from forkcheck.model import codec
from forkcheck.model.codec import Value
from forkcheck.model.contract import Count
from forkcheck.model.errors import UsageError
from forkcheck.model.faults import AT_CALLS
from forkcheck.model.plan import MAX_WORKERS, Exit, Open, Plan, Workers
from forkcheck.model.program import COMMAND, Program
from forkcheck.model.scenario import Faults, Scenario
from forkcheck.model.settings import Settings
from forkcheck.model.units import Seconds
from forkcheck.report.progress import Outcome, Progress
from forkcheck.search.program_plans import faulted, kinds_named
from forkcheck.search.sources import Drawn, Swept
from forkcheck.session import Session
from forkcheck.supervisor.client import Supervisor
from forkcheck.supervisor.protocol import TargetSpec

_SEARCH_KEYS = ("contract", "runs", "jobs", "seed", "out", "profile", "baseline", "shard")
_UNDECODED = re.compile("[\\ud800-\\udfff]")


class Watch(Value, frozen=True):
    """The settings that are neither the program's own nor those of every search. `time` is the program's."""

    max_workers: Workers | None = None
    helpers: Count | None = None
    faults: tuple[str, ...] = ()
    sweep: bool = False
    search_time: Seconds | None = None


def watch(command: Sequence[str], progress: Progress, keywords: dict[str, Any]) -> Outcome:
    """The command runs once, with our own input and output, unless a search is asked for."""
    own, given, plan = _read(command, keywords)
    kinds = kinds_named(own.faults)
    once = not own.sweep and (given.runs == 1 or not (given.runs or given.time or given.profile))
    # Two copies of a program may well share a port or a file, so the project's number of jobs is no guide.
    project = replace(project_settings(given.profile), jobs=1, python=None)
    config = Config(given, replace(project, shard=None) if once else project)
    limits = Limits(runs=1) if once else config.limits(ends_by_itself=own.sweep)
    if kinds or own.sweep:
        progress.seeded(config.seed)
    with Session("watch", config, Progress() if once else progress) as session:
        streams = _our_streams() if once else []
        for descriptor in streams:
            session.callback(os.close, descriptor)
        subject = session.subject_of(TargetSpec(COMMAND, streams=streams), shlex.join(command), limits)
        aimed: Any = tuple(sorted(AT_CALLS)) if own.sweep else ()
        campaign = config.campaign(Scenario(name="watch", faults=Faults(aimed)), subject)
        campaign = dataclasses.replace(campaign, program=plan.program)
        seed, required = config.seed, [" or ".join(sorted(set(each))) for each in kinds]
        source = Swept(campaign, seed, [plan]) if own.sweep else Drawn(campaign, faulted(plan, kinds, seed))
        session.open(subject, seed if kinds or own.sweep else None)
        with _stopping_on_interrupt(session.supervisors[0]) if once else nullcontext():
            session.search([source], limits, lambda *_: required, reruns=not once)
        return session.finish(["no-orphans", "max-workers"] if own.max_workers else ["no-orphans"])


def _our_streams() -> list[int]:
    """Copies of them. One that was closed when Python started may since stand for any file."""
    streams = (sys.__stdin__, sys.__stdout__, sys.__stderr__)
    with open(os.devnull, "r+b") as null:
        files = [stream if stream and not stream.closed else null for stream in streams]
        return [fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, len(files)) for file in files]


def _read(command: Sequence[str], keywords: dict[str, Any]) -> tuple[Watch, Settings, Plan]:
    if isinstance(command, str) or not command:
        raise UsageError("give the command to watch as a list of arguments, or after --")
    if odd := [word for word in map(str, [*command, *keywords.values(), os.getcwd()]) if _UNDECODED.search(word)]:
        raise UsageError(f"{odd[0]!a} is not UTF-8, so no report can hold it: put it in a script")
    programs = {key: keywords.pop(key, None) for key in Program.__struct_fields__}
    searches = {key: keywords.pop(key, None) for key in _SEARCH_KEYS}
    own = codec.from_keywords(keywords, Watch)
    given = Settings.of(**searches, time=own.search_time and float(own.search_time))
    given = given if own.helpers is None else replace(given, contract=given.contract | {"helpers": own.helpers})
    fixed = {"arguments": list(command), "folder": os.getcwd(), "bounded": own.max_workers is not None}
    program = codec.from_keywords(programs | fixed, Program)
    if program.time is not None and program.time <= 0:
        raise UsageError("time must be more than 0")
    for name in ("ready", "setup", "teardown", "verify", "load"):
        script = getattr(program, name)
        if (
            script
            and (parse := subprocess.run(["/bin/sh", "-n", "-c", script], capture_output=True, text=True)).returncode
        ):
            raise UsageError(f"the {name} command is not valid in the shell: {parse.stderr.strip()}")
    if own.sweep and own.faults:
        raise UsageError("a sweep chooses its own faults")
    if not program.setup and not shutil.which(command[0]):
        raise UsageError(f"cannot run {command[0]}: there is no such program, or it is not executable")
    return own, given, Plan(own.max_workers or MAX_WORKERS, (Open(), Exit()), program=program)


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
