"""Measures an experiment's own tasks: each trial keeps up a load for its share of the time."""

from forkcheck.load import plans
from forkcheck.load.bench import OVERHEAD_SECONDS, Bench
from forkcheck.load.grid import cells_of
from forkcheck.load.plans import Trial
from forkcheck.model.experiment import Experiment
from forkcheck.model.results import Cell
from forkcheck.model.units import counted
from forkcheck.report.tables import number

_LOAD_SHARE = 0.75
"""The rest of a trial's time goes to its backlog, and to judging and measuring its history."""
_SHORTEST_SECONDS = 0.1
_FEWEST_TURNS = 10
"""Each worker is to do so many tasks, or the throughput would be mostly rounding."""
_LONGEST_SECONDS = 3000
_LONGEST_WITH_FAULTS_SECONDS = 600


class Timed:
    def __init__(self, experiment: Experiment, bench: Bench) -> None:
        self._experiment = experiment
        self._cells = cells_of(experiment, bench.entrants)
        self._bench = bench
        self._seconds = _SHORTEST_SECONDS
        self.notes: list[str] = []

    def prepare(self) -> None:
        experiment = self._experiment
        seconds = self._bench.seconds_left - (self._bench.crash_seconds if self.finalists else 0)
        share = max(seconds, experiment.time / 2) / len(self._cells) / experiment.planned_rounds
        longest = _LONGEST_WITH_FAULTS_SECONDS if any(experiment.fault_rate) else _LONGEST_SECONDS
        shortest = max(_SHORTEST_SECONDS, _FEWEST_TURNS * max(experiment.task))
        self._seconds = min(max((share - OVERHEAD_SECONDS) * _LOAD_SHARE, shortest), longest)
        loop = "an open loop" if experiment.rate else f"a closed loop, {counted(experiment.window, 'task')} a worker"
        work = "burn CPU" if experiment.work == "burn" else "sleep"
        self.notes.append(f"Each trial is {number(self._seconds)} s of tasks that {work}, in {loop}.")
        self._bench.require_time(len(self._cells) * (shortest + OVERHEAD_SECONDS))

    def measure(self) -> None:
        self._bench.repeat(self._cells, self.trial_of, self._experiment.most_rounds, is_race=bool(self.finalists))

    def trial_of(self, cell: Cell) -> Trial:
        options = self._bench.entrants[cell.pool].variants[cell.variant]
        return plans.timed(self._experiment, cell, options, self._seconds)

    @property
    def finalists(self) -> list[Cell]:
        """Only a closed loop with no faults says how fast a pool can go."""
        return [] if self._experiment.rate or any(self._experiment.fault_rate) else self._cells
