"""A load experiment from its settings to its report."""

import math
import os
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from forkcheck.config import Config, Limits, project_settings
from forkcheck.load import grid, plans
from forkcheck.load.advice import advise
from forkcheck.load.answers import answers
from forkcheck.load.bench import Bench
from forkcheck.load.compare import compare, read_saved
from forkcheck.load.crash import UNTRIED, Crash, crash_of
from forkcheck.load.entrants import enter
from forkcheck.load.job import Job, Source, serial_entrant
from forkcheck.load.machine import is_crowded
from forkcheck.load.race import sound
from forkcheck.load.timed import Timed
from forkcheck.model import codec
from forkcheck.model.codec import Value
from forkcheck.model.errors import UsageError
from forkcheck.model.experiment import Experiment, load_experiment
from forkcheck.model.intervals import FEWEST_REPEATS
from forkcheck.model.plan import Workers
from forkcheck.model.results import SERIAL, Cell, Results
from forkcheck.model.settings import Settings
from forkcheck.model.summary import Summary
from forkcheck.model.units import Seconds, counted
from forkcheck.model.verdict import Invariant
from forkcheck.report import stored, tables
from forkcheck.report.merge import joint_subject
from forkcheck.report.progress import Outcome, Progress
from forkcheck.session import Session

_DEFAULT = "workers"
_JOB_SECONDS = 120
_TARGETS: tuple[Invariant, ...] = ("max-workers", "exactly-once", "no-hang")


class Request(Value, frozen=True):
    """What the command line can ask of an experiment."""

    experiment: str | None = None
    pools: tuple[str, ...] = ()
    workers: tuple[Workers, ...] = ()
    repeats: Annotated[int, Meta(ge=1, le=1000)] | None = None
    task: str | None = None
    inputs: str | None = None
    compare: str | None = None
    tolerance: Annotated[float, Meta(ge=0, lt=100)] = 10
    options: dict[str, Any] = {}  # noqa: RUF012
    contract: dict[str, Any] = {}  # noqa: RUF012
    python: str | None = None
    time: Seconds | None = None
    out: str | None = None


def load(given: Request, progress: Progress) -> Outcome:
    project, source = project_settings(), _source(given)
    experiment = _experiment(given, project, source)
    saved = _saved(given, experiment)
    # One pool's options would be an error for the next.
    options = project.options if project.pool or len(experiment.pools) == 1 else {}
    settings = Settings(None, given.options, given.contract, python=given.python, time=given.time, out=given.out)
    config = Config(settings, replace(project, options=options, baseline=None))
    with Session("load", config, progress) as session:
        entrants, absences = enter(experiment, config, session, insist=bool(given.pools), has_job=bool(source))
        serial = {SERIAL: serial_entrant(config, session)} if source else {}
        limits = Limits(config.began + experiment.time)
        bench = Bench(serial | entrants, session, limits.deadline, drops=not saved)
        method = Job(experiment, source, bench) if source else Timed(experiment, bench)
        method.prepare()
        session.open(joint_subject([each.campaign.subject for each in entrants.values()]), None, stored.LOAD_FILES)
        results = Results(experiment=experiment.name, question=experiment.description, cores=grid.cores())
        with session.running(limits):
            method.measure()
            advise(results, [bench.rows[cell] for cell in method.finalists], _crasher(bench, method))
        results.rows = bench.ordered_rows()
        results.yardstick_ms = bench.yardstick_ms if bench.yardstick_ms < math.inf else 0
        results.answers[:0] = answers(tables.leading(results.rows), results.cores)
        results.notes = [*absences, *method.notes, tables.LEGEND, _machine(results)]
        _judge(session.summary, results, saved, given.tolerance / 100)
        files = {stored.RESULTS: codec.readable(results), stored.RESULTS_CSV: tables.as_csv(results).encode()}
        return session.finish(_TARGETS, files)


def _crasher(bench: Bench, method: Job | Timed) -> Callable[[Cell], Crash]:
    """The first crash is tried even if the time has run out."""
    tried = count()

    def try_crash(cell: Cell) -> Crash:
        if next(tried) and not bench.has_time_for(cell):
            return UNTRIED
        return crash_of(cell, bench.run(cell.pool, plans.with_a_crash(method.trial_of(cell))))

    return try_crash


def _machine(results: Results) -> str:
    crowded = sum(is_crowded(row, results.cores) for row in results.rows)
    warning = f" Other programs took some of them in {counted(crowded, 'cell')}, which spoils the figures."
    return f"The machine has {counted(results.cores, 'core')}.{warning if crowded else ''}"


def _source(given: Request) -> Source | None:
    if not given.task and not given.inputs:
        return None
    if not given.task or not given.inputs:
        raise UsageError("--task and --inputs go together, as in --task job.py:work --inputs job.py:items")
    return Source(_anchored(given.task, "--task"), _anchored(given.inputs, "--inputs"))


def _anchored(name: str, option: str) -> str:
    """With its whole path, a job can be replayed from any folder."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise UsageError(f"{option} {name!r} should read file.py:name or module:name")
    if module.endswith(".py") and not Path(module).is_file():
        raise UsageError(f"{option}: there is no file {module}")
    return f"{os.path.abspath(module)}:{attribute}" if module.endswith(".py") else name


def _experiment(given: Request, project: Settings, source: Source | None) -> Experiment:
    """The project's own pool joins the experiment's, unless pools are given."""
    experiment = load_experiment(given.experiment or _DEFAULT)
    if source and (experiment.rate or any(experiment.fault_rate)):
        raise UsageError(f"experiment {experiment.name} sets rate or fault_rate, which a job of your own cannot have")
    if source:
        seconds = experiment.time if given.experiment else _JOB_SECONDS
        question = f"Which pool is best for {given.task}?"
        experiment = replace(experiment, name=source.function.rpartition(":")[2], description=question, time=seconds)
    return replace(
        experiment,
        pools=tuple(dict.fromkeys(given.pools or filter(None, [project.pool, *experiment.pools]))),
        workers=given.workers or experiment.workers,
        repeats=given.repeats or experiment.repeats,
        time=given.time or experiment.time,
    )


def _saved(given: Request, experiment: Experiment) -> Results | None:
    if not given.compare:
        return None
    saved = read_saved(given.compare)
    if saved.experiment != experiment.name:
        raise UsageError(f"{given.compare} holds the results of {saved.experiment}, not of {experiment.name}")
    if experiment.most_rounds < FEWEST_REPEATS:
        raise UsageError(f"--compare needs {FEWEST_REPEATS} repeats to know the noise: add --repeats {FEWEST_REPEATS}")
    return saved


def _judge(summary: Summary, results: Results, saved: Results | None, tolerance: float) -> None:
    reasons = summary.reasons
    if unfinished := sum(row.state == "unfinished" for row in results.rows):
        reasons.append(f"a trial did not finish in {unfinished} of the {counted(len(results.rows), 'cell')}")
    if raising := [
        row for row in results.rows if row.state == "ok" and row.median("failed") and not row.cell.fault_rate
    ]:
        results.notes.append(f"The job, which works alone, raised exceptions in {counted(len(raising), 'cell')}.")
        works = any(row.cell.pool != SERIAL for row in sound(results.rows))
        reasons += [] if works else ["the job works alone, but raises exceptions in every pool"]
    if saved:
        compared, slowdowns, doubts = compare(saved, results, tolerance)
        results.notes.append(f"{counted(compared, 'cell')} could be compared with the saved result.")
        reasons += doubts
        if slowdowns:
            summary.verdict, summary.reasons = "fail", slowdowns
