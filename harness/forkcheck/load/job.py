"""Measures the user's own job: first alone, then each pool's best chunk size, then pools and workers side by side."""

import math
from typing import NamedTuple

from msgspec.structs import replace

from forkcheck.config import Campaign, Config
from forkcheck.load import plans
from forkcheck.load.bench import OVERHEAD_SECONDS, Bench, Run
from forkcheck.load.entrants import Entrant
from forkcheck.load.grid import worker_counts
from forkcheck.load.measure import input_count
from forkcheck.load.plans import Trial
from forkcheck.model.errors import UsageError
from forkcheck.model.experiment import Experiment
from forkcheck.model.history import Called, Remark
from forkcheck.model.plan import Flow
from forkcheck.model.results import SERIAL, Cell
from forkcheck.model.scenario import Scenario
from forkcheck.model.units import counted
from forkcheck.report.tables import number
from forkcheck.search.probe import target_of
from forkcheck.session import Session

_SERIAL_ADAPTER = "forkcheck.driver.flow_job:Serial"
_CHUNKS_A_WORKER = 4
"""The largest chunk leaves each worker so many, as `multiprocessing` does, to even out the end."""
_CHUNK_SECONDS = (0.001, 0.02)
"""The other chunk sizes hold this much work. Less than the first is mostly any pool's cost for a task."""
_SERIAL_TASKS = 100
_MOST_GROWTH = 16
_REHEARSALS = 4
_LAST_WORDS = 1000
_HEAT_ROUNDS = 2
"""A chunk size is judged by the better of so many trials, so that one stall does not rule it out."""


class Source(NamedTuple):
    function: str
    inputs: str


def serial_entrant(config: Config, session: Session) -> Entrant:
    supervisor = session.start(target_of(_SERIAL_ADAPTER, config.settings.python))
    return Entrant(supervisor, Campaign.of(Scenario(), supervisor.subject, []), {"": {}})


class Job:
    def __init__(self, experiment: Experiment, source: Source, bench: Bench) -> None:
        self._experiment = experiment
        self._bench = bench
        self._flow = Flow(job=source.function, inputs=source.inputs, sample=1)
        self._sample = 1
        self._workers = worker_counts(experiment)
        self._setups = [
            (pool, variant)
            for pool, entrant in bench.entrants.items()
            if pool != SERIAL
            for variant in entrant.variants
        ]
        self._seconds = self._loading_seconds = 0.0
        self.notes: list[str] = []
        self.finalists: list[Cell] = []

    def prepare(self) -> None:
        """Runs ever larger samples in one process, up to the size that the time allows, and refuses a faulty job."""
        finals = (len(self._setups) * len(self._workers) + 1) * self._experiment.planned_rounds
        passes = len(self._setups) * len(_CHUNK_SECONDS) * _HEAT_ROUNDS + finals + _REHEARSALS
        allowed = (self._bench.seconds_left - self._bench.crash_seconds) / passes
        while True:
            total = self._rehearse_sample()
            wanted = max(allowed - OVERHEAD_SECONDS - self._loading_seconds, allowed / 4)
            growth = min(wanted / self._seconds, _MOST_GROWTH)
            # Each worker needs a few inputs, however long they take.
            larger = min(max(int(self._sample * growth), 2 * self._workers[-1]), total)
            if larger <= self._sample or (larger < min(1.5 * self._sample, total) and self._sample > 1):
                break
            self._sample = larger
        passes = len(self._setups) * (len(self._chunks()) + len(self._workers) - 1)
        self._bench.require_time(passes * (self._seconds + self._loading_seconds))
        used = (
            f"all {total:,} inputs"
            if self._sample == total
            else f"{self._sample:,} of the {total:,} inputs, evenly spread"
        )
        self.notes.append(f"Each trial starts a pool and runs the job on {used}.")
        if self._sample < total:
            self.notes.append("Times are scaled up to all of them; a longer --time takes more.")

    def _rehearse_sample(self) -> int:
        """Returns the number of inputs."""
        trial = plans.job_pass(
            replace(self._flow, sample=self._sample), self._serial, {"rehearse": True}, plans.LONGEST_TASK_MS / 1000, 1
        )
        run = self._bench.run(SERIAL, trial._replace(seconds=max(self._bench.seconds_left, 0) / 4))
        _require_success(run)
        history = run.history
        self._seconds = max(history.outcomes.at.items[-1] - history.produced.at.items[0], 1) / 1e9
        self._loading_seconds = history.all(Called)[0].at / 1e9
        return input_count(history)

    @property
    def _serial(self) -> Cell:
        return Cell(SERIAL, 1, chunk=math.ceil(self._sample / _SERIAL_TASKS))

    def measure(self) -> None:
        bench, most, rounds = self._bench, self._workers[-1], self._experiment.most_rounds
        heats = [[Cell(pool, most, variant, chunk=chunk) for chunk in self._chunks()] for pool, variant in self._setups]
        bench.repeat(
            [self._serial, *(cell for heat in heats for cell in heat)], self.trial_of, min(rounds, _HEAT_ROUNDS)
        )
        winners = [max(heat, key=self._speed) for heat in heats]
        cells = [replace(winner, workers=workers) for winner in winners for workers in self._workers]
        self.finalists = [self._serial, *cells]
        bench.repeat(self.finalists, self.trial_of, rounds, is_race=True)
        self.notes.append(
            f"Each pool has the chunk size that did best in its first trials, with {counted(most, 'worker')}."
        )
        self.notes.append(f"An input takes {number(1000 * self._seconds / self._sample)} ms.")

    def _chunks(self) -> list[int]:
        largest = max(self._sample // (_CHUNKS_A_WORKER * self._workers[-1]), 1)
        sizes = (float(f"{seconds * self._sample / self._seconds:.1g}") for seconds in _CHUNK_SECONDS)
        return sorted({largest, *(min(max(int(size), 1), largest) for size in sizes)})

    def _speed(self, cell: Cell) -> float:
        row = self._bench.rows[cell]
        return row.high("throughput") if row.state == "ok" and not row.high("failed") else 0

    def trial_of(self, cell: Cell) -> Trial:
        options = self._bench.entrants[cell.pool].variants[cell.variant]
        flow, seconds = replace(self._flow, sample=self._sample), self._seconds + self._loading_seconds
        return plans.job_pass(flow, cell, options, seconds, self._experiment.window)


def _require_success(run: Run) -> None:
    if remark := run.history.first(Remark):
        raise UsageError(remark.text if remark.task < 0 else f"the job fails even without a pool: {remark.text}")
    if run.state == "unfinished":
        raise UsageError("the job did not finish a few of its inputs within the time: allow more with --time")
    if not run.measurement.measures or run.measurement.measures["failed"]:
        fate = "hangs" if run.state == "hung" else "ends its process"
        raise UsageError(f"the job {fate} even without a pool\n{run.history.output[-_LAST_WORDS:]}".strip())
