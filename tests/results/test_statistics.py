import itertools
import math
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgbench.harness.results.stats.estimates import Estimate
from dgbench.harness.results.stats.search_budget import expected_by_budget


def test_spreads_by_hand():
    values = Estimate({0: 1.0, 1: 2.0, 2: 6.0})  # the squared deviations sum to 14
    assert values.spread("std") == pytest.approx(math.sqrt(7))
    assert values.spread("sem") == pytest.approx(math.sqrt(7 / 3))
    assert values.spread("sem", population=True) == pytest.approx(math.sqrt(14) / 3)
    assert values.spread("ci") == pytest.approx(4.302653 * math.sqrt(7 / 3))
    assert Estimate({0: 1.0}).spread("std") is None


finished = st.tuples(st.sampled_from([1.0, 2.0, 3.0]), st.floats(0, 100))


@given(st.lists(st.none() | finished, min_size=1, max_size=7).filter(any))
def test_the_budget_curve_is_the_mean_over_all_subsets(draws):
    def brute_force(k):
        subsets = (list(filter(None, subset)) for subset in itertools.combinations(draws, k))
        return fmean(max(subset, key=lambda draw: draw[0])[1] for subset in subsets if subset)

    budgets = range(1, len(draws) + 1)
    assert expected_by_budget(draws, budgets) == pytest.approx(list(map(brute_force, budgets)))


def test_the_budget_curve_of_a_large_search_stays_finite():
    draws = [(float(i), float(i)) for i in range(1, 5001)]
    expected = [k * 5001 / (k + 1) for k in (1, 2500, 5000)]  # the mean maximum of k of 1..n
    assert expected_by_budget(draws, [1, 2500, 5000]) == pytest.approx(expected)
