"""The measures of one trial, from its history. docs/load.md defines them."""

import math
import statistics
from bisect import bisect_left, bisect_right
from itertools import batched, pairwise
from typing import NamedTuple

from forkcheck.load.plans import Trial, place_of_flow
from forkcheck.model.history import Born, Called, Fired, Gauge, History, Outcome, Refused

_SECOND, _MS, _MB = 1e9, 1e6, 1e6
_PERCENTILES = {"p50_ms": 0.5, "p99_ms": 0.99, "p999_ms": 0.999, "max_ms": 1}
_MOST_POINTS = 120
_FEWEST_TASKS_IN_A_POINT = 20
_SHORTEST_CPU_NS = 100 * _MS
"""CPU time comes in ticks of 10 ms, so over less time it is mostly rounding."""
_SHORTEST_GROWTH_SECONDS = 5
"""Over less time, a slope of memory shows the allocator and not a leak."""

Curve = list[tuple[float, float]]


class Measurement(NamedTuple):
    measures: dict[str, float]
    curves: dict[str, Curve]
    outages: list[tuple[float, float | None]]


class Traffic:
    """The tasks of the flow. It `began`, counts from `opens`, and `closes` when the last task has arrived."""

    def __init__(self, history: History, trial: Trial) -> None:
        _, self.flow = place_of_flow(history.plan)
        arrivals = {task: at for task, _, at in history.produced if task < self.flow.count}
        self.accepted, self.is_refused = len(arrivals), bool(history.first(Refused))
        self.offered = self.flow.count if self.flow.rate or self.flow.job else self.accepted
        self.began = min(arrivals.values(), default=0)
        self.waits: list[tuple[int, int]] = []
        """Each task's arrival and latency. One that never got an outcome has waited until the end of the run."""
        self.successes: list[int] = []
        last_arrival, all_came = max(arrivals.values(), default=0), len(arrivals) == self.flow.count
        for task, outcome, at in history.outcomes:
            if (arrival := arrivals.pop(task, None)) is not None and outcome == Outcome.VALUE:
                self.waits.append((arrival, at - arrival))
                self.successes.append(at)
        self.waits += [(arrival, history.end - arrival) for arrival in arrivals.values()]
        self.waits.sort()
        self.successes.sort()
        self.opens: float = self.began + trial.warm_up * _SECOND
        self.closes = self.began + trial.seconds * _SECOND
        if self.flow.job:
            # A job pays for the start of its pool.
            self.began = self.opens = next((call.at for call in history.all(Called)), 0)
            self.closes = max(self.successes, default=history.end)
        elif all_came and not self.flow.rate:
            self.opens, self.closes = min(self.opens, (3 * self.began + last_arrival) / 4), last_arrival
        if not (self.flow.job or self.flow.rate or history.plan.faults):
            self._count_whole_turns(history.plan.workers)

    def _count_whole_turns(self, workers: int) -> None:
        """Count from one result to another, a whole number of tasks for each worker later.

        A cut at fixed times would gain or lose a task for each worker, and the same way in every repeat.
        """
        first = max(bisect_right(self.successes, self.opens) - 1, 0)
        last = first + workers * math.ceil((bisect_left(self.successes, self.closes) - first) / workers)
        if first < last < len(self.successes) and self.successes[first] <= self.opens:
            self.opens, self.closes = self.successes[first], self.successes[last]

    def rate(self, start: float, end: float) -> float:
        count = bisect_right(self.successes, end) - bisect_right(self.successes, start)
        each = self.flow.sample / self.flow.count if self.flow.sample else 1
        return count * each * _SECOND / max(end - start, 1)

    def latencies(self, start: float, end: float) -> list[int]:
        first, last = (bisect_left(self.waits, at, key=lambda wait: wait[0]) for at in (start, end))
        return sorted(latency for _, latency in self.waits[first:last])

    def seconds(self, at: float) -> float:
        return round((at - self.began) / _SECOND, 4)


def measure(history: History, trial: Trial, cores: int) -> Measurement:
    """The curves cover the same time as the measures, and come from the same samples."""
    traffic = Traffic(history, trial)
    if not traffic.accepted:
        return Measurement({}, {}, [])
    opens, closes = traffic.opens, traffic.closes
    gauges = _gauges(history, traffic)
    cpu, outages = _cpu_totals(gauges, cores), _outages(history)
    measures = {
        "throughput": traffic.rate(opens, closes),
        "failed": traffic.offered - len(traffic.successes),
        "forks": sum(opens <= birth.at <= closes for birth in history.all(Born)),
        "kills": len(outages),
        **_resources(gauges),
    }
    if len(cpu) > 1:
        measures["cpu_cores"] = _cores(cpu[0], cpu[-1])
    if traffic.flow.job:
        measures |= _whole_job(history, traffic)
    elif latencies := traffic.latencies(opens, math.inf):
        measures |= {name: percentile(latencies, share) / _MS for name, share in _PERCENTILES.items()}
    if recoveries := [end - start for start, end in outages if end is not None]:
        measures["recovery_ms"] = statistics.median(recoveries) / _MS
    return Measurement(
        {name: _rounded(value) for name, value in measures.items()},
        {
            name: [(traffic.seconds(at), _rounded(value)) for at, value in curve]
            for name, curve in _curves(traffic, gauges, cpu)
        },
        [(traffic.seconds(start), end and traffic.seconds(end)) for start, end in outages[: 4 * _MOST_POINTS]],
    )


def input_count(history: History) -> int:
    return next(int(gauge.values["inputs"]) for gauge in history.all(Gauge) if "inputs" in gauge.values)


def _whole_job(history: History, traffic: Traffic) -> dict[str, float]:
    """The time for a sample is scaled up to all the inputs, except for the start of the pool, which is paid once."""
    total = input_count(history)
    working = min(min(history.started.at.items, default=traffic.closes), traffic.closes)
    seconds = (working - traffic.opens + (traffic.closes - working) * total / (traffic.flow.sample or total)) / _SECOND
    return {"seconds": seconds, "throughput": total * len(traffic.successes) / traffic.offered / max(seconds, 1e-9)}


def percentile(ordered: list[int], share: float) -> int:
    """By nearest rank."""
    return ordered[max(math.ceil(share * len(ordered)) - 1, 0)]


def _rounded(value: float) -> float:
    return value if isinstance(value, int) else float(f"{value:.5g}")


def _gauges(history: History, traffic: Traffic) -> list[Gauge]:
    """Those after the warm-up, and the one that follows the last task."""
    gauges = [gauge for gauge in history.all(Gauge) if gauge.at >= traffic.opens and "pss_bytes" in gauge.values]
    return gauges[: bisect_right(gauges, traffic.closes, key=lambda gauge: gauge.at) + 1]


def _outages(history: History) -> list[tuple[int, int | None]]:
    """From each kill until a process that was born after it starts a task. Each newcomer makes up for one kill."""
    first_starts: dict[int, int] = {}
    for _, process, at in history.started:
        first_starts.setdefault(process, at)
    newcomers = (
        (birth.at, first_starts[birth.process]) for birth in history.all(Born) if birth.process in first_starts
    )
    return [
        (kill.at, next((start for born, start in newcomers if born > kill.at), None)) for kill in history.all(Fired)
    ]


def _resources(gauges: list[Gauge]) -> dict[str, float]:
    if not gauges:
        return {}
    measures = {
        "memory_mb": max(gauge.values["pss_bytes"] for gauge in gauges) / _MB,
        "descriptors": max(gauge.values["descriptors"] for gauge in gauges),
    }
    late = gauges[len(gauges) // 2 : -1]
    if late and late[-1].at - late[0].at >= _SHORTEST_GROWTH_SECONDS * _SECOND:
        minutes, sizes = (
            [gauge.at / _SECOND / 60 for gauge in late],
            [gauge.values["pss_bytes"] / _MB for gauge in late],
        )
        measures["growth_mb_per_minute"] = statistics.linear_regression(minutes, sizes).slope
    return measures


def _cpu_totals(gauges: list[Gauge], cores: int) -> Curve:
    """CPU seconds so far. Ticks, and a dead process that is not yet reaped, make the raw count lag and then jump."""
    if not gauges:
        return []
    shortest = max(_SHORTEST_CPU_NS, (gauges[-1].at - gauges[0].at) / (_MOST_POINTS - 1))
    totals: Curve = [(gauges[0].at, gauges[0].values["cpu_seconds"])]
    for gauge in gauges:
        at, total = totals[-1]
        if gauge.at - at >= shortest:
            most = total + cores * (gauge.at - at) / _SECOND
            totals.append((gauge.at, min(max(gauge.values["cpu_seconds"], total), most)))
    return totals


def _cores(earlier: tuple[float, float], later: tuple[float, float]) -> float:
    return (later[1] - earlier[1]) * _SECOND / (later[0] - earlier[0])


def _curves(traffic: Traffic, gauges: list[Gauge], cpu: Curve) -> list[tuple[str, Curve]]:
    """A point stands for the time since the one before it."""
    opens, closes = traffic.opens, traffic.closes
    results = traffic.successes[bisect_right(traffic.successes, opens) : bisect_right(traffic.successes, closes)]
    count = min(max(len(results) // _FEWEST_TASKS_IN_A_POINT, 1), _MOST_POINTS - 3)
    # A pool that gives no result ever after has stopped, and its curve falls to 0 at its last.
    has_stopped = len(traffic.successes) < traffic.offered or traffic.is_refused
    stops = max(results, default=opens) if has_stopped and max(traffic.successes, default=0) < closes else closes
    spans = list(pairwise([*(opens + (stops - opens) * turn / count for turn in range(count)), stops]))
    speeds = [(end, traffic.rate(start, end)) for start, end in spans]
    rest: Curve = [(stops, 0), (closes, 0)] if stops < closes else []
    tails = [] if traffic.flow.job else [(end, traffic.latencies(start, end)) for start, end in spans]
    return [
        ("throughput", [(opens, speeds[0][1]), *speeds, *rest]),
        ("p99_ms", [(end, percentile(latencies, 0.99) / _MS) for end, latencies in tails if latencies]),
        ("cpu_cores", [(later[0], _cores(earlier, later)) for earlier, later in pairwise(cpu)]),
        ("memory_mb", [(at, size / _MB) for at, size in _peaks(gauges, "pss_bytes")]),
        ("descriptors", _peaks(gauges, "descriptors")),
    ]


def _peaks(gauges: list[Gauge], name: str) -> Curve:
    batches = batched(gauges, len(gauges) // _MOST_POINTS + 1, strict=False)
    return [
        (peak.at, peak.values[name]) for peak in (max(batch, key=lambda each: each.values[name]) for batch in batches)
    ]
