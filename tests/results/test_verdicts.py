import itertools
import math
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dgbench.harness import report, run
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.metrics.classification import Accuracy
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.results.stats.estimates import Estimate, average, combined, estimate, worst
from dgbench.harness.results.stats.sampling_error import (
    BLOCKS,
    SamplingError,
    examples_behind,
    from_predictions,
    of_average,
)
from dgbench.harness.results.stats.sequential import prospects
from dgbench.harness.results.stats.significance import Uncertainty, gap_between, holm
from dgbench.harness.results.stats.verdicts import judge
from dgbench.harness.results.store.predictions import decode_predictions


def seeds_only(values):
    return Estimate(dict(enumerate(map(float, values))))


def scored(hits, groups=None, metric=None):
    """A score from whether each seed got each example right."""
    by_seed, metric = [], metric or Accuracy()
    for seed, right in enumerate(np.asarray(hits, int)):
        places = np.arange(len(right))
        group = places if groups is None else groups
        outputs = ModelOutputs(right)
        one = Predictions([], [], ["a"], *[places] * 3, group, np.ones_like(right), outputs)
        error = from_predictions(one, slice(None), metric, BLOCKS)
        by_seed.append((seed, metric.compute(one.labels, outputs), error))
    return estimate(by_seed)


def difference(score, baseline, margin=None):
    (column,) = judge([{"baseline": baseline, "new": score}], "baseline", margin=margin)
    return column["new"].difference


@pytest.mark.parametrize("n", [2, 3, 10, 200])
def test_with_nothing_known_of_the_test_set_it_is_scipys_paired_test(n):
    a, b = np.random.default_rng(n).normal(70, 5, (2, n))
    ours, theirs = difference(seeds_only(a), seeds_only(b)), stats.ttest_rel(a, b)
    assert (ours.p, ours.low, ours.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )


def test_pairs_are_made_by_seed_and_not_by_position():
    gap = gap_between(Estimate({0: 99.0, 2: 12.0, 1: 5.0}), Estimate({1: 4.0, 2: 9.0, 3: 0.0}))
    assert (gap.mean, gap.n) == (2.0, 2)
    assert gap_between(Estimate({0: 1.0}), Estimate({1: 1.0})) is None


@pytest.mark.parametrize("values", [[0.3, 0.3], [0.1 + 0.2, 0.3], [6.2, 6.2], [6.2]])
def test_seeds_that_agree_prove_nothing_by_themselves(values):
    assert difference(seeds_only(values), seeds_only([0.3, 0.3])).verdict == "untested"


def test_two_fits_that_ignore_the_seed_are_compared_example_by_example():
    a, b = np.random.default_rng(0).random((2, 4000)) < [[0.8], [0.78]]
    ours, theirs = difference(scored([a, a]), scored([b, b])), stats.ttest_rel(100 * a, 100 * b)
    low, high = theirs.confidence_interval()
    assert ours.mean == pytest.approx((low + high) / 2)
    assert ours.high - ours.low == pytest.approx(high - low, rel=0.05)  # blocks blur it a little


def test_copies_of_an_object_are_worth_one_example():
    a, b = np.random.default_rng(0).random((2, 3, 200)) < 0.7
    once, copies = difference(scored(a), scored(b)), np.tile(np.arange(200), 5)
    linked = difference(*(scored(hits[:, copies], copies) for hits in (a, b)))
    as_domains = difference(*(average([scored(hits)] * 5) for hits in (a, b)))
    assert (linked.p, as_domains.p) == pytest.approx((once.p, once.p), rel=0.02)
    variances = [scored(a[:, copies], group).errors[0].variance for group in (copies, None)]
    assert variances[0] / variances[1] == pytest.approx(5, rel=0.25)


def test_a_plugins_metric_gets_the_interval_that_its_closed_form_would():
    class Own(Accuracy):
        pass

    hits = np.random.default_rng(0).random((20, 2000)) < 0.7
    variances = [error.variance for error in scored(hits, metric=Own()).errors.values()]
    assert np.mean(variances) == pytest.approx(100**2 * 0.7 * 0.3 / 2000, rel=0.15)


def test_errors_of_different_widths_mix():
    hits = np.random.default_rng(0).random(3000) < 0.5
    places, outputs = np.arange(3000), ModelOutputs(hits.astype(int))
    one = Predictions([], [], ["a"], *[places] * 4, np.ones(3000, int), outputs)
    wide, narrow = (from_predictions(one, slice(None), Accuracy(), n) for n in (1024, 128))
    assert of_average([wide, narrow]).variance == pytest.approx(narrow.variance, rel=0.02)


def test_the_worst_of_many_equal_domains_is_not_found_worse():
    """A noisy row's lowest figure is far below its true one, and a steady row's is not."""
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(100):
        noisy = {str(d): scored([rng.random(60) < 0.5] * 2) for d in range(12)}
        steady = {"0": scored([np.arange(6000) % 2] * 2)}
        alarms += difference(worst(noisy, True), worst(steady, True)).significant
    assert alarms <= 9


def test_the_p10_of_many_domains_has_about_the_spread_that_it_claims():
    rng, gaps, claimed = np.random.default_rng(0), [], []
    truth = rng.normal(0, 1, (200, 1, 1))  # of each domain, of which a block holds each example

    def tenth():
        losses = truth + rng.normal(0, 4, (200, 1, 16)) + rng.normal(0, 1, (200, 2, 16))
        domains = [[] for _ in losses]
        for score, by_seed, places in zip(domains, losses, blocks, strict=True):
            for seed, own in enumerate(by_seed):
                moves = np.zeros(128)
                moves[places] = (own - own.mean()) / 15.5
                score.append((seed, own.mean(), SamplingError(moves @ moves, moves, 2**128 - 1)))
        return combined([*map(estimate, domains)], "p10", higher_is_better=False)

    blocks = [rng.permutation(128)[:16] for _ in truth]
    for _ in range(100):
        gap = gap_between(tenth(), tenth())
        gaps.append(gap.mean)
        claimed.append(gap.uncertainty.variance)
    assert 1 < math.sqrt(np.mean(claimed)) / np.std(gaps) < 2


def test_the_size_of_a_test_set_shows_in_its_accuracies():
    assert (
        examples_behind([100 * hits / 2344 for hits in (1172, 1758, 2001)] + [None, math.nan])
        == 2344
    )
    assert examples_behind([100 * (1639 / 2048), 100.0]) == 2048
    assert examples_behind([100 / math.pi, 100 / math.e]) is None


def test_holm_by_hand():
    assert holm({"a": 0.01, "b": 0.04, "c": 0.03}) == pytest.approx(
        {"a": 0.03, "b": 0.06, "c": 0.06}
    )
    assert holm({"a": 0.01, "b": 0.02}, family=6) == pytest.approx({"a": 0.06, "b": 0.1})


@pytest.mark.parametrize(
    ("gap", "margin", "verdict"),
    [
        (3, None, "better"),
        (-3, 1, "worse"),
        (0.1, None, "can't tell"),
        (0.1, 0.5, "same"),  # the 90% interval is 0.1 ± 0.292
        (0.1, 0.39, "can't tell"),
        (3, 5, "same"),
    ],
)
def test_the_four_verdicts(gap, margin, verdict):
    new = seeds_only(gap + np.array([-0.1, 0, 0.1]) * 3**0.5)
    assert difference(new, seeds_only([0, 0, 0]), margin).verdict == verdict


def test_the_best_mean_leads_and_what_cannot_be_told_from_it_ties():
    column = {
        "best": seeds_only([80, 85, 90, 95]),
        "noisy": seeds_only([85, 70, 95, 80]),
        "close but always below": seeds_only([79, 84.01, 89, 93.99]),
        "one seed": seeds_only([79]),
        "missing": Estimate(),
    }
    (column,) = judge([column], baseline="noisy")
    assert [label for label, score in column.items() if score.leads] == ["best"]
    assert [label for label, score in column.items() if score.tied] == ["noisy", "one seed"]


def test_a_leader_pays_for_being_picked():
    def with_p(p):  # two seeds, whose t is their mean
        return seeds_only(-stats.t.isf(p / 2, 1) + np.array([-1, 1]))

    column = {"best": seeds_only([0, 0])} | {p: with_p(p) for p in (0.008, 0.012, 0.013)}
    (column,) = judge(
        [column], baseline=None
    )  # six pairs: 6 x 0.008 is under 5%, and 5 x 0.012 is not
    assert [score.tied for score in column.values()] == [False, False, True, True]


def test_no_seeds_show_a_gap_of_one_example():
    a = np.arange(100) < 80
    rows = {"a": scored([a] * 3), "b": scored([a & (np.arange(100) > 0)] * 3)}
    assert prospects(judge([rows], "a")[0], "a", 20, margin=None) == {("b", "a"): "test set"}


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "verdict_errors.py"))


@pytest.mark.parametrize(
    ("world", "methods", "seeds", "examples", "tables"),
    [
        ("seeds vary", 2, 2, 10_000, 400),
        ("seeds vary", 50, 2, 500, 60),  # some two gaps are equal by rounding
        ("groups of 5", 50, 2, 10_000, 40),
        ("test set varies", 4, 10, 500, 400),
        ("both vary", 10, 3, 10_000, 150),
        ("ties", 50, 2, 50, 40),
        ("unequal spreads", 10, 3, 10_000, 150),
    ],
)
def test_equal_methods_seldom_give_a_finding(benchmark, world, methods, seeds, examples, tables):
    found = benchmark["rates"](world, methods, seeds, examples, tables)
    most = 100 * stats.binom.isf(0.01, tables, 0.05) / tables
    assert found["dgbench"] <= most
    assert found["scores alone"] <= most


@pytest.mark.parametrize(("targets", "in_turn", "seeds"), [(4, True, None), (20, False, 5)])
def test_gaps_that_only_vary_by_domain_seldom_give_a_finding(benchmark, targets, in_turn, seeds):
    design = benchmark["Design"](targets, in_turn, variation=3)
    found = benchmark["claims"](design, seeds, 150)
    assert found["new domains"] <= 8 < found["these targets"]


def test_a_race_of_equal_methods_seldom_gives_a_finding(benchmark):
    design = benchmark["Design"](methods=2, test_noise=0.01)
    assert benchmark["claims"](design, None, 600)["these targets"] <= 6


def test_the_range_of_a_picked_winner_holds_most_new_domains(benchmark):
    design = benchmark["Design"](variation=6, methods=10)
    assert 75 < benchmark["advised"](design, 150)["within (%)"] < 95


@pytest.mark.parametrize("seeds", [5, 20])
def test_seeds_that_test_different_folds_share_out_one_test_set(seeds):
    """Two fixed models, each seed on a fifth of the examples: it is the test on all of them."""
    hits, folds = np.random.default_rng(0).random((2, 5000)) < 0.7, np.arange(5000) % 5
    own = [np.flatnonzero(folds == seed % 5) for seed in range(seeds)]
    a, b = (
        estimate((s, (one := scored([right[f]], f)).mean, one.errors[0]) for s, f in enumerate(own))
        for right in hits
    )
    noise = gap_between(a, b).uncertainty
    whole = gap_between(*(scored([right] * 2) for right in hits)).uncertainty.variance
    assert noise.churn / seeds + noise.test_set == pytest.approx(whole, rel=0.15)


@pytest.mark.parametrize(("objects", "is_tested"), [(True, False), (False, True)])
def test_scores_alone_leave_linked_examples_untested(train, slab, digits, objects, is_tested):
    study = (digits if objects else slab)(methods=["erm", "coral"], seeds=2)
    study["train"] |= {"epochs": 6, "lr": 1e-9}  # the first checkpoint is kept, and not the last
    rows = report(train(study).location, select="oracle")
    (p,) = rows.query("label == 'coral' and metric == 'accuracy' and domain == 'average'")["p"]
    assert pd.notna(p) == is_tested


def test_the_level_holds_whatever_share_of_the_variance_the_seeds_have():
    quantiles = (np.arange(300) + 0.5) / 300
    for seeds, share in itertools.product((2, 3, 5, 10), (0.3, 0.6, 0.8, 0.95)):
        observed = stats.chi2.ppf(quantiles, seeds - 1) / (seeds - 1) * share * seeds
        bars = [Uncertainty(seeds, spread, test_set=1 - share).half_width() for spread in observed]
        assert 2 * stats.norm.sf(bars).mean() < 0.051


def test_a_class_of_five_examples_gives_few_findings(benchmark):
    assert benchmark["metric_rates"]("balanced_accuracy", 50, 100)["average"] <= 8


def test_a_true_gain_is_found_about_as_often_as_by_the_paired_test(benchmark):
    found = benchmark["rates"]("both vary", 5, 5, 10_000, 200, gain=8)
    assert found["dgbench"] >= found["paired t"] - 3 > 70


@pytest.mark.parametrize(("dataset", "groups"), [("rotated_digits", 40), ("slab", 80)])
def test_stored_groups_are_the_same_for_every_seed(tmp_path, dataset, groups):
    own = {"sources": [30, 45], "targets": [0, 90], "objects": 40}
    settings = {"examples": 80} if dataset == "slab" else own
    study = {"datasets": [{"name": dataset, **settings}], "backbones": ["mlp"], "seeds": 2}
    run(study | {"methods": ["constant"]}, out=tmp_path, in_process=True)
    files = (tmp_path / "trials").glob("*.parquet")
    first, second = (decode_predictions(file.read_bytes()).of("target") for file in files)
    assert len(set(first.group)) == groups
    assert dict(zip(first.example, first.group, strict=True)) == dict(
        zip(second.example, second.group, strict=True)
    )
