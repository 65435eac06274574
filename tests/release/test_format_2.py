"""`format_2/` holds results and models as format 2 wrote them, and what they gave. Never write
them again. Their studies ran in a folder called `/study`, beside `visits.csv`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from dgbench.harness import export, predict, report, run, status
from dgbench.harness.results.store import Store

from .test_format_1 import whole

STORED = Path(__file__).with_name("format_2")
PREDICTIONS = json.loads((STORED / "predictions.json").read_text())


@pytest.fixture
def folder(tmp_path):
    shutil.copy(STORED / "visits.csv", tmp_path)
    copy = shutil.copytree(STORED / "results", tmp_path / "results")
    for file in copy.rglob("*.json"):
        file.write_text(file.read_text().replace('"/study', f'"{tmp_path.as_posix()}'))
    return copy


def assert_predicts_as_before(model, name):
    inputs = STORED / ("pictures" if name == "images" else "new.csv")
    found = predict(model, inputs).drop(columns=["input", "unusual"], errors="ignore")
    expected = pd.DataFrame(PREDICTIONS[name])
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-5, atol=1e-6)


def test_every_record_and_index_opens_whole(folder):
    store = Store(folder)
    for file in [*folder.glob("trials/*.json"), *folder.glob("studies/*.json")]:
        read = store.record if file.parent.name == "trials" else store.study
        assert whole(json.loads(file.read_text()), read(file.stem).model_dump(mode="json"))
    found = status(folder)
    assert found.damaged == [] and list(found.trials["state"]) == ["done"] * 11


def test_the_report_has_the_figures_that_it_had(folder):
    expected = pd.read_csv(STORED / "rows.csv", dtype={"domain": str})
    pd.testing.assert_frame_equal(report(folder)[list(expected)], expected, check_dtype=False)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_a_model_that_it_exported_predicts_what_it_did(name):
    assert_predicts_as_before(STORED / "models" / name, name)


@pytest.mark.parametrize("name", PREDICTIONS)
def test_its_trials_export_the_models_that_they_did(folder, tmp_path, name):
    origin = json.loads((STORED / "models" / name / "model.json").read_text())["origin"]
    export(folder, method=origin["method"], dataset=origin["dataset"], out=tmp_path / "model")
    assert_predicts_as_before(tmp_path / "model", name)


def test_a_run_trains_the_outdated_rows_again_and_loses_nothing(folder, tmp_path):
    before, files = report(folder), {*folder.glob("trials/*")}
    assert set(before.dropna(subset="outdated")["label"]) == {"eqrm", "linear"}
    origin = export(folder, method="eqrm", out=tmp_path / "model")
    assert "warm-up" in origin["outdated"]
    after = run(folder, in_process=True).table
    assert after["outdated"].isna().all() and files <= {*folder.glob("trials/*")}
    places = ["dataset", "label", "metric", "domain", "n"]
    assert after[places].equals(before[places])
