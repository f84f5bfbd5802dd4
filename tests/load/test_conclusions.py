import csv

import pytest

from forkcheck.load import answers as answering
from forkcheck.load.compare import compare
from forkcheck.load.race import sound
from forkcheck.model.results import Cell, Results, Row
from forkcheck.report.tables import as_csv


def row(cell, *speeds, state="ok", **others):
    made = Row(cell, state)
    for speed in speeds:
        made.add({"throughput": speed, "failed": 0} | others)
    return made


def answers(rows):
    return answering.answers(rows, 2)


def results(*rows):
    return Results(experiment="made-up", cores=2, rows=list(rows))


@pytest.mark.parametrize(
    ("speeds", "others", "expected"),
    [
        ((98, 99, 100), 0, ["a: the fewest that tie with its best is 1 worker, at 99 a second."]),
        ((49, 50, 51), 0, ["a: the fewest that tie with its best is 2 workers, at 101 a second."]),
        ((40, 80, 120), 0, ["a: the noise hides how many workers are best."]),
        ((49, 50, 51), 1, []),
    ],
)
def test_more_workers_are_said_to_be_better_only_if_that_is_known(speeds, others, expected):
    assert answers([row(Cell("a", 1), *speeds), row(Cell("a", 2), 100, 101, 102, other_cores=others)]) == expected


def test_a_cell_that_lost_tasks_cannot_win():
    assert sound([row(Cell("a", 1), 100, failed=1), row(Cell("b", 1), 100, state="hung")]) == []


@pytest.mark.parametrize(("throughput", "latency"), [(250, 2), (295, 80)])
def test_saturation_shows_in_throughput_or_in_latency(throughput, latency):
    rows = [row(Cell("a", 1, rate=rate), rate, p50_ms=1, p99_ms=3) for rate in (100, 200)]
    rows.append(row(Cell("a", 1, rate=300), throughput, p50_ms=latency))
    assert answers(rows) == ["a: keeps up at 200 a second (p99 3 ms), and saturates at 300."]


def test_a_variants_cost_is_given_for_each_task():
    [answer] = answers([row(Cell("a", 2, "resident"), 1990, 2000, 2010), row(Cell("a", 2, "forking"), 490, 500, 510)])
    assert "25.0% of the throughput of resident: 3 ms more" in answer


def test_a_variant_within_the_noise_is_given_no_cost():
    rows = [row(Cell("a", 2, "resident"), 90, 100, 110), row(Cell("a", 2, "forking"), 80, 90, 100)]
    assert answers(rows) == ["a: forking shows no significant difference from resident."]


def test_creeping_memory_is_told_from_steady_memory():
    rows = [row(Cell(pool, 1), 9, growth_mb_per_minute=growth) for pool, growth in (("a", 2), ("b", 0.01))]
    assert [answer.partition(" in ")[0] for answer in answers(rows)] == [
        "a: memory grows by 2 MB a minute",
        "b: memory does not grow",
    ]


@pytest.mark.parametrize(
    ("before", "after", "slower"),
    [
        ((99, 100, 101), (79, 80, 81), True),
        ((99, 100, 101), (93, 94, 95), False),
        ((70, 100, 130), (60, 70, 80), False),
    ],
)
def test_a_slowdown_must_exceed_the_tolerance_and_the_noise(before, after, slower):
    _, slowdowns, _ = compare(results(row(Cell("a", 1), *before)), results(row(Cell("a", 1), *after)), 0.1)
    assert bool(slowdowns) == slower


def test_an_open_loop_is_compared_by_its_latency():
    before, after = (results(row(Cell("a", 1, rate=9), 9, 9, 9, p50_ms=latency)) for latency in (1, 2))
    assert compare(before, after, 0.1).slowdowns
    assert not compare(after, before, 0.1).slowdowns


def test_a_pool_that_now_hangs_is_slower_after_one_trial():
    before, after = results(row(Cell("a", 1), 9, 9, 9)), results(row(Cell("a", 1), 9, state="hung"))
    assert compare(before, after, 0.1).slowdowns == [
        "slower than the saved result: a, 1 worker: its state is now 'hung'"
    ]


def test_a_result_from_another_number_of_cores_is_not_compared():
    before, after = results(row(Cell("a", 1), 9, 9, 9)), results(row(Cell("a", 1), 1, 1, 1))
    before.cores = 8
    assert compare(before, after, 0.1) == (0, [], ["the saved result is from 8 cores, not 2"])


def test_csv_has_a_line_for_each_trial_and_no_formula():
    lines = list(csv.DictReader(as_csv(results(row(Cell("a", 1, "=1+1,\n"), 5, 6))).splitlines(keepends=True)))
    assert [(line["variant"], line["throughput"]) for line in lines] == [("'=1+1,\n", "5"), ("'=1+1,\n", "6")]
