"""The rules of a race and of a comparison, on simulated measurements whose truth is known."""

import random
from collections import Counter
from pathlib import Path

import pytest

from forkcheck.load import race
from forkcheck.load.advice import advise
from forkcheck.load.compare import compare, read_saved
from forkcheck.load.crash import UNTRIED, Crash
from forkcheck.model.results import Cell, Results, Row
from forkcheck.report.tables import rows_of

CRASHES = {
    "slow-to-recover": Crash("is slow", "ok", 1, 1300),
    "hangs": Crash("hangs", "hung"),
    "breaks": Crash("breaks", "broke"),
    "fat": Crash("is quick", "ok", 1, 4),
    "lean": Crash("is quick too", "ok", 1, 9),
    "slow": Crash("is free", "ok", 0, 1),
    "untried": UNTRIED,
}
SPEEDS = dict.fromkeys(CRASHES, 1) | {"slow-to-recover": 1.01, "slow": 0.75}
LADDER = {Cell(pool, workers): 100 * speed * min(workers, 2) for pool, speed in SPEEDS.items() for workers in (1, 2, 4)}


def simulate(truth, seed, noise=0.015, *, trials=150, stalls=0.0, drift=0.0, others=0.0, drops=True):
    """With `drift`, the machine's speed differs from run to run, and wanders within one."""
    dice, left = random.Random(seed), trials
    machine = dice.lognormvariate(0, drift)

    def attempt(row):
        nonlocal left, machine
        if (left := left - 1) < 0:
            return False
        machine *= dice.lognormvariate(0, drift / 20)
        speed = truth[row.cell] * machine * dice.lognormvariate(0, noise) * (0.6 if dice.random() < stalls else 1)
        memory = (10 + 3 * row.cell.workers) * (2 if row.cell.pool == "fat" else 1) * dice.uniform(0.99, 1.01)
        row.state = "ok"
        row.add({"throughput": speed, "failed": 0, "memory_mb": memory, "other_cores": others})
        return True

    rows = [Row(cell) for cell in truth]
    race.take_turns(rows, 30, attempt, lambda rows: race.contenders(rows, 2) if drops else rows)
    return Results(experiment="simulated", cores=2, rows=rows)


def advised(*arguments, **settings):
    results = simulate(*arguments, **settings)
    advise(results, results.rows, lambda cell: CRASHES[cell.pool])
    return results


def choices(truth, runs, **settings):
    all_advice = (advised(truth, seed, **settings).recommendations for seed in range(runs))
    return Counter(advice[0].cell if advice else None for advice in all_advice)


def test_a_quiet_machine_gives_the_same_advice_by_the_cost_of_a_crash_and_then_by_memory():
    assert choices(LADDER, 40, stalls=0.01, drift=0.02)[Cell("lean", 2)] >= 36


def test_the_tie_is_shown():
    results = advised(LADDER, 0)
    [advice] = results.recommendations
    assert set(advice.tied) == {cell for cell in LADDER if LADDER[cell] >= 200} - {advice.cell}
    assert "In the tie: slow-to-recover, 2 or 4 workers, 16.1 or 22.2 MB. A crash is slow." in results.answers


def test_clear_losers_are_dropped_and_their_time_goes_to_the_rest():
    repeats = {row.cell: len(row.repeats) for row in simulate(LADDER, 0).rows}
    assert max(count for cell, count in repeats.items() if cell.workers == 1) <= 5
    assert min(count for cell, count in repeats.items() if LADDER[cell] >= 200) > 150 / len(LADDER)


@pytest.mark.parametrize(("noise", "stalls"), [(0.05, 0), (0.1, 0.1), (0.3, 0), (0.02, 0.4)])
def test_noise_never_gives_wrong_advice(noise, stalls):
    advice = choices(LADDER, 25, noise=noise, stalls=stalls, drift=0.1)
    assert all(LADDER[cell] >= 200 for cell in advice if cell)


def test_equal_cells_are_seldom_said_to_differ_however_often_they_are_looked_at():
    truth = {Cell("lean", workers): 100 for workers in range(1, 7)}
    runs = [advised(truth, seed, 0.1, trials=120).rows for seed in range(100)]
    assert sum(any(speed.is_significant for row in rows for speed in row.against.values()) for rows in runs) <= 5


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"noise": 0.3}, "noise drowns the answer"),
        ({"others": 0.7}, "other programs took up to 0.7 of the 2 cores"),
        ({"trials": 42}, "it takes 3 repeats"),
    ],
)
def test_it_says_why_it_recommends_nothing(settings, reason):
    results = advised(LADDER, 0, **settings)
    assert results.recommendations == []
    assert results.answers[0].startswith(f"No recommendation: {reason}")


def test_other_work_on_cores_that_are_not_needed_does_no_harm():
    results = simulate(LADDER, 0, others=3)
    results.cores = 16
    advise(results, results.rows, lambda cell: CRASHES[cell.pool])
    assert results.recommendations[0].cell == Cell("lean", 2)


@pytest.mark.parametrize(("speed", "pool"), [(102, "serial"), (150, "lean")])
def test_a_pool_must_beat_one_process(speed, pool):
    [advice] = advised({Cell("serial", 1): 100, Cell("lean", 2): speed}, 0).recommendations
    assert (advice.cell.pool, "times as fast" in advice.text) == (pool, pool == "lean")


def test_the_table_has_each_rows_repeats_its_interval_and_no_difference_that_is_not_significant():
    results = advised({Cell("fat", 2): 202, Cell("lean", 2): 200, Cell("lean", 1): 100}, 0, 0.03, trials=24)
    headings, *lines = rows_of(results.rows)
    fat, lean, loser = (dict(zip(headings, line, strict=True)) for line in lines)
    assert {fat["vs fastest"], lean["vs fastest"]} == {"", "~"}
    assert -55 < float(loser["vs fastest"].removesuffix("%")) < -45
    assert [int(each["repeats"]) for each in (fat, lean, loser)] == [len(row.repeats) for row in results.rows]
    assert loser["per s"].endswith("±∞")
    assert fat["per s"].endswith("%")


def compared(seed, factor, noise=0.015, **settings):
    """Of the whole ladder, one cell changes."""
    changed = LADDER | {Cell("lean", 2): 200 * factor}
    saved = simulate(LADDER, seed, noise, drift=0.01)
    return compare(saved, simulate(changed, -seed - 1, noise, drift=0.01, drops=False, **settings), 0.1)


def test_unchanged_code_raises_no_alarm():
    assert [compared(seed, 1) for seed in range(20)] == [(len(LADDER), [], [])] * 20


def test_a_slowdown_of_a_fifth_is_caught():
    assert sum(len(compared(seed, 0.8).slowdowns) == 1 for seed in range(20)) >= 19


@pytest.mark.parametrize("settings", [{"noise": 0.25}, {"others": 0.7}, {"trials": 42}])
def test_a_comparison_that_cannot_tell_is_neither_an_alarm_nor_a_pass(settings):
    _, slowdowns, doubts = compared(0, 1, **settings)
    assert doubts
    assert not slowdowns


@pytest.mark.parametrize(
    ("machine", "speed", "verdict"),
    [(0.8, 80, "doubt"), (0.8, 50, "slower"), (0.8, 100, "pass"), (1.3, 100, "doubt"), (1.3, 130, "pass")],
)
def test_a_change_that_the_machine_could_explain_or_hide_is_in_doubt(machine, speed, verdict):
    saved, results = simulate({Cell("lean", 2): 100}, 0), simulate({Cell("lean", 2): speed}, 1)
    saved.yardstick_ms, results.yardstick_ms = machine, 1
    _, slowdowns, doubts = compare(saved, results, 0.1)
    assert (bool(slowdowns), bool(doubts)) == (verdict == "slower", verdict == "doubt")


@pytest.mark.parametrize(("factor", "slowdowns"), [(1, 0), (0.7, 2)])
def test_a_result_of_format_1_can_be_compared_with(factor, slowdowns):
    saved = read_saved(Path(__file__).parents[1] / "model/formats/1")
    results = simulate({row.cell: factor * row.median("throughput") for row in saved.rows}, 0, drops=False)
    comparison = compare(saved, results, 0.1)
    assert (comparison.cells, len(comparison.slowdowns), comparison.doubts) == (2, slowdowns, [])
