"""What a load experiment leaves on disk. docs/load.md explains the keys."""

from typing import Literal, NamedTuple

from forkcheck.model.codec import FORMAT, Data, Value

SERIAL = "serial"
"""Stands for a pool in the cell that runs a job in one process."""

State = Literal["ok", "broke", "hung", "failed", "unfinished", "not run"]
"""`broke`: the pool refused work after a crash, as its contract allows. `failed`: it broke an invariant."""


class Measure(NamedTuple):
    heading: str
    title: str


MEASURES = {
    "seconds": Measure("time s", "time for the job, seconds"),
    "throughput": Measure("per s", "throughput, per second"),
    "p50_ms": Measure("p50 ms", "median latency, ms"),
    "p99_ms": Measure("p99 ms", "99th percentile of latency, ms"),
    "p999_ms": Measure("p99.9 ms", "99.9th percentile of latency, ms"),
    "max_ms": Measure("max ms", "longest latency, ms"),
    "recovery_ms": Measure("recovery ms", "recovery after a crash, ms"),
    "kills": Measure("kills", "workers killed"),
    "failed": Measure("failed", "tasks without a result"),
    "forks": Measure("forks", "forks"),
    "cpu_cores": Measure("CPU", "CPU, cores"),
    "memory_mb": Measure("PSS MB", "memory (PSS), MB"),
    "growth_mb_per_minute": Measure("MB/min", "growth of memory, MB a minute"),
    "descriptors": Measure("fds", "descriptors"),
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

    def median(self, measure: str) -> float:
        """It is 0 if it was not measured."""
        return self.measures[measure].median if measure in self.measures else 0


class Recommendation(Data):
    cell: Cell
    throughput: float
    memory_mb: float
    crash: str
    text: str


class Results(Data, kw_only=True):
    format: int = FORMAT
    experiment: str
    question: str = ""
    cores: int
    notes: list[str] = []
    answers: list[str] = []
    recommendations: list[Recommendation] = []
    """One for each kind of task."""
    rows: list[Row] = []
