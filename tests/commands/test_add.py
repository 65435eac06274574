"""Predictions from elsewhere become a row, if they answer just the examples that were asked."""

import io

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import InputError, add, data_splits, export, predictions, render, report, run

FIGURES = ["metric", "domain", "mean", "std", "n", "by_seed"]


def study_in(folder, label, metrics, **keys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"domain": np.repeat(["-a", "007", "c"], 30), "x": rng.normal(size=90)})
    table.assign(label=label(table["x"] + rng.normal(size=90))).to_csv(
        folder / "t.csv", index=False
    )
    dataset = {"name": "table", "path": folder / "t.csv", **keys}
    rest = {"backbones": "mlp", "methods": "erm", "train": {"steps": 2}, "seeds": 2}
    return {"datasets": dataset, "metrics": metrics, **rest}


@pytest.fixture(autouse=True)
def no_page(monkeypatch):
    monkeypatch.setattr("dgbench.harness.commands.add.write_outputs", lambda *_: None)


def own_predictions(folder):
    each = (predictions(folder, method="erm", seed=seed).assign(seed=seed) for seed in (0, 1))
    return pd.concat(each, ignore_index=True).rename(columns={"domain": "target"})


def figures(folder, label):
    rows = report(folder).query("label == @label and not metric.str.contains('source|weighted')")
    return rows[FIGURES].to_csv(index=False)


@pytest.fixture
def trained(train, tmp_path):
    study = study_in(tmp_path, lambda x: x > 0, ["accuracy", "auroc", "ece"])
    return study, train(study).location


@pytest.mark.parametrize(
    ("label", "metrics", "keys"),
    [
        (lambda x: x > 0, ["auroc", "accuracy", "log_loss", "ece"], {}),
        (lambda x: ["new", *np.digitize(x[1:], [-1, 1])], ["log_loss", "auroc"], {}),
        (lambda x: x > 0, ["worst_group_accuracy"], {"targets": "none"}),
        (lambda x: x > 0, ["accuracy"], {"targets": ["c", "007"], "scored_on": "target_80"}),
        (lambda x: x, ["rmse", "r2"], {"task": "regression"}),
    ],
)
def test_its_own_predictions_give_its_own_figures(train, tmp_path, label, metrics, keys):
    folder = train(study_in(tmp_path, label, metrics, **keys)).location
    own_predictions(folder).sample(frac=1, random_state=0).to_csv(tmp_path / "p.csv")
    add(folder, tmp_path / "p.csv", label="again")
    assert figures(folder, "again") == figures(folder, "erm")
    main = report(folder).query("label == 'again' and domain == 'average'").iloc[0]
    assert (main["difference"], main["disclosures"]) == (0, "outside")


def test_the_splits_are_the_trials_own_and_lead_back_to_the_rows(trained, train, tmp_path):
    study, folder = trained
    splits, table = data_splits(study), pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert list(splits) == ["example", "domain", "target", "seed", "part"]
    rows = table.iloc[splits["example"].str.removeprefix("t.csv, line ").astype(int) - 2]
    assert list(rows["domain"]) == list(splits["domain"]) and len(splits) == 90 * 3 * 2
    assert ((splits["part"] == "test") == (splits["domain"] == splits["target"])).all()

    # With every part answered, and the truth for an answer.
    splits.assign(prediction=rows["label"].to_numpy()).to_csv(tmp_path / "p.csv", index=False)
    add(folder, tmp_path / "p.csv", label="truth")
    for config in (folder, study):
        found = report(train(config).location).query("label == 'truth' and domain == 'average'")
        found = found.set_index("metric")
        assert found["mean"]["accuracy"] == found["mean"]["source_accuracy"] == 100
        assert found["reason"]["auroc"] == found["reason"]["ece"] == "no probabilities"
    assert "truth (o)" in (text := render(folder)) and "simple baseline" not in text
    assert "0 to run" in run(folder, dry_run=True).text()
    with pytest.raises(InputError, match="trained outside"):
        export(folder, method="truth", out=tmp_path / "model")


def test_a_row_outlives_its_backbone_and_waits_out_a_change_of_data(
    trained, train, tmp_path, caplog
):
    study, folder = trained
    own_predictions(folder).to_csv(tmp_path / "p.csv")
    add(folder, tmp_path / "p.csv", label="mine")
    assert "mine" in render(folder, format="latex", rows=["mine"])

    def rows(**changes):
        train(study | changes)
        return set(report(folder)[["dataset", "backbone", "label"]].itertuples(False, None))

    erm, mine = (("table", "mlp", label) for label in ("erm", "mine"))
    assert rows(backbones={"name": "mlp", "label": "mlp", "width": 4}) == {erm, mine}
    assert rows(datasets=study["datasets"] | {"validation_share": 0.3}) == {erm}
    assert "Left out the added row 'mine'" in caplog.text
    assert rows() == {erm, mine}


def test_a_file_as_r_saves_it_replaces_the_row(trained, tmp_path):
    folder, file = trained[1], tmp_path / "p.csv"
    table = own_predictions(folder)
    table.assign(prediction="True").to_csv(file)
    add(folder, file, label="R")
    table = table.rename(columns={"p(True)": "p\uff08TRUE\uff09", "p(False)": "p.FALSE."})
    table["prediction"] = table["prediction"].str.upper()
    table["target"] = table["target"].replace({"007": "7", "-a": "'-a"})
    table.to_csv(file, sep=";", decimal=",", quoting=1, lineterminator="\r\n")
    add(folder, file, label="R")
    assert figures(folder, "R") == figures(folder, "erm")

    table.drop(columns="p.FALSE.").query("seed == 0").to_csv(file)
    add(folder, file, label="R")
    ours, theirs = (pd.read_csv(io.StringIO(figures(folder, k))) for k in ("erm", "R"))
    assert set(theirs["n"]) == {1} and len(theirs) == len(ours)


def test_every_fault_is_named_with_its_line_and_nothing_is_stored(trained, tmp_path):
    folder, file = trained[1], tmp_path / "p.csv"
    table = own_predictions(folder)
    stored = sorted((tmp_path / "out").rglob("*"))

    def changed(column, value):
        return table.assign(**{column: table[column].astype(object).mask(table.index == 3, value)})

    for faulty, message in [
        (
            table.drop(3),
            r"without a prediction \(1\):\n  't.csv, line 5', for target '-a' and seed 0",
        ),
        (pd.concat([table, table[:1]]), r"given again.*\n.*p.csv, line 182: 't.csv, line 2'"),
        (changed("example", "t.csv, line 999"), r"does not list.*\n.*p.csv, line 5:"),
        (changed("prediction", "maybe"), r"Classes other.*\n.*p.csv, line 5: 'maybe'"),
        (changed("prediction", ""), r"Classes other.*\n.*p.csv, line 5: ''"),
        (changed("target", "z"), r"Targets other.*\n.*line 5: 'z'"),
        (changed("seed", 7), r"Seeds other.*\n.*line 5: '7'"),
        (changed("p(True)", 1.5), r"add up to 1.*\n.*p.csv, line 5"),
        (table.rename(columns={"p(True)": "p(yes)"}), r"the column 'p\(yes\)'"),
        (table.query("seed == 1"), r"without a prediction \(90\)"),
        (table.query("target != 'c'"), r"without a prediction \(60\)"),
        (table.drop(columns="seed"), "no column 'seed'"),
    ]:
        faulty.to_csv(file, index=False)
        with pytest.raises(InputError, match=message):
            add(folder, file, label="mine")
    table.to_csv(file)
    with pytest.raises(InputError, match="another --label"):
        add(folder, file, label="erm")
    assert sorted((tmp_path / "out").rglob("*")) == stored
