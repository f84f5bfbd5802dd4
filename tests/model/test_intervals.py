import random

import pytest

from forkcheck.model.intervals import median_interval, ratio, student_quantile


@pytest.mark.parametrize(
    ("tail", "freedom", "quantile"),
    [(0.025, 1, 12.706), (0.025, 2, 4.303), (0.005, 3, 5.841), (0.0005, 10, 4.587), (0.05, 29, 1.699)],
)
def test_students_quantiles_are_those_of_the_tables(tail, freedom, quantile):
    assert student_quantile(tail, freedom) == pytest.approx(quantile, abs=0.001)


@pytest.mark.parametrize(("count", "ranks"), [(5, None), (6, (1, 6)), (10, (2, 9)), (20, (6, 15))])
def test_a_medians_interval_lies_between_the_ranks_of_the_sign_test(count, ranks):
    assert median_interval(range(count, 0, -1)) == ranks


@pytest.mark.parametrize(("count", "other_count"), [(3, 3), (3, 12), (7, 7), (20, 20)])
def test_a_ratios_interval_holds_the_truth_as_often_as_it_says(count, other_count):
    dice = random.Random(count)

    def sample(size, centre, noise):
        return [centre * dice.lognormvariate(0, noise) for _ in range(size)]

    ratios = [ratio(sample(count, 80, 0.05), sample(other_count, 100, 0.02), 0.025) for _ in range(1000)]
    assert 930 <= sum(each.low <= 0.8 <= each.high for each in ratios) <= 990


def test_one_stalled_trial_does_not_hide_a_difference():
    assert ratio([80, 81, 79, 80, 81, 8], [100, 101, 99, 100, 101, 99], 0.001).high < 0.9
