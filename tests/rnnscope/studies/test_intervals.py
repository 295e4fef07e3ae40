import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rnnscope.studies.intervals import Estimate, across_folds, across_runs, across_seeds, average


@given(st.lists(st.integers(0, 100), min_size=2, max_size=10, unique=True))
def test_folds_widen_students_interval_by_the_overlap(scores):
    low, high = stats.ttest_1samp(scores, 0).confidence_interval()
    widening = math.sqrt((1 / len(scores) + 1 / 9) * len(scores))
    estimate = across_folds([[score] for score in scores], 10)
    assert estimate.mean == pytest.approx((low + high) / 2)
    assert np.ptp(estimate.interval) == pytest.approx((high - low) * widening)


def test_an_average_of_two_is_half_of_welchs_interval():
    one, other = np.array([1.0, 4, 2, 8]), np.array([3.0, 3.5, 2, 3, 2.5, 4])
    welch = stats.ttest_ind(one, -other, equal_var=False).confidence_interval()
    both = [Estimate(x.mean(), stats.sem(x) ** 2, len(x) - 1) for x in (one, other)]
    assert average(both).interval == pytest.approx((welch.low / 2, welch.high / 2))


@pytest.mark.parametrize(("by_seed", "by_row"), [(1, 0.1), (0.01, 5), (0.3, 2)])
def test_seeds_and_rows_cover_a_planted_mean(by_seed, by_row):
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(400):
        scores = 7 + random.normal(0, by_seed, (5, 1)) + random.normal(0, by_row, 100)
        low, high = across_seeds(scores).interval
        covered += low < 7 < high
    assert 0.92 < covered / 400 < 0.98


@pytest.mark.parametrize("seeds", [2, 3])
def test_few_seeds_that_agree_by_chance_do_not_narrow_the_interval(seeds):
    # The seeds' error is three times the rows', where Welch's interval covers least.
    random, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        scores = random.normal(0, 3 * math.sqrt(seeds), (seeds, 1)) + random.normal(0, 10, 100)
        low, high = across_seeds(scores).interval
        covered += low < 0 < high
    assert 0.945 < covered / 2000 < 0.98


def test_seeds_that_are_equal_leave_the_interval_of_the_rows():
    rows = np.arange(5000) % 3
    expected = stats.ttest_1samp(rows, 0).confidence_interval()
    assert across_seeds([rows, rows]).interval == pytest.approx(expected)
    assert across_seeds([[1, 1], [1, 1]]).interval == (1, 1)


def test_one_run_bounds_nothing():
    for estimate in (across_folds([[1, 0]], 10), across_seeds([[1, 0]])):
        assert estimate.interval == average([estimate, Estimate(0, 1, 9)]).interval
        assert estimate.interval == (-math.inf, math.inf)


@pytest.mark.parametrize("level", [0.9, 0.99])
def test_another_level_is_students_or_banerjees_at_that_level(level):
    values = np.array([1.0, 4, 2, 8])
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert across_runs(values).at(level).interval == pytest.approx(expected)
    scores = np.random.default_rng(0).normal(size=(3, 50))
    halves = [
        np.ptp(stats.ttest_1samp(scores.mean(axis), 0).confidence_interval(level)) / 2
        for axis in (0, 1)
    ]
    assert across_seeds(scores).at(level).margin == pytest.approx(math.hypot(*halves))
