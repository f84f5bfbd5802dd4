import csv

import pytest

from forkcheck.load.advice import contenders, sound
from forkcheck.load.answers import answers
from forkcheck.load.compare import compare
from forkcheck.model.results import Cell, Results, Row, Spread
from forkcheck.report.tables import as_csv


def row(cell, *speeds, state="ok", **others):
    measures = {name: Spread(value, value, value) for name, value in ({"failed": 0} | others).items()}
    measures["throughput"] = Spread(sorted(speeds)[len(speeds) // 2], min(speeds), max(speeds))
    return Row(cell, state, measures, [{"throughput": speed} for speed in speeds])


def results(*rows):
    return Results(experiment="made-up", cores=2, rows=list(rows))


def test_the_fewest_workers_within_five_percent_of_the_best_win():
    rows = [row(Cell("a", 1), 94), row(Cell("a", 2), 96), row(Cell("b", 2), 97), row(Cell("a", 4), 100)]
    assert [each.cell for each in contenders(rows)] == [Cell("b", 2), Cell("a", 2)]


def test_no_pool_wins_if_one_process_is_as_good():
    assert [each.cell.pool for each in contenders([row(Cell("a", 1), 100), row(Cell("serial", 1), 97)])] == ["serial"]


def test_a_cell_that_lost_tasks_cannot_win():
    assert sound([row(Cell("a", 1), 100, failed=1), row(Cell("b", 1), 100, state="hung")]) == []


@pytest.mark.parametrize(("throughput", "latency"), [(250, 2), (295, 80)])
def test_saturation_shows_in_throughput_or_in_latency(throughput, latency):
    rows = [row(Cell("a", 1, rate=rate), rate, p50_ms=1, p99_ms=3) for rate in (100, 200)]
    rows.append(row(Cell("a", 1, rate=300), throughput, p50_ms=latency))
    assert answers(rows) == ["a: keeps up at 200 a second (p99 3 ms), and saturates at 300."]


def test_a_variants_cost_is_given_for_each_task():
    [answer] = answers([row(Cell("a", 2, "resident"), 2000), row(Cell("a", 2, "forking"), 500)])
    assert "25.0% of the throughput of resident: 3 ms more" in answer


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
    cells, slowdowns = compare(results(row(Cell("a", 1), *before)), results(row(Cell("a", 1), *after)), 0.1)
    assert (cells, bool(slowdowns)) == (1, slower)


def test_an_open_loop_is_compared_by_its_latency():
    before, after = (results(row(Cell("a", 1, rate=9), 9, 9, 9, p50_ms=latency)) for latency in (1, 2))
    assert compare(before, after, 0.1).slowdowns
    assert not compare(after, before, 0.1).slowdowns


def test_cells_with_too_few_repeats_are_not_compared():
    assert compare(results(row(Cell("a", 1), 100)), results(row(Cell("a", 1), 1, 1, 1)), 0.1) == (0, [])


def test_csv_has_a_line_for_each_trial_and_no_formula():
    lines = list(csv.DictReader(as_csv(results(row(Cell("a", 1, "=1+1,\n"), 5, 6))).splitlines(keepends=True)))
    assert [(line["variant"], line["throughput"]) for line in lines] == [("'=1+1,\n", "5"), ("'=1+1,\n", "6")]
