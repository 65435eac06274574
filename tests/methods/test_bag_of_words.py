"""Texts as words: alone, and beside a table's other columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness import InputError, export, predict, predictions, run
from dgbench.harness.config.reading import read_study
from dgbench.harness.data.loading import load_examples
from dgbench.harness.data.terms import words
from dgbench.harness.planning.hardware import Hardware, Node
from dgbench.harness.planning.memory import largest_footprint
from dgbench.harness.planning.plan import make_plan
from dgbench.harness.planning.scenarios import load_scenarios

FILLER = [f"w{number}x" for number in range(60)]
TARGET = slice(400, None)


def visits(seed=0):
    """Only the dose, the ward, the day and the note together tell the outcome."""
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], (4, 600))
    days = pd.to_timedelta(200 * signs[2] + rng.integers(30, size=600), "D")
    said = np.where(signs[3] > 0, "worse", "better")
    return pd.DataFrame(
        {
            "domain": np.repeat(list("abc"), 200),
            "label": np.where(signs.sum(0) > 0, "ill", "well"),
            "dose": signs[0] + rng.normal(0, 0.1, 600),
            "ward": np.where(signs[1] > 0, "east", "west"),
            "day": (pd.Timestamp("2020-01-01") + days).strftime("%Y-%m-%d"),
            "note": [" ".join([word, *rng.choice(FILLER, 5)]) for word in said],
        }
    )


def study_of(table, file, methods=("bag_of_words",), name="table", **settings):
    table.to_csv(file, index=False)
    dataset = {"name": name, "path": str(file), "targets": ["c"], "text_columns": "note"}
    return {"datasets": [dataset | settings], "backbones": ["mlp"], "methods": list(methods)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don\N{RIGHT SINGLE QUOTATION MARK}t BUY 'it'!", ["don't", "buy", "'", "it", "'", "!"]),
        ("Cafe\u0301 \uff21\uff11😀", ["café", "a1", "😀"]),
        ("यह किताब अच्छी", ["यह", "किताब", "अच्छी"]),
        ("很好的PC", ["很", "好", "的", "pc", "很好", "好的"]),
        ("ดีมาก", ["ดี", "ม", "า", "ก", "ดีม", "มา", "าก"]),
    ],
)
def test_words_in_any_script(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_it_is_scikit_learns_tf_idf_of_the_training_texts(task, train, tmp_path):
    table = visits().assign(split=["train", "train", "val", "train"] * 150)
    table.loc[TARGET, "note"] += " only in the target"
    if task == "regression":
        table["label"] = table["note"].str.count("worse") + table["dose"]
    method = {"name": "bag_of_words", "penalty": 0.5}
    study = study_of(table, tmp_path / "notes.csv", [method], "text", task=task)
    export(train(study).location, method="bag_of_words", out=tmp_path / "model")
    found = predict(tmp_path / "model", table["note"][TARGET].tolist())

    options, taught = {"min_df": 2, "sublinear_tf": True}, table[:400].query("split == 'train'")
    pieces = TfidfVectorizer(analyzer="char", ngram_range=(4, 4), **options)
    model = make_pipeline(
        make_union(TfidfVectorizer(ngram_range=(1, 2), **options), pieces),
        Ridge(0.5) if task == "regression" else LogisticRegression(C=2),
    ).fit(" " + taught["note"] + " ", taught["label"])
    new = " " + table["note"][TARGET] + " "
    if task == "regression":
        np.testing.assert_allclose(found["label"], model.predict(new), atol=5e-3)
    else:
        np.testing.assert_allclose(found["p(ill)"], model.predict_proba(new)[:, 0], atol=5e-3)


def test_it_is_one_row_that_reads_no_backbone(tiny_text_encoder, tmp_path):
    study = study_of(visits(), tmp_path / "notes.csv", name="text")
    alone = run(study | {"backbones": ["nobody/nothing"]}, out=tmp_path / "alone", in_process=True)
    encoders = [{"name": str(tiny_text_encoder), "frozen": True, "label": name} for name in "AB"]
    beside = study | {"backbones": encoders, "methods": ["bag_of_words", "constant"]}
    rows = run(beside, out=tmp_path / "beside", in_process=True).table
    found = set(zip(rows["backbone"], rows["label"], strict=True))
    assert found == {("A", "bag_of_words"), ("A", "constant"), ("B", "constant")}
    (trial,) = (tmp_path / "alone" / "trials").glob("*.json")
    assert not alone.failed and (tmp_path / "beside" / "trials" / trial.name).exists()


def test_every_kind_of_column_is_used_from_run_to_predict(train, tmp_path):
    table, methods = visits(), ["bag_of_words", "linear", "boosted_trees", "erm"]
    table.loc[[3, 403], "note"] = ""
    study = study_of(table, tmp_path / "visits.csv", methods)
    folder = train(study | {"train": {"steps": 200, "optimizer": "adam", "lr": 0.01}}).location
    for method in methods:
        assert export(folder, method=method, out=tmp_path / method)["verified_on"]
        found = predict(tmp_path / method, table[TARGET].iloc[:, ::-1])["label"].tolist()
        assert found == predictions(folder, method=method)["prediction"].tolist()
        assert np.mean(found == table["label"][TARGET]) > 0.96, method  # 0.82 without any one


def test_columns_of_noise_do_not_drown_the_texts(train, tmp_path):
    table, rng = visits()[["domain", "note"]], np.random.default_rng(2)
    truth = table["note"].str.contains("worse")
    table["label"] = truth ^ (rng.random(600) < 0.1)
    table = table.join(pd.DataFrame(rng.normal(size=(600, 100))).add_prefix("noise"))
    found = predictions(train(study_of(table, tmp_path / "t.csv")).location, method="bag_of_words")
    assert np.mean(found["prediction"].to_numpy() == truth[TARGET].astype(str)) > 0.98


def test_other_texts_in_the_target_change_no_model(train, records, tmp_path):
    table, models = visits(), []
    for name in ("plain", "other"):
        study = study_of(table, tmp_path / f"{name}.csv", ["bag_of_words", "linear"])
        own = records(train(study, name))
        models.append({r.spec.method.name: (r.digests["weights"], r.model) for r in own})
        table.loc[TARGET, "note"] = visits(1)["note"][TARGET] * 3 + " unheard of"
    assert models[0] == models[1]


def test_texts_that_share_nothing_give_the_commonest_class(train, tmp_path):
    table = visits().assign(note=[chr(0x4E00 + row) for row in range(600)])
    folder = train(study_of(table, tmp_path / "notes.csv", name="text")).location
    assert set(predictions(folder, method="bag_of_words")["prediction"]) == {"well"}


def test_a_copied_text_is_a_copy_and_a_shared_description_is_not(tmp_path):
    table, rng = visits(), np.random.default_rng(1)
    table["note"] = [" ".join(rng.choice(FILLER, 20)) for _ in range(600)]
    table.loc[500:529, ["note", "label"]] = table.loc[:29, ["note", "label"]].to_numpy()
    table.loc[100:109, "note"] = table.loc[450:459, "note"] = " ".join(FILLER)
    table.to_csv(tmp_path / "visits.csv", index=False)
    examples = load_examples(FeatureTable(path=tmp_path / "visits.csv", text_columns="note"), 0)
    copies = examples.table["copy_of"]
    assert copies[copies != copies.index].to_dict() == {500 + row: row for row in range(30)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_columns": [], "drop_columns": ["note"]}, "has no text.*text_columns"),
        ({"text_columns": []}, "'note'.*text_columns"),
        ({"text_columns": ["note", "label"]}, "'label'"),
    ],
)
def test_a_wrong_choice_of_texts_is_refused(settings, message, train, tmp_path):
    with pytest.raises(InputError, match=message):
        train(study_of(visits(), tmp_path / "visits.csv", **settings))


def test_the_memory_that_it_needs_grows_with_the_classes(tmp_path):
    def needed(classes):
        table = visits().assign(label=[f"class {row % classes}" for row in range(600)])
        read = read_study(study_of(table, tmp_path / f"{classes}.csv", name="text"))
        hardware = Hardware([Node(1, 0)], False)
        cells = make_plan(read, load_scenarios(read)[0], hardware).cells
        return largest_footprint(cells, hardware)[0]

    assert needed(40) > needed(2) + 1e7
