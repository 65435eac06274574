"""What must be known beside a figure goes wherever the figure goes."""

import json

import pytest

from dgbench.harness import render, report, trials
from dgbench.harness.core.index import Candidate, Finding
from dgbench.harness.core.records import UNDEFINED_SCORE, Component

FORMATS = ["terminal", "markdown", "latex", "html", "csv", "json"]
COPIES = Finding(kind="copies", message="17 copies were left out:\n  a.csv, line 3", count=17)
ODD = Finding(kind="data", message="Column ward is empty in a")


def text(study, **options):
    return " ".join(render(study.folder, width=300, **options).split())


def averages(study, **options):
    rows = report(study.folder, **options).query("metric == 'accuracy' and domain == 'average'")
    return rows.set_index("label")


@pytest.mark.parametrize("format", FORMATS)
def test_what_was_found_is_said_once(new_study, format):
    study = new_study().row("ERM", {"a": [50, 60]})
    study.index.notes = ["toy: Column ward is empty in a"]
    for cell in study.index.cells:
        cell.findings = [COPIES, ODD]
    study.store.save_study(study.index)
    shown = text(study, format=format)
    assert shown.count("17 copies were left out") == 1 + (format == "html")  # under each rule
    assert shown.count("ward is empty in a") == 1
    assert "line 3" not in shown
    assert trials(study.folder)["data_findings"].str.contains("17 copies.*ward").all()
    assert "17 copies" in text(study, format="latex", table="source")


def test_the_findings_of_many_targets_take_one_line(study):
    for i in range(1, 41):
        study.row("ERM", {f"t{i}": [50]})
        study.index.cells[-1].findings = [Finding(kind="copies", message=f"{i} went", count=i)]
    study.store.save_study(study.index)
    assert "t40 held out: 40 went. Likewise 1 to 39 for each of 39 other targets." in text(study)


@pytest.mark.parametrize("state", ["diverged", "failed"])
def test_a_row_does_not_lead_on_the_seeds_that_survived(study, state):
    study.row("ERM", {"a": [60.1, 61.1, 60.1, 60.3], "b": [50.1] * 4})
    for label, figure in (("Lucky", 90), ("Poor", 20)):
        study.row(label, {"a": [figure + 0.1, figure + 0.3, figure + 0.2], "b": [figure + 0.1] * 4})
        study.row(label, {"a": [0]}, first_seed=3, record={"state": state})
    rows = averages(study)
    assert list(rows["leads"]) == list(rows["best"]) == [True, False, False]
    assert list(rows["verdict"][1:]) == ["untested", "worse"]
    assert not report(study.folder).query("label == 'Lucky' and domain == 'worst'")["best"].any()
    assert averages(study, baseline="Lucky").loc["ERM", "verdict"] == "untested"
    assert averages(study, margin=99).loc["Poor", "verdict"] == "worse"
    assert f"only some of their models gave a figure: Lucky ({state})" in text(study)


def test_a_row_does_not_lead_on_the_domains_where_its_metric_is_defined(study):
    labels = {"easy": [1, 2, 3, 4], "hard": [1, 2, 3, 4]}
    study.fit("Steady", 0, labels, {"easy": [1, 2, 3, 4], "hard": [1, 3, 2, 4]})
    study.fit("Flat", 0, labels, {"easy": [1, 2, 3, 4], "hard": [2, 2, 2, 2]})
    rows = report(study.folder, metrics=["pearson"]).query("metric == 'pearson'")
    rows = rows.query("domain == 'average'")
    assert list(rows["mean"]) == pytest.approx([0.9, 1]) and list(rows["leads"]) == [True, False]


def test_no_figure_comes_of_a_checkpoint_that_nothing_chose(study):
    record = study.record("blind", {"a": 50})
    record.history.score = [UNDEFINED_SCORE] * 2
    study.store.save_record(record)
    study.cell("ERM", 0, [Candidate(trial="blind")])
    assert averages(study).loc["ERM", "reason"] == "no validation score"
    assert "another `validation_metric`" in text(study)


def test_trials_are_scored_on_the_part_that_the_report_is(new_study):
    study = new_study(scored_on="target_80").row("ERM", {"a": [50]})
    assert trials(study.folder)["accuracy"].item() == averages(study)["mean"].item() == 50.5


@pytest.mark.parametrize("format", FORMATS)
def test_only_the_rows_that_an_earlier_version_got_wrong_are_marked(study, format):
    for label, version, stored_as in (("Old", "2", 1), ("Fine", "3", 2)):
        record = study.record(label, {"a": 50}, format_version=stored_as)
        record.spec.method = Component(name="mmd", version=version, settings={})
        study.store.save_record(record)
        study.cell(label, 0, [Candidate(trial=label)])
    shown = text(study, format=format)
    assert "Old is outdated: MMD" in shown and "trains it again" in shown
    assert list(averages(study)["outdated"].notna()) == [True, False]
    assert list(trials(study.folder)["outdated"].notna()) == [True, False]


@pytest.mark.parametrize(
    ("spec", "config", "cause"),
    [
        ({"train": {"optimizer": "adam", "lr": 0.01}}, {}, "Adam"),
        ({"train": {"optimizer": "adam", "lr": 0.01}}, {"train": {"lr": 0.01}}, None),
        ({"train": {"optimizer": "sgd", "lr": 0.01}}, {}, None),
        ({"method": "linear"}, {"methods": ["linear"]}, "unregularised"),
        ({"method": "linear"}, {"methods": [{"name": "linear", "penalty": 1}]}, None),
        ({"backbone": {"name": "eva02_tiny_patch14_224", "lora": {"rank": 8}}}, {}, "LoRA"),
        ({"backbone": {"name": "microsoft/beit-base", "lora": {"rank": 8}}}, {}, None),
        ({"backbone": {"name": "google/efficientnet-b0", "pretrained": True}}, {}, "pixels"),
        ({"backbone": {"name": "efficientnet_b0", "pretrained": True}}, {}, None),
    ],
)
def test_a_fault_is_known_by_its_settings(study, spec, config, cause):
    record = study.record("old", {"a": 50}, format_version=2)
    method = Component(name=spec.get("method", "erm"), version="1", settings={})
    record.spec = record.spec.model_copy(update=spec | {"method": method})
    study.store.save_record(record)
    study.index.config = config
    study.cell(method.name, 0, [Candidate(trial="old")])
    found = averages(study)["outdated"].item()
    assert cause in found if cause else found is None


def test_an_old_leak_marks_the_rows_of_its_own_dataset(study):
    study.index.format_version = 2
    study.index.notes = ["toy: Leak: the same example is in a source and a target (3)"]
    for dataset in ("toy", "clean"):
        study.row("ERM", {"a": [50]}, dataset=dataset, record={"format_version": 2})
    rows = json.loads(render(study.folder, format="json"))
    assert {row["dataset"] for row in rows if row["outdated"]} == {"toy"}
    assert text(study).count("Leak: the same example") == 1
    assert "trained on copies" in text(study, format="latex", table="held-out toy")
