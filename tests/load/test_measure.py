import pytest

from forkcheck.load import plans
from forkcheck.load.measure import measure
from forkcheck.model import history as events
from forkcheck.model.contract import Contract
from forkcheck.model.experiment import Experiment
from forkcheck.model.history import History, Outcome
from forkcheck.model.plan import Flow
from forkcheck.model.results import Cell

MS = 1_000_000


def steady(seconds=10, warm_up=1, latency_ms=lambda task: 2):
    """A task arrives every 10 ms, and gets no outcome if it has no latency."""
    trial = plans.timed(Experiment(warm_up=warm_up), Cell("pool", 1, rate=100), {}, seconds)
    history = History(trial.plan, Contract(), end=(seconds + 5) * 1000 * MS)
    for task in range(100 * seconds):
        history.produced.add(task, 0, 10 * task * MS)
        if latency := latency_ms(task):
            history.outcomes.add(task, Outcome.VALUE, (10 * task + latency) * MS)
    return history, trial


def test_the_warm_up_does_not_count():
    measures = measure(*steady(latency_ms=lambda task: 9 if task < 100 else 2)).measures
    assert (measures["throughput"], measures["max_ms"], measures["failed"]) == (100, 2, 0)


def test_percentiles_are_by_nearest_rank():
    measures = measure(*steady(warm_up=0, latency_ms=lambda task: task + 1)).measures
    assert [measures[name] for name in ("p50_ms", "p99_ms", "p999_ms", "max_ms")] == [500, 990, 999, 1000]


def test_a_task_with_no_outcome_has_waited_until_the_end():
    measures = measure(*steady(latency_ms=lambda task: None if task == 500 else 2)).measures
    assert (measures["max_ms"], measures["failed"]) == (10_000, 1)


def test_each_new_worker_makes_up_for_one_kill():
    history, trial = steady()
    history.events += [events.Born(0, 1, 0, 1), events.Fired(2000 * MS, 0, [1]), events.Fired(2001 * MS, 1, [2])]
    history.events += [events.Born(2010 * MS, 3, 0, 3)]
    history.started.add(0, 1, 0)
    history.started.add(203, 3, 2030 * MS)
    measures, _, outages = measure(history, trial)
    assert (measures["recovery_ms"], measures["kills"], measures["forks"]) == (30, 2, 1)
    assert outages == [(2, 2.03), (2.001, None)]


def test_a_long_soak_gives_short_curves_and_the_growth_of_its_second_half():
    history, trial = steady(seconds=600)
    for second in range(600):
        size = 50e6 + 1e6 * max(second - 300, 0) / 60
        history.events += [
            events.Gauge(second * 1000 * MS, {"pss_bytes": size, "cpu_seconds": second / 2, "descriptors": 9})
        ]
    measures, curves, _ = measure(history, trial)
    assert (measures["growth_mb_per_minute"], measures["cpu_cores"], measures["descriptors"]) == (1, 0.5, 9)
    assert all(50 < len(curve) <= 120 for curve in curves.values())


def test_a_sample_of_a_job_is_scaled_up_but_the_start_of_its_pool_is_not():
    trial = plans.job_pass(Flow(job="a:b", inputs="a:c", sample=10), Cell("pool", 1, chunk=10), {}, 1, 8)
    history = History(trial.plan, Contract(), events=[events.Gauge(0, {"inputs": 100}), events.Called(0, 0)])
    history.produced.add(0, 0, MS)
    history.started.add(0, 1, 500 * MS)
    history.outcomes.add(0, Outcome.VALUE, 650 * MS)
    measures = measure(history, trial).measures
    assert (measures["seconds"], measures["throughput"]) == pytest.approx((2, 50))
