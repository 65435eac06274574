"""Metrics other than accuracy, on figures that are worked by hand."""

import json
import math
import re
from pathlib import Path

import pytest

from dgbench.harness import InputError, render, report
from dgbench.harness.core.index import Published
from dgbench.harness.reporting.text.notation import Notation


def text(*folders, **options):
    return " ".join(render(*folders, width=300, **options).split())


def figures(folder, metric, column="mean", **options):
    rows = report(folder, **options).query("metric == @metric")
    return rows.set_index(["label", "domain"])[column].to_dict()


def off_by(study, label, errors, steps=10, **fields):
    """For each seed, a trial that misses both examples of domain `a` by this much."""
    for seed, error in enumerate(errors):
        outputs = {"a": [error, 60_000 - error]}
        study.fit(label, seed, {"a": [0, 60_000]}, outputs, steps, **fields)


def test_domains_combine_in_the_metrics_direction(study):
    study.fit("ERM", 0, {"a": [0, 0, 0], "b": [0]}, {"a": [1, 1, 1], "b": [5]})
    study.fit("ERM", 0, {"c": [0]}, {"c": [3]})
    expected = {"a": 1, "b": 5, "c": 3, "average": 3, "worst": 5, "p10": 4.6}
    expected["pooled"] = math.sqrt((3 + 25 + 9) / 5)
    found = {domain: mean for (_, domain), mean in figures(study.folder, "rmse").items()}
    assert found == pytest.approx(expected)
    assert figures(study.folder, "rmse", "worst_domain")["ERM", "worst"] == "b"
    assert "Pooled" not in text(study.folder)  # of so few domains, a table shows each
    study.fit("ERM", 0, dict.fromkeys("defg", (0,)), dict.fromkeys("defg", (2,)))
    assert "together. It mixes the outputs of several models." in text(study.folder)


def test_nothing_is_pooled_while_a_fold_is_missing(study):
    for label, target in (("ERM", "a"), ("ERM", "b"), ("Half", "a")):
        study.fit(label, 0, {target: [0]}, {target: [1]})
    assert figures(study.folder, "rmse", "reason")["Half", "pooled"] == "not run"


def test_a_lower_error_wins_in_every_format(study):
    study.index.published = [Published(source="Doe", figures={"ERM": 26000}, metric="rmse")]
    off_by(study, "ERM", [25_000, 25_010, 25_020])
    off_by(study, "New", [22_000, 22_020, 22_010])
    best = figures(study.folder, "rmse", "best")
    assert (best["ERM", "average"], best["New", "average"]) == (False, True)
    markdown = render(study.folder, format="markdown")
    assert "| ERM | 25,010 ± 10 | 26,000 |\n| New | **22,010 ± 10** |" in markdown
    assert "| New | **-3,000 [-3,025 to -2,975]** | <0.001 | better |" in markdown
    for format in ("terminal", "markdown", "latex", "html"):
        shown = render(study.folder, format=format, width=300)
        assert "Held-out RMSE" in shown and "Lower is better." in shown
        assert "accuracy" not in shown
        assert "New has the lowest RMSE, 22,010. It is better than ERM, by 3,000 (95" in shown


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (25012.3, "25,012"),
        (2.5341, "2.534"),
        (0.31234, "0.312"),
        (0.00123, "0.00123"),
        (0, "0.000"),
        (3e-14, "3.00e-14"),
        (2e20, "2.00e+20"),
    ],
)
def test_digits_fit_the_figure(value, shown):
    assert Notation.fitting([value])(value) == shown


def test_errors_of_different_datasets_are_not_averaged(study):
    for dataset in ("wages", "scores"):
        off_by(study, "ERM", [1], dataset=dataset)
    summary = render(study.folder, format="markdown").partition("## Summary of average RMSE")[2]
    assert summary.split("\n")[2] == "| Method | wages, net | scores, net |"


def test_an_undefined_figure_is_shown_counted_and_left_out(study):
    labels = {"a": [1, 2, 3], "b": [1, 2], "flat": [4, 4]}
    study.fit("ERM", 0, labels, {"a": [1, 2, 3], "b": [2, 1], "flat": [1, 2]})
    study.fit("Mean", 0, labels, {name: [2] * len(own) for name, own in labels.items()}, steps=0)
    means = figures(study.folder, "pearson", metrics=["pearson"])
    assert [means["ERM", how] for how in ("average", "worst")] == pytest.approx([0, -1])
    reasons = figures(study.folder, "pearson", "reason", metrics=["pearson"])
    assert {reason for (label, _), reason in reasons.items() if label == "Mean"} == {"undefined"}
    for format in ("terminal", "html"):
        shown = text(study.folder, metrics=["pearson"], format=format)
        assert "Pearson r is undefined for ERM in 1 of 3 domains (flat)." in shown
        assert "undefined for Mean in 3 of 3 domains." in shown


@pytest.mark.parametrize(
    ("network", "simple", "said"),
    [
        ([31_000] * 2, [40_000] * 2, "No method is shown to beat Mean (the"),
        ([30_000] * 2, [40_000] * 2, "No method is shown to beat Mean (the"),
        ([31_000] * 2, [10_000] * 2, "every example), which scores 30,000: ERM."),
        ([20_000] * 2, [10_000] * 2, "no trained network has a better RMSE than Line,"),
        ([10_000] * 2, [20_000] * 2, "Bold"),
    ],
)
def test_it_is_said_when_a_simple_fit_is_not_beaten(study, network, simple, said):
    off_by(study, "ERM", network)
    off_by(study, "Mean", [30_000] * 2, steps=0)
    off_by(study, "Line", simple, steps=0)
    shown = render(study.folder, format="markdown")
    assert said in shown
    assert ("same answer" in shown or "A simple baseline leads" in shown) == (said != "Bold")


def test_a_fit_with_nothing_to_search_has_no_unequal_budget(study):
    off_by(study, "ERM", [1], size=20, validation_domains=["2012"])
    off_by(study, "Mean", [30_000], steps=0, validation_domains=["2012"])
    assert "Unequal" not in text(study.folder) and "validated on 2012" in text(study.folder)
    off_by(study, "Unsearched", [1], validation_domains=["2012"])
    assert "per cell: 20 for ERM; 1 for Unsearched." in text(study.folder)


def test_many_domains_are_combined_in_tables_and_kept_in_rows(study):
    for label in ("ERM", "New"):
        for fold in range(5):
            errors = {f"school {i}": [i] for i in range(fold, 300, 5)}
            study.fit(label, 0, {name: [0] for name in errors}, errors)
    for format in ("terminal", "markdown", "latex", "html"):
        shown = render(study.folder, format=format, width=100)
        assert "school 299" in shown and "school 150" not in shown
        assert len(shown) < (500_000 if format == "html" else 20_000)
        assert "300 domains in 5 folds" in shown
    rows = json.loads(render(study.folder, format="json"))
    assert sum(row["metric"] == "rmse" for row in rows) == 2 * (300 + 4)


def test_a_metric_that_cannot_be_given_says_why(new_study):
    old = new_study("old").row("ERM", {"a": [50]})
    assert set(figures(old.folder, "auroc", "reason", metrics=["auroc"]).values()) == {
        "no predictions"
    }
    assert "run the study into a new folder" in text(old.folder, metrics=["auroc"])

    study = new_study()
    record = study.fit("ERM", 0, {"a": [0]}, {"a": [1]})
    Path(study.folder, "trials", f"{record.spec.id}.parquet").write_bytes(b"PAR1")
    assert figures(study.folder, "rmse", "reason")["ERM", "a"] == "damaged predictions"
    assert f"{record.spec.id}.parquet, which is damaged" in text(study.folder)


def test_a_wrong_metric_is_refused(study):
    study.row("ERM", {"a": [50]})
    with pytest.raises(InputError, match="Did you mean 'auroc'"):
        report(study.folder, metrics=["aucroc"])
    with pytest.raises(InputError, match="'rmse' is not for classification"):
        report(study.folder, metrics=["rmse"])


@pytest.mark.parametrize("simple", [10_000, 30_000])
def test_a_simple_fit_is_not_said_to_beat_a_row_with_no_figure(study, simple):
    off_by(study, "ERM", [40_000])
    off_by(study, "Simple", [simple], steps=0)
    assert re.search("(than|beat) Simple", text(study.folder)) and "Not counted" not in text(
        study.folder
    )
    study.row("Pending", {"a": [None]}, task="regression", metrics=["rmse"])
    assert "Not counted, for want of a figure: Pending." in text(study.folder)


def test_weighted_accuracy_asks_for_no_plugin(study):
    off_by(study, "ERM", [1])
    reasons = figures(study.folder, "weighted_accuracy", "reason", metrics=["weighted_accuracy"])
    assert set(reasons.values()) == {"not recorded"}


@pytest.mark.parametrize("output", [math.inf, math.nan])
def test_a_domain_where_the_model_overflows_is_not_left_out_of_its_average(study, output):
    study.fit("ERM", 0, {"a": [0], "b": [0]}, {"a": [2], "b": [4]})
    study.fit("Wild", 0, {"a": [0], "b": [0]}, {"a": [1], "b": [output]})
    means, reasons = figures(study.folder, "rmse"), figures(study.folder, "rmse", "reason")
    assert (means["ERM", "average"], means["Wild", "a"]) == (3, 1)
    for domain in ("b", "average", "pooled", "worst", "p10"):
        assert math.isnan(means["Wild", domain]) and reasons["Wild", domain] == "not finite"


def test_a_columns_intervals_are_written_alike():
    intervals = [Notation.fitting([25_000]).interval(-24, high) for high in (490, 1102)]
    assert intervals == ["[-24 to 490]", "[-24 to 1,102]"]


def test_no_note_explains_a_column_that_is_not_there(study):
    study.row("ERM", {"a": [50], "b": [60]})
    assert "Worst group is" not in text(study.folder, metrics=["worst_group_accuracy"])


def test_an_error_rises_and_a_sign_that_pooling_turns_is_pointed_out(study):
    record = study.fit("ERM", 0, {"big": [0] * 9, "small": [0]}, {"big": [8] * 9, "small": [2]})
    record.history.metrics["rmse"] = {"validation": {"s": [6]}}
    study.store.save_record(record)
    shown = text(study.folder, table="source")
    assert "Rise ─" in shown and "ERM 6.000 -1.000" in shown and "Drop" not in shown
    assert "Below 0, the held-out domains were the easier" in shown and "signs turn" in shown
