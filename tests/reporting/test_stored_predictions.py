"""Real studies, whose reported figures scikit-learn must find again in `predictions`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from dgbench.harness import InputError, render, report, run
from dgbench.harness.core.registry import METRICS
from dgbench.harness.plugins import loader as plugins
from dgbench.harness.reporting.dataframes import predictions, trials
from dgbench.harness.results.store import Store

SCIKIT_LEARN = {
    "rmse": lambda f: metrics.root_mean_squared_error(f["label"], f["prediction"]),
    "mae": lambda f: metrics.mean_absolute_error(f["label"], f["prediction"]),
    "r2": lambda f: metrics.r2_score(f["label"], f["prediction"]),
    "accuracy": lambda f: 100 * metrics.accuracy_score(f["label"], f["prediction"]),
    "auroc": lambda f: 100 * metrics.roc_auc_score(f["label"] == "yes", f["p(yes)"]),
    "log_loss": lambda f: metrics.log_loss(f["label"], f["p(yes)"], labels=["no", "yes"]),
}
PLUGIN = """
from dgbench.harness.core import Metric, register_metric

@register_metric("largest_miss")
class LargestMiss(Metric):
    title, unit, higher_is_better, tasks = "largest miss", "$", False, ("regression",)

    def compute(self, labels, outputs):
        return abs(labels - outputs.prediction).max()
"""


def study_of(folder, task, **keys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=240), "domain": np.repeat(list("abcdef"), 40)})
    table["label"] = (9000 * (table["x"] + rng.normal(size=240))).round()
    if task == "classification":  # and domain f has one class
        table["label"] = np.where((table["label"] > 0) & (table["domain"] != "f"), "yes", "no")
    table.to_csv(folder / "data.csv", index=False)
    data = {"name": "table", "path": str(folder / "data.csv"), "task": task}
    study = {
        "datasets": [data | {"targets": {"folds": 2}}],
        "backbones": [{"name": "mlp", "width": 8}],
        "methods": ["erm", "constant"],
        "train": {"steps": 6, "eval_every": 2, "lr": {"grid": [0.001, 0.1]}},
        "seeds": 1,
    }
    return run(study | keys, out=folder / "out", in_process=True).out


def forget_plugin():
    METRICS.forget("own_metric")
    sys.modules.pop("own_metric", None)
    plugins._loaded.pop("own_metric", None)


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regression")
    (folder / "own_metric.py").write_text(PLUGIN)
    own = {"plugins": [str(folder / "own_metric.py")], "metrics": ["rmse", "largest_miss"]}
    return study_of(folder, "regression", **own)


@pytest.fixture(scope="module")
def classification(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("classes"), "classification", metrics=["auroc"])


@pytest.fixture(autouse=True)
def plugin_not_loaded():
    forget_plugin()
    yield
    forget_plugin()


def reported(folder, metric, column="mean", **options):
    rows = report(folder, **options).query("metric == @metric and label == 'erm'")
    return rows.set_index("domain")[column]


@pytest.mark.parametrize("metric", SCIKIT_LEARN)
def test_reported_figures_are_scikit_learns(metric, regression, classification):
    folder = regression if metric in ("rmse", "mae", "r2") else classification
    frame, score = predictions(folder, method="erm", seed=0), SCIKIT_LEARN[metric]
    defined = frame[frame["domain"] != "f"] if metric == "auroc" else frame
    each = pd.Series({domain: score(own) for domain, own in defined.groupby("domain")})
    worst, tenth = (1, 0.9) if metric in ("rmse", "mae", "log_loss") else (0, 0.1)
    expected = {**each, "average": each.mean(), "pooled": score(frame)}
    expected |= {"worst": each.quantile(worst), "p10": each.quantile(tenth)}
    found = reported(folder, metric, metrics=[metric]).dropna().to_dict()
    assert found == pytest.approx(expected, rel=1e-5)


def test_predictions_name_each_row_of_the_file(classification):
    frame = predictions(classification, method="erm")
    assert list(frame) == ["example", "domain", "label", "prediction", "p(no)", "p(yes)"]
    table = pd.read_csv(Path(classification).with_name("data.csv"))
    lines = frame["example"].str.extract(r"^data\.csv\D+(\d+)$")[0].astype(int)
    assert sorted(lines) == list(range(2, 242))
    columns = ["domain", "label"]
    assert table.loc[lines - 2, columns].values.tolist() == frame[columns].values.tolist()
    assert len(predictions(classification, method="erm", target="c")) == 40
    with pytest.raises(InputError, match="Found no seed '7'"):
        predictions(classification, method="erm", seed=7)
    with pytest.raises(InputError, match="Did you mean 'constant'"):
        predictions(classification, method="konstant")


def test_trials_have_their_settings_and_scores(regression):
    frame = trials(regression)
    assert set(frame["id"]) == Store(regression).ids() and frame["id"].is_unique
    assert set(frame["state"]) == {"done"} and set(frame["seed"]) == {0}
    erm = frame.query("label == 'erm'")
    assert sorted(erm["train.lr"]) == [0.001, 0.001, 0.1, 0.1] and set(erm["backbone.width"]) == {8}
    by_domain = reported(regression, "rmse")
    for targets, fold in erm.groupby(erm["targets"].map(tuple)):
        best = fold.loc[fold["source_rmse"].idxmin()]
        assert best["chosen"] and fold["chosen"].sum() == 1
        assert best["rmse"] == pytest.approx(by_domain[list(targets)].mean())


def test_a_recorded_plugin_metric_needs_no_code_until_it_is_pooled(regression):
    frame = predictions(regression, method="erm")
    misses = (frame["label"] - frame["prediction"]).abs().groupby(frame["domain"]).max()
    assert reported(regression, "largest_miss")["worst"] == pytest.approx(misses.max())
    assert reported(regression, "largest_miss", "reason")["pooled"] == "needs plugin"
    assert "Held-out largest miss ($)" in render(regression) and "own_metric" not in sys.modules
    asked = reported(regression, "largest_miss", metrics=["largest_miss"])
    assert asked["pooled"] == pytest.approx(misses.max())


def test_code_inside_a_results_folder_runs_only_when_it_is_named(regression, tmp_path):
    store = Store(shutil.copytree(regression, tmp_path / "received"))
    (file := tmp_path / "received" / "own_metric.py").write_text(PLUGIN.replace("largest_", "new_"))
    (study,) = store.studies()
    for stored in study.runs.values():
        stored.plugins[0].path = str(file)
    store.save_study(study)
    with pytest.raises(InputError, match=r"Unknown metric 'new_miss'.*--plugin"):
        report(store.location, metrics=["new_miss"])
    assert reported(store.location, "new_miss", metrics=["new_miss"], plugins=[file]).min() > 0


def test_the_curves_of_a_metrics_older_code_are_not_reported(regression, tmp_path):
    store = Store(shutil.copytree(regression, tmp_path / "edited"))
    (study,) = store.studies()
    for cell in study.cells:
        cell.metric_versions["largest_miss"] = "newer"
    store.save_study(study)
    assert set(reported(store.location, "largest_miss", "reason")) == {"needs plugin"}
    assert "rmse" in (frame := trials(store.location)) and "largest_miss" not in frame


def test_an_edited_metric_is_computed_anew_on_validation_too(regression, tmp_path):
    names = ("largest_miss", "source_largest_miss")
    before = [reported(regression, name)["average"] for name in names]
    (file := tmp_path / "own_metric.py").write_text(PLUGIN.replace("return ", "return 2 * "))
    options = {"metrics": ["largest_miss"], "plugins": [file]}
    after = [reported(regression, name, **options)["average"] for name in names]
    assert after == pytest.approx([2 * figure for figure in before])


def test_another_checkpoint_has_only_its_curves(classification, tmp_path):
    store = Store(shutil.copytree(classification, tmp_path / "early"))
    last = []
    for record in map(store.record, store.ids()):
        record.kept = 0
        store.save_record(record)
        last.append(record.history.metrics["auroc"]["target_80"].get("a", [None])[-1])
    options = {"select": "oracle", "metrics": ["auroc", "log_loss"]}
    assert reported(store.location, "auroc", **options)["a"] in last
    assert set(reported(store.location, "log_loss", "reason", **options)) == {"other checkpoint"}


def test_a_metric_says_when_the_probabilities_were_not_kept(tmp_path, monkeypatch):
    for bound in ("FEW_CLASSES", "MOST_PROBABILITIES"):
        monkeypatch.setattr(f"dgbench.harness.metrics.predictions.{bound}", 1)
    folder = study_of(tmp_path, "classification", methods=["erm"], train={"steps": 1})
    assert set(reported(folder, "auroc", "reason", metrics=["auroc"])) == {"no probabilities"}
    assert reported(folder, "log_loss", metrics=["log_loss"]).min() > 0


def test_the_plugin_of_an_earlier_run_is_found(regression, tmp_path):
    store = Store(shutil.copytree(regression, tmp_path / "extended"))
    (study,) = store.studies()
    del study.config["plugins"]
    store.save_study(study)
    asked = reported(store.location, "largest_miss", metrics=["largest_miss"])
    assert asked["pooled"] == pytest.approx(asked["worst"])


def test_computing_metrics_imports_no_torch(regression):
    script = (
        "import sys; from dgbench.harness import report;"
        "rows = report(sys.argv[1], metrics=['mae', 'largest_miss']);"
        "print(rows['n'].min(), {'torch', 'ray'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, regression]).strip() == b"1 set()"
