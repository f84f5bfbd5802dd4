import math
import random
from itertools import pairwise

import pytest

from forkcheck.load import measure as measuring
from forkcheck.load import plans
from forkcheck.model import history as events
from forkcheck.model.contract import Contract
from forkcheck.model.experiment import Experiment
from forkcheck.model.history import History, Outcome
from forkcheck.model.plan import Flow
from forkcheck.model.results import MEASURES, Cell, Results, Row
from forkcheck.report import charts, tables

MS = 1_000_000
CORES = 2


def measure(history, trial):
    return measuring.measure(history, trial, CORES)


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


@pytest.mark.parametrize("seconds", [0.2, 0.205, 0.21, 0.219])
def test_the_length_of_a_short_trial_does_not_round_its_throughput(seconds):
    trial = plans.timed(Experiment(), Cell("pool", 2, task_ms=20), {}, seconds)
    history = History(trial.plan, Contract())
    for task in range(40):
        history.produced.add(task, 0, max(task // 2 - 8, 0) * 20 * MS)
        history.outcomes.add(task, Outcome.VALUE, (task // 2 + 1) * 20 * MS + task % 2)
    assert measure(history, trial).measures["throughput"] == pytest.approx(100)


def drawn_trial(dice, cell):
    """Its warm-up is slow and large, its samples are ragged, and its pool may break. Also returns when, in seconds."""
    seconds = dice.choice([0.3, 1, 20])
    trial = plans.timed(Experiment(), cell, {}, seconds)
    history = History(trial.plan, Contract(), end=round((seconds + 2) * 1000 * MS))
    breaks = dice.choice([math.inf, dice.uniform(0.4, 0.8) * seconds])
    for task in range(round(100 * seconds)):
        if task / 100 >= breaks:
            history.events += [events.Fired(10 * task * MS, 0, [1]), events.Refused(10 * task * MS, task, "", True)]
            break
        history.produced.add(task, 0, 10 * task * MS)
        latency = 60 if task / 100 < trial.warm_up - 0.02 else dice.uniform(1, 9)
        history.outcomes.add(task, Outcome.VALUE, round((10 * task + latency) * MS))
    at = 0
    while at < seconds:
        cpu = round(CORES * at, 2) - dice.choice([0, 0, 0, 0.2])
        size = dice.uniform(10e6, 20e6) + 50e6 * (at < trial.warm_up)
        values = {"pss_bytes": size, "cpu_seconds": cpu, "descriptors": dice.randrange(99)}
        history.events.append(events.Gauge(round(at * 1000 * MS), values))
        at += dice.choice([0.0017, 0.1, 0.11])
    return history, trial, breaks


@pytest.mark.parametrize("seed", range(40))
def test_every_number_in_a_curve_agrees_with_the_history_and_the_table(seed):
    dice = random.Random(seed)
    row = Row(Cell(f"pool-{seed}", 2, rate=dice.choice([0, 100])))
    for _ in range(dice.randint(1, 3)):
        history, trial, breaks = drawn_trial(dice, row.cell)
        measures, row.curves, row.outages = measure(history, trial)
        row.add(measures)
    row.state = "ok" if breaks == math.inf else "broke"
    results = Results(experiment="drawn", cores=CORES, rows=[row])
    table = dict(zip(*tables.rows_of([row]), strict=True))
    assert table["repeats"] == str(len(row.repeats))

    names = {measure.title: name for name, measure in MEASURES.items()}
    for chart in charts.comparisons(results)[0].charts:
        [(_, bar, low, high)] = chart.series[0].points
        assert table[MEASURES[names[chart.title]].heading].split()[0] == tables.number(bar)
        assert (low, high) == (min(row.values(names[chart.title])), max(row.values(names[chart.title])))

    drawn = {names[chart.title]: chart for chart in charts.courses(results)[0].charts}
    for name, chart in drawn.items():
        [series] = chart.series
        times, values = zip(*series.points, strict=True)
        assert list(times) == sorted(times)
        assert times[0] >= trial.warm_up - 0.07
        assert [shade.name for shade in chart.shades] == [row.cell.pool] * measures["kills"]
        assert series.troubles == ({} if row.state == "ok" else {len(times) - 1: "broke"})
        if name == "cpu_cores":
            assert 0 <= min(values) <= measures[name] <= max(values) <= CORES
        elif name == "p99_ms":
            assert max(values) <= measures["max_ms"] <= row.figure("max_ms")
        elif name != "throughput":
            assert max(values) == measures[name] <= row.figure(name)

    speeds = drawn["throughput"].series[0].points
    area = sum((end - start) * speed for (start, _), (end, speed) in pairwise(speeds))
    assert area / (speeds[-1][0] - speeds[0][0]) == pytest.approx(measures["throughput"], rel=0.01)
    assert all(speed == 0 for at, speed in speeds if at > breaks + 0.07)
    assert (speeds[-1][1] == 0) == (row.state == "broke")
