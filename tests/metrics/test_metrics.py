"""Every metric against scikit-learn or scipy, on seeded data with ties."""

import math

import numpy as np
import pytest
from scipy.stats import binned_statistic, pearsonr
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from dgbench.harness.core import ModelOutputs
from dgbench.harness.core.metric import NotKept
from dgbench.harness.core.registry import METRICS
from dgbench.harness.metrics.domains import combine
from dgbench.harness.metrics.predictions import Predictions, join_predictions
from dgbench.harness.results.store.predictions import decode_predictions, encode_predictions


def outputs_of(labels, chances):
    chances, each = np.asarray(chances, np.float32), np.arange(len(labels))
    known = np.pad(chances, [(0, 0), (0, 1)])
    return ModelOutputs(chances.argmax(1), chances.max(1), known[each, labels], chances)


def classified(seed, classes, size=200):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, size, p=rng.dirichlet(np.full(classes, 20)))
    weights = rng.integers(1, 5, (size, classes)) + np.eye(classes)[labels]
    return labels, outputs_of(labels, weights / weights.sum(1, keepdims=True))


def predictions_of(labels, outputs, classes=(), unseen=(), domains=("a",), domain=None):
    each = np.arange(len(labels))
    domain = 0 * each if domain is None else np.array(domain)
    names = list(classes), list(unseen), list(domains)
    return Predictions(*names, each, each % 4, domain, each, np.array(labels), outputs)


def one_against_rest(score):
    def of(y, out):
        p = out.probabilities
        return score(y, p[:, 1]) if p.shape[1] == 2 else score(np.eye(p.shape[1])[y], p)

    return of


def calibration_error(y, out):
    confidence = out.confidence.astype(float)
    right, sure = calibration_curve(out.prediction == y, confidence, n_bins=15)
    edges = np.linspace(-1, 0, 16)  # negated, as scikit-learn closes its bins on the right
    sizes = binned_statistic(-confidence - 1e-15, None, "count", edges).statistic[::-1]
    return np.average(abs(right - sure), weights=sizes[sizes > 0])


IN_PERCENT = {
    "accuracy": lambda y, out: sk.accuracy_score(y, out.prediction),
    "balanced_accuracy": lambda y, out: sk.balanced_accuracy_score(y, out.prediction),
    "worst_group_accuracy": lambda y, out: sk.recall_score(y, out.prediction, average=None).min(),
    "present_macro_f1": lambda y, out: sk.f1_score(
        y, out.prediction, average="macro", labels=np.unique(y)
    ),
    "macro_f1": lambda y, out: sk.f1_score(y, out.prediction, average="macro"),
    "auroc": one_against_rest(sk.roc_auc_score),
    "average_precision": one_against_rest(sk.average_precision_score),
    "ece": calibration_error,
}
REGRESSION = {
    "rmse": sk.root_mean_squared_error,
    "mae": sk.mean_absolute_error,
    "r2": sk.r2_score,
    "pearson": lambda y, guess: pearsonr(y, guess).statistic,
}


def test_every_built_in_metric_is_checked_and_knows_its_direction():
    own = {name for name in METRICS.names() if METRICS[name].__module__.startswith("dgbench.")}
    assert own == {*IN_PERCENT, *REGRESSION, "log_loss"}
    lower = {name for name in own if not METRICS[name].higher_is_better}
    assert lower == {"ece", "log_loss", "rmse", "mae"}
    assert {name for name in own if METRICS[name].unit == "%"} == set(IN_PERCENT)
    assert {name for name in own if METRICS[name].tasks == ("regression",)} == set(REGRESSION)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("name", [*IN_PERCENT, "log_loss"])
def test_a_classifier_is_scored_as_scikit_learn_does(name, classes):
    for seed in range(5):
        labels, outputs = classified(seed, classes)
        if name == "log_loss":
            expected = sk.log_loss(labels, outputs.probabilities)
        else:
            expected = 100 * IN_PERCENT[name](labels, outputs)
        assert METRICS[name]().compute(labels, outputs) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("name", REGRESSION)
def test_a_regression_is_scored_as_scikit_learn_and_scipy_do(name):
    for seed in range(5):
        labels, noise = np.random.default_rng(seed).lognormal(9, 1, (2, 100))
        figure = METRICS[name]().compute(labels, ModelOutputs(labels / 2 + noise))
        assert figure == pytest.approx(REGRESSION[name](labels, labels / 2 + noise))


def test_a_class_that_no_source_has_counts_as_missed():
    labels = np.array([0, 1, 2, 2])
    outputs = outputs_of(labels, [[0.9, 0.1], [0.2, 0.8], [0.6, 0.4], [0.7, 0.3]])
    figures = {name: METRICS[name]().compute(labels, outputs) for name in IN_PERCENT}
    assert figures["accuracy"] == 50
    assert figures["balanced_accuracy"] == pytest.approx(200 / 3)
    assert figures["macro_f1"] == pytest.approx((50 + 100 + 0) / 3)
    assert figures["auroc"] == pytest.approx((100 + 100 + 50) / 3)
    assert math.isfinite(METRICS["log_loss"]().compute(labels, outputs))


def test_a_figure_is_undefined_where_its_domain_cannot_give_one():
    labels = [0, 0, 0, 1]
    outputs = outputs_of(labels, [[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.85, 0.15]])
    found = predictions_of(labels, outputs, "ny", domains="ab", domain=[1, 1, 0, 0])
    assert found.by_domain(METRICS["auroc"]()) == {"a": 0, "b": None}
    assert found.pooled(METRICS["auroc"]()) == pytest.approx(100 / 3)
    constant = predictions_of([1.0, 2.0], ModelOutputs(np.array([3.0, 3.0])))
    assert constant.pooled(METRICS["pearson"]()) is None
    assert constant[:1].pooled(METRICS["r2"]()) is None


def test_domains_combine_from_the_bad_end_of_the_metric():
    figures = [*range(0, 101, 10), None]
    assert [combine(figures, how, True) for how in ("average", "worst", "p10")] == [50, 0, 10]
    assert [combine(figures, how, False) for how in ("worst", "p10")] == [100, 90]
    assert combine([None], "average", True) is None


def test_trials_that_know_other_classes_are_pooled_by_name():
    first = predictions_of([0, 2], outputs_of([0, 2], [[0.9, 0.1], [0.4, 0.6]]), "ac", "b", "x")
    second = predictions_of([0, 2], outputs_of([0, 2], [[0.7, 0.3], [0.2, 0.8]]), "bc", "z", "w")
    joined = join_predictions([first, second])
    names = np.array(joined.classes + joined.unseen_classes)
    assert "".join(names[joined.labels]) == "abbz"
    assert "".join(names[joined.outputs.prediction]) == "acbc"
    np.testing.assert_allclose(joined.outputs.probabilities[:, 1], [0, 0, 0.7, 0.2])
    assert joined.by_domain(METRICS["accuracy"]()) == {"w": 50, "x": 50}


def test_a_file_gives_back_what_was_stored():
    values = predictions_of([1.5, 2.5], ModelOutputs(np.array([1e9 + 0.25, 0.0])))
    for stored in (values, predictions_of(*classified(0, 3), "abc", domains=["=x"])):
        read = decode_predictions(encode_predictions(stored))
        np.testing.assert_equal(vars(read.outputs), vars(stored.outputs))
        np.testing.assert_equal(vars(read) | {"outputs": 0}, vars(stored) | {"outputs": 0})


def test_many_classes_take_a_bounded_space_and_still_give_most_metrics():
    rng = np.random.default_rng(0)
    labels = rng.integers(345, size=20_000)
    outputs = outputs_of(labels, rng.dirichlet(np.ones(345), len(labels)))
    whole = predictions_of(labels, outputs, map(str, range(345)))
    content = encode_predictions(whole.bounded())
    assert len(content) < 16 * len(labels)
    read = decode_predictions(content)
    for name in ("accuracy", "balanced_accuracy", "macro_f1", "ece", "log_loss"):
        assert read.pooled(METRICS[name]()) == whole.pooled(METRICS[name]())
    with pytest.raises(NotKept):
        read.pooled(METRICS["auroc"]())
