"""What a load experiment leaves on disk. docs/load.md explains the keys."""

import statistics
from typing import Literal, NamedTuple

from forkcheck.model.codec import FORMAT, Data, Value
from forkcheck.model.intervals import Ratio

SERIAL = "serial"
"""Stands for a pool in the cell that runs a job in one process."""

State = Literal["ok", "broke", "hung", "failed", "unfinished", "not run"]
"""`broke`: the pool refused work after a crash, as its contract allows. `failed`: it broke an invariant."""


class Measure(NamedTuple):
    """A table gives the highest of its repeats if it `is_peak`, and else their median."""

    heading: str
    title: str
    is_peak: bool = False


MEASURES = {
    "seconds": Measure("time s", "time for the job, seconds"),
    "throughput": Measure("per s", "throughput, per second"),
    "p50_ms": Measure("p50 ms", "median latency, ms"),
    "p99_ms": Measure("p99 ms", "99th percentile of latency, ms"),
    "p999_ms": Measure("p99.9 ms", "99.9th percentile of latency, ms"),
    "max_ms": Measure("max ms", "longest latency, ms", is_peak=True),
    "recovery_ms": Measure("recovery ms", "recovery after a crash, ms"),
    "kills": Measure("kills", "workers killed"),
    "failed": Measure("failed", "tasks without a result"),
    "forks": Measure("forks", "forks"),
    "cpu_cores": Measure("CPU cores", "CPU, cores"),
    "memory_mb": Measure("max MB", "memory (PSS), MB", is_peak=True),
    "growth_mb_per_minute": Measure("MB/min", "growth of memory, MB a minute"),
    "descriptors": Measure("max fds", "descriptors", is_peak=True),
    "other_cores": Measure("other CPU", "CPU of other programs, cores"),
}


class Cell(Value, frozen=True):
    """One point of an experiment's grid. With no `rate`, the load is a closed loop."""

    pool: str
    workers: int
    variant: str = ""
    task_ms: int = 0
    payload_bytes: int = 0
    chunk: int = 1
    rate: float = 0
    fault_rate: float = 0


class Spread(Data):
    """A measure over the repeats of a cell."""

    median: float
    low: float
    high: float


class Row(Data):
    """`repeats` has the measures of each trial. `curves` (of seconds and values) and `outages` are the last one's."""

    cell: Cell
    state: State = "not run"
    measures: dict[str, Spread] = {}
    repeats: list[dict[str, float]] = []
    curves: dict[str, list[tuple[float, float]]] = {}
    outages: list[tuple[float, float | None]] = []
    """From each kill to the recovery, if there was one."""
    against: dict[Literal["fastest", "saved"], Ratio] = {}
    """Its speed against that of the fastest cell, and of the saved result."""

    def add(self, measures: dict[str, float]) -> None:
        self.repeats.append(measures)
        for name in measures:
            values = self.values(name)
            self.measures[name] = Spread(statistics.median(values), min(values), max(values))

    def values(self, measure: str) -> list[float]:
        return [repeat[measure] for repeat in self.repeats if measure in repeat]

    def median(self, measure: str) -> float:
        """It is 0 if it was not measured."""
        return self.measures[measure].median if measure in self.measures else 0

    def low(self, measure: str) -> float:
        return self.measures[measure].low if measure in self.measures else 0

    def high(self, measure: str) -> float:
        return self.measures[measure].high if measure in self.measures else 0

    def figure(self, measure: str) -> float:
        """What tables and bars show."""
        return self.high(measure) if MEASURES[measure].is_peak else self.median(measure)


class Recommendation(Data):
    cell: Cell
    throughput: float
    memory_mb: float
    crash: str
    text: str
    tied: list[Cell] = []
    """The others that are as fast, as far as can be told."""


class Results(Data, kw_only=True):
    format: int = FORMAT
    experiment: str
    question: str = ""
    cores: int
    yardstick_ms: float = 0
    """The least CPU time that a fixed piece of work took between the trials."""
    notes: list[str] = []
    answers: list[str] = []
    recommendations: list[Recommendation] = []
    """One for each kind of task."""
    rows: list[Row] = []
