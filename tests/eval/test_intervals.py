"""The intervals of an evaluation, against scipy and in a seeded simulation of their coverage."""

import math
import random
from statistics import fmean

import pytest
from scipy import stats

from agentic._eval import compare, intervals
from agentic._eval.results import Case, Measures, Trial

DRAWS = 400


def interval_of(rows):
    """The interval that an evaluation gives for these cases, each a value before and the values after."""
    cases = [
        Case("", "", Measures({"check": before}), [Trial("ok", after=Measures({"check": each})) for each in after])
        for before, after in rows
    ]
    return compare.of_check("check", cases).interval


def coverage(draw_case, count, truth):
    dice = random.Random(count)
    found = [interval_of([draw_case(dice) for _ in range(count)]) for _ in range(DRAWS)]
    return fmean(low <= truth <= high for low, high in filter(None, found))


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 30, 199, 5000])
def test_the_quantile_is_scipys(degrees):
    assert intervals.t_quantile(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), rel=1e-8)


@pytest.mark.parametrize("count", [2, 3, 10, 200])
def test_numbers_get_the_interval_of_scipys_paired_t_test(count):
    dice = random.Random(count)
    before = [dice.gauss(5, 3) for _ in range(count)]
    after = [value + dice.gauss(0.2, 1) for value in before]
    expected = stats.ttest_rel(after, before).confidence_interval()
    assert interval_of([(old, [new]) for old, new in zip(before, after, strict=True)]) == pytest.approx(expected)


@pytest.mark.parametrize(("better", "worse", "same"), [(0, 0, 200), (12, 3, 185), (0, 1, 9), (5, 0, 0), (0, 0, 1)])
def test_bools_get_bonett_and_prices_interval_as_its_table_defines_it(better, worse, same):
    count = better + worse + same + 2
    up, down = (better + 1) / count, (worse + 1) / count
    low, high = stats.norm.interval(0.95, up - down, math.sqrt((up + down - (up - down) ** 2) / count))
    rows = [(False, [True])] * better + [(True, [False])] * worse + [(True, [True])] * same
    assert interval_of(rows) == pytest.approx((max(low, -1), min(high, 1)))


@pytest.mark.parametrize("count", [3, 10, 100])
@pytest.mark.parametrize(("before", "after"), [(0.5, 0.6), (0.99, 0.95), (1.0, 0.98), (0.0, 0.03), (0.02, 0.97)])
def test_the_interval_of_a_bool_covers_the_truth(before, after, count):
    share = coverage(lambda dice: (dice.random() < before, [dice.random() < after]), count, after - before)
    assert share >= 0.92


@pytest.mark.parametrize("count", [2, 5, 50])
def test_the_interval_of_a_number_covers_the_truth_and_is_no_wider_than_that_needs(count):
    def draw(dice):
        level = dice.gauss(0, 10)
        return level, [level + dice.gauss(0.3, 1)]

    assert 0.92 <= coverage(draw, count, 0.3) <= 0.98


@pytest.mark.parametrize("count", [5, 30, 100])
def test_the_interval_of_a_rating_that_seldom_changes_covers_the_truth(count):
    assert coverage(lambda dice: (4.0, [2.0 if dice.random() < 0.08 else 4.0]), count, -0.16) >= 0.92


def test_repeats_of_a_case_are_not_taken_for_more_cases():
    def draw(dice):
        chance = dice.choice([0.05, 0.95])  # a case nearly always goes the same way
        return True, [dice.random() < chance for _ in range(10)]

    assert coverage(draw, 20, -0.5) >= 0.92
    assert interval_of([(True, [False] * 50), (True, [True] * 50)]) == interval_of([(True, [False]), (True, [True])])


def test_no_interval_has_no_width():
    assert interval_of([(1.5, [1.5])] * 20) is None
    assert interval_of([(1.5, [2.5])]) is None
    low, high = interval_of([(1.5, [2.5])] * 20)
    assert low < 1 < high
