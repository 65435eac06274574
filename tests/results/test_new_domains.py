import numpy as np
import pytest
from scipy import stats

from dgbench.harness.results.stats.estimates import Estimate, Wins, average
from dgbench.harness.results.stats.new_domains import Targets
from dgbench.harness.results.stats.recommendation import Contest
from dgbench.harness.results.stats.sequential import prospects, seeds_wanted
from dgbench.harness.results.stats.verdicts import judge, judge_new_domains

STEADY = 1e-6 * np.array([-1, 0, 1, -1, 0, 1])


def table(overlap=0.0, noise=STEADY, **rows):
    """From each row's figure in each target. Later rows have more of the seeds' noise."""
    by_name = {
        f"t{t}": {
            label: Estimate(dict(enumerate(own[t] + i * np.asarray(noise))))
            for i, (label, own) in enumerate(rows.items())
        }
        for t in range(len(rows["erm"]))
    }
    means = {label: average([column[label] for column in by_name.values()]) for label in rows}
    return judge([means], "erm")[0], Targets(means, by_name, overlap)


def on_new_domains(*options, **rows):
    return judge_new_domains(*table(*options, **rows), "erm")["new"]


def test_where_seeds_agree_it_is_a_t_test_over_the_targets():
    erm, new = [70, 50, 60, 80], [75, 54, 59, 88]
    found, theirs = on_new_domains(erm=erm, new=new), stats.ttest_rel(new, erm)
    assert (found.new_domains.p, found.new_domains.low) == pytest.approx(
        (theirs.pvalue, theirs.confidence_interval().low)
    )
    assert (found.difference.verdict, found.new_domains.verdict) == ("better", "can't tell")
    assert found.wins == Wins(won=3, lost=1, targets=4, worst_loss=1, worst_target="t2")


def test_shared_sources_widen_it_as_nadeau_and_bengio_do():
    gaps = np.array([5, 4, -1, 8])
    t = gaps.mean() / np.sqrt(gaps.var(ddof=1) * (1 / 4 + 1 / 3))
    found = on_new_domains(1 / 3, erm=[0] * 4, new=gaps)
    assert found.new_domains.p == pytest.approx(2 * stats.t.sf(t, 3))


def test_one_lucky_model_is_not_confirmed_by_fifty_targets():
    found = on_new_domains(0, [-3, 0, 3], erm=[0] * 50, new=1 + np.linspace(0, 0.1, 50))
    assert found.new_domains.verdict == "can't tell" and found.wins.won == 50


def test_one_target_says_nothing_of_others():
    found = on_new_domains(erm=[50], new=[90])
    assert (found.new_domains.verdict, found.wins) == ("untested", None)
    assert Contest(*table(erm=[50], new=[90])).recommendation()[4:] == (None, None, None)


@pytest.mark.parametrize(
    ("new", "noise", "margin", "label", "why"),
    [
        ([60, 71, 80, 91], STEADY, None, "new", "better"),
        ([51, 80, 69, 99], STEADY, None, "new", "better here"),
        ([49, 59, 69, 99], STEADY, None, "erm", "simplest"),  # one target makes its lead
        ([52, 62, 72, 82], [-5, 0, 5], None, "erm", "simplest"),
        ([52, 62, 72, 82], STEADY, 3, "erm", "simplest"),
        ([40, 50, 60, 70], STEADY, None, "erm", "simplest"),
        ([52, 62, 72, 82], [0], None, "new", "highest"),
    ],
)
def test_the_simplest_row_is_used_unless_another_is_shown_better(new, noise, margin, label, why):
    found = Contest(*table(0, noise, erm=[50, 60, 70, 80], new=new), margin=margin).recommendation()
    assert (found.label, found.why) == (label, why)


def test_where_lower_is_better_the_lower_row_is_used():
    found = Contest(*table(erm=[5, 6, 7, 8], new=[4, 5.1, 6, 7.1]), sign=-1).recommendation()
    assert (found.label, found.why) == ("new", "better") and found.expected > 5.55


def test_the_range_is_a_prediction_interval_and_a_winner_pays_for_being_picked():
    erm = np.array([50, 60, 70, 80])
    reach = stats.t.ppf(0.9, 3) * erm.std(ddof=1) * np.sqrt(1 + 1 / 4)
    found = Contest(*table(erm=erm, new=erm - 1)).recommendation()
    assert found[4:] == pytest.approx((65, 65 - reach, 65 + reach))
    assert 65 < Contest(*table(erm=erm, new=[51, 80, 69, 99])).recommendation().expected < 74


def test_the_range_of_an_error_is_in_ratios_so_one_hard_target_promises_no_perfect_one():
    erm = np.array([15, 50, 20, 24, 24])
    ends = stats.t.interval(0.8, 4, np.log(erm).mean(), np.log(erm).std(ddof=1) * np.sqrt(1.2))
    found = Contest(*table(erm=erm), sign=-1, is_error=True).recommendation()
    assert found[4:] == pytest.approx((erm.mean(), *np.exp(ends))) and found.low > 10
    assert Contest(*table(erm=[0, 2]), sign=-1, is_error=True).recommendation().high > 2


def test_seeds_go_to_the_gaps_that_they_could_settle():
    noise = np.array([-1.0, 0, 1])
    rows = {
        "hopeful": 4 + 2 * noise,
        "erm": 0 * noise,
        "close": -0.1 + 9 * noise,
        "far": noise - 90,
    }
    (column,) = judge([{k: Estimate(dict(enumerate(v))) for k, v in rows.items()}], "erm", looks=5)
    found = prospects(column, "erm", 20, margin=None)
    assert found["close", "erm"] == "too close" and ("far", "erm") not in found
    assert seeds_wanted(column, found, 20) == {"hopeful": 5, "erm": 5, "close": 5}  # and the leader
    assert prospects(column, "erm", 20, margin=50)["hopeful", "erm"] == "too close"
