import itertools
import math
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dgbench.harness.results.scores import Score, judge
from dgbench.harness.results.statistics import compare, expected_by_budget, paired_test, spread_of


def by_seed(values):
    return dict(enumerate(map(float, values)))


def test_spreads_by_hand():
    values = [1.0, 2.0, 6.0]  # the squared deviations sum to 14
    assert spread_of(values, "std") == pytest.approx(math.sqrt(7))
    assert spread_of(values, "sem") == pytest.approx(math.sqrt(7 / 3))
    assert spread_of(values, "sem", population=True) == pytest.approx(math.sqrt(14) / 3)
    assert spread_of(values, "ci") == pytest.approx(4.302653 * math.sqrt(7 / 3))
    assert spread_of([1.0], "std") is None


@pytest.mark.parametrize("n", [2, 3, 10, 200])
def test_the_paired_test_is_scipys(n):
    a, b = np.random.default_rng(n).normal(70, 5, (2, n))
    ours, theirs = paired_test(by_seed(a), by_seed(b)), stats.ttest_rel(a, b)
    assert (ours.p, ours.low, ours.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )


def test_pairs_are_made_by_seed_and_not_by_position():
    test = paired_test({0: 99.0, 2: 12.0, 1: 5.0}, {1: 4.0, 2: 9.0, 3: 0.0})
    assert (test.mean, test.n) == (2.0, 2)
    assert paired_test({0: 1.0}, {1: 1.0}) is None
    assert paired_test({0: 3.0}, {0: 1.0}).p is None


def test_rounding_noise_is_no_difference():
    assert paired_test({0: 0.1 + 0.2, 1: 0.1 + 0.2}, {0: 0.3, 1: 0.3}).p == 1


def test_holm_by_hand():
    def with_p(p):  # two seeds, whose t is their mean
        t = stats.t.isf(p / 2, 1)
        return {0: t - 1, 1: t + 1}

    family = {"a": with_p(0.01), "b": with_p(0.04), "c": with_p(0.03), "untested": {0: 1.0}}
    tests = compare(family, {0: 0.0, 1: 0.0})
    assert [tests[key].p_holm for key in "abc"] == pytest.approx([0.03, 0.06, 0.06])
    assert [test.significant for test in tests.values()] == [True, False, False, False]


@pytest.mark.parametrize("n", [3, 10])
def test_intervals_cover_the_truth_95_times_in_100(n):
    rng, covered = np.random.default_rng(0), []
    for _ in range(4000):
        luck = rng.normal(60, 8, n)  # of the seed, shared by both methods
        test = paired_test(by_seed(luck + rng.normal(2, 1, n)), by_seed(luck + rng.normal(0, 3, n)))
        covered.append(test.low <= 2 <= test.high)
    assert fmean(covered) == pytest.approx(0.95, abs=0.011)  # three standard errors


def test_equal_methods_are_told_from_the_baseline_at_most_5_times_in_100():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(1500):
        baseline, *others = map(by_seed, rng.normal(60, 3, (7, 5)))
        tests = compare(dict(enumerate(others)), baseline)
        alarms.append(any(test.significant for test in tests.values()))
    assert 0.02 < fmean(alarms) < 0.06


def test_bold_is_the_best_and_all_that_cannot_be_told_from_it():
    column = {
        "best": Score(by_seed([80, 85, 90, 95])),
        "noisy": Score(by_seed([85, 70, 95, 80])),
        "close but always below": Score(by_seed([79, 84.1, 89, 93.9])),
        "one seed": Score(by_seed([79])),
        "missing": Score(),
    }
    judge(column, baseline="noisy")
    bold = [label for label, score in column.items() if score.best]
    assert bold == ["best", "noisy", "one seed"]  # no test can tell one seed from the best
    assert column["best"].difference.mean == 5


finished = st.tuples(st.sampled_from([1.0, 2.0, 3.0]), st.floats(0, 100))


@given(st.lists(st.none() | finished, min_size=1, max_size=7).filter(any))
def test_the_budget_curve_is_the_mean_over_all_subsets(draws):
    def brute_force(k):
        subsets = (list(filter(None, subset)) for subset in itertools.combinations(draws, k))
        return fmean(
            fmean(held_out for score, held_out in subset if score == max(subset)[0])
            for subset in subsets
            if subset
        )

    budgets = range(1, len(draws) + 1)
    assert expected_by_budget(draws, budgets) == pytest.approx(list(map(brute_force, budgets)))


def test_the_budget_curve_of_a_large_search_stays_finite():
    draws = [(float(i), float(i)) for i in range(1, 5001)]
    expected = [k * 5001 / (k + 1) for k in (1, 2500, 5000)]  # the mean maximum of k of 1..n
    assert expected_by_budget(draws, [1, 2500, 5000]) == pytest.approx(expected)


def test_a_row_with_too_few_seeds_to_test_is_not_told_from_the_best():
    column = {
        "lucky": Score({0: 70.1}, {1: "failed", 2: "failed"}),
        "steady": Score({0: 70.0, 1: 69.9, 2: 70.1}),
    }
    judge(column, baseline=None)
    assert column["lucky"].best and column["steady"].best
