"""`register_estimator`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Lasso, LogisticRegression, PoissonRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, LinearSVC

from dgbench.harness import InputError, check_method, export, predict, predictions, run
from dgbench.harness.core import register_estimator
from dgbench.harness.core.registry import METHODS
from dgbench.harness.plugins.loader import Plugin

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3)).astype(np.float32).astype(float)
LEVEL = X @ [1, -1, 0] + RNG.normal(0, 0.7, 300)
# Met in rising order, so that scikit-learn numbers them as a trial does.
TWO = np.r_[0, 1, LEVEL[2:] > 0]
FOUR = np.r_[0, 1, 0, 2, 3, np.digitize(LEVEL[5:], [-1, 0, 1])]
SPLITS = np.array(["train", "train", "val", "train", "train"] * 60)
TAUGHT = (SPLITS == "train") & (np.arange(300) < 200)
PLUGIN = """
from sklearn.ensemble import RandomForestClassifier
from dgbench.harness.core import register_estimator

register_estimator("forest", RandomForestClassifier(n_estimators={}))
"""


@pytest.fixture
def study(tmp_path):
    def make(labels, method, **keys):
        table = pd.DataFrame(X, columns=list("uvw")).assign(label=labels, split=SPLITS)
        table.assign(domain=np.repeat(list("abc"), 100)).to_parquet(file := tmp_path / "t.parquet")
        data = {"name": "table", "path": str(file), "targets": ["c"], "standardize": False}
        data["task"] = "regression" if labels.dtype == float else "classification"
        return {"datasets": [data], "backbones": ["mlp"], "methods": [method], "seeds": [7]} | keys

    yield make
    METHODS.forget(__name__)


@pytest.fixture
def plugin(tmp_path):
    (file := tmp_path / "my_forest.py").write_text(PLUGIN.format(5))
    yield file
    Plugin.read(file).unload()


@pytest.mark.parametrize(
    ("estimator", "labels"),
    [
        (RandomForestClassifier(5, random_state=7), FOUR),
        (KNeighborsClassifier(2), FOUR),
        (SVC(decision_function_shape="ovo"), FOUR),
        (OutputCodeClassifier(LogisticRegression(), random_state=7), FOUR),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), TWO),
        (PoissonRegressor(), np.exp(LEVEL).round()),
    ],
    ids=["probabilities", "ties", "pairs", "classes alone", "a threshold", "counts"],
)
def test_it_predicts_what_scikit_learn_does(estimator, labels, study, train):
    register_estimator("mine", estimator)
    found = predictions(train(study(labels, "mine")).location, method="mine")["prediction"]
    expected = estimator.fit(X[TAUGHT], labels[TAUGHT]).predict(X[200:])
    np.testing.assert_allclose(found.astype(float), expected, rtol=1e-4, atol=1e-5)


def test_a_pipelines_settings_are_set_and_its_margins_rank(study, tmp_path):
    pipeline = Pipeline([("scale", MinMaxScaler()), ("model", LinearSVC())])
    register_estimator("mine", pipeline)
    method = {"name": "mine", "model__C": 0.01, "scale__feature_range": [-3, 3]}
    rows = run(study(TWO, method, metrics=["auroc"]), out=tmp_path / "out", in_process=True).table
    pipeline.set_params(model__C=0.01, scale__feature_range=(-3, 3)).fit(X[TAUGHT], TWO[TAUGHT])
    expected = 100 * roc_auc_score(TWO[200:], pipeline.decision_function(X[200:]))
    assert rows.query("metric == 'auroc'")["mean"].iloc[0] == pytest.approx(expected)


def test_a_plugins_estimator_is_searched_and_seeded_and_in_the_ids(study, plugin, train, records):
    method = {"name": "forest", "max_depth": {"grid": [1, 4]}}
    searched = study(TWO, method, plugins=[str(plugin)], seeds=2)
    first = records(train(searched))
    assert len({record.digests["predictions"] for record in first}) == 4
    assert {record.spec.method.settings["max_depth"] for record in first} == {1, 4}
    plugin.write_text(PLUGIN.format(6))
    assert len(records(train(searched))) == 8


def test_it_keeps_the_contract_but_is_not_exported(study, plugin, train, tmp_path):
    check_method("forest", plugins=[plugin])
    folder = train(study(TWO, "forest", plugins=[str(plugin)])).location
    Plugin.read(plugin).unload()
    for refit in (False, True):
        with pytest.raises(InputError, match=r"'forest'.*pickle"):
            export(folder, method="forest", refit=refit, out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("steps", "labels", "is_linear"),
    [
        ([StandardScaler(), LogisticRegression()], FOUR, True),
        ([LinearSVC()], TWO, True),
        ([Lasso(0.1)], 50 + 20 * LEVEL, True),
        ([MinMaxScaler(clip=True), LogisticRegression()], TWO, False),
        ([PolynomialFeatures(), LogisticRegression()], TWO, False),
        ([SVC(kernel="linear", decision_function_shape="ovo")], FOUR, False),
        ([PoissonRegressor()], np.exp(LEVEL).round(), False),
    ],
)
def test_only_a_linear_model_is_exported(steps, labels, is_linear, study, train, tmp_path):
    register_estimator("mine", estimator := make_pipeline(*steps))
    folder = train(study(labels, "mine")).location
    if not is_linear:
        with pytest.raises(InputError, match="pickle"):
            export(folder, method="mine", out=tmp_path / "model")
        return
    export(folder, method="mine", out=tmp_path / "model")
    found = predict(tmp_path / "model", pd.DataFrame(X[200:], columns=list("uvw")))["label"]
    expected = estimator.fit(X[TAUGHT], labels[TAUGHT]).predict(X[200:])
    np.testing.assert_allclose(found.astype(float), expected, atol=1e-3)


def test_it_runs_on_frozen_features(digits, plugin, train, records):
    frozen = {"backbones": [{"name": "small_cnn", "frozen": True}], "plugins": [str(plugin)]}
    (record,) = records(train(digits(methods=["forest"], **frozen)))
    assert record.state == "done" and record.history.score[0] > 20


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (TWO, {"max_dept": 3}, "max_depth"),
        (TWO, {"max_depth": {"uniform": [1, 9]}}, "'max_depth' parameter.*int"),
        (TWO, {"class_weight": {"0": 1, "1": 5}}, "balanced"),
        (LEVEL, {}, "is for classification"),
    ],
)
def test_a_mistake_is_refused_before_training(labels, settings, message, study):
    register_estimator("mine", RandomForestClassifier())
    with pytest.raises(InputError, match=message):
        run(study(labels, {"name": "mine", **settings}), dry_run=True, in_process=True)


@pytest.mark.parametrize("thing", [RandomForestClassifier, MinMaxScaler()])
def test_only_a_classifier_or_regressor_is_registered(thing):
    with pytest.raises(InputError, match="instance of a scikit-learn classifier"):
        register_estimator("mine", thing)


@pytest.mark.parametrize("step", [TfidfVectorizer(), make_column_transformer(("drop", [0]))])
def test_a_step_that_reads_a_tables_own_columns_is_refused(step):
    with pytest.raises(InputError, match=f"leave its {type(step).__name__} out"):
        register_estimator("mine", make_pipeline(step, LogisticRegression()))
