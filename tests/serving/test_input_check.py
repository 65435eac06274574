import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dgbench.harness import export, predict
from dgbench.harness.core import Rows
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.data.encoding import RowEncoder
from dgbench.harness.serving.input_check.checking import check, summarise
from dgbench.harness.serving.input_check.observing import Observed

DRAWS = {
    "age": lambda rng, n: rng.integers(18, 90, n).astype(float),
    "income": lambda rng, n: rng.lognormal(10, 1.5, n),
    "change": lambda rng, n: np.where(rng.random(n) < 0.001, np.nan, rng.standard_cauchy(n)),
    "gain": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.02),
    "job": lambda rng, n: pd.Categorical(rng.zipf(2, n) % 900),
    "sex": lambda rng, n: pd.Categorical.from_codes(
        rng.choice(3, n, p=[0.5, 0.499, 0.001]), [*"fmx"]
    ),
}


def draw(rng, rows, width=1, visits=1):
    columns = {
        f"{name}{i or ''}": one(rng, -(-rows // visits))
        for i in range(width)
        for name, one in DRAWS.items()
    }
    return pd.DataFrame(columns).iloc[np.arange(rows) // visits].reset_index(drop=True)


def checker(training, groups=None):
    """The marks that a model of these rows gives a batch."""
    rows = np.arange(len(training))
    encoder = RowEncoder.fit(Rows(training), rows).model_dump()
    card = SimpleNamespace(kind="rows", preprocessing={"encoder": encoder, "read_options": {}})
    groups = rows if groups is None else groups
    card.training_inputs = summarise(Observed(card, training, rows), training, groups)
    return lambda batch: check(Observed(card, batch, np.arange(len(batch)))).get("unusual")


@pytest.mark.parametrize(("rows", "width", "visits"), [(200, 1, 1), (2000, 4, 1), (2000, 1, 20)])
def test_few_batches_like_the_training_data_are_doubted(rows, width, visits):
    rng, raised = np.random.default_rng(0), []
    for _ in range(6):
        marks = checker(draw(rng, rows, width, visits), np.arange(rows) // visits)
        sizes = [1, 10, 100, 1000, 10_000] * 2
        raised += [bool(marks(draw(rng, size, width, visits))) for size in sizes]
    assert np.mean(raised) <= 0.05


@pytest.mark.parametrize(("size", "spoilt"), [(1, 1), (20, 20), (2000, 200)])
@pytest.mark.parametrize(
    ("column", "value", "mark"),
    [("age", 480, "age out of range"), ("age", np.nan, "age empty"), ("sex", "q", "sex unseen")],
)
def test_the_column_is_named_and_just_its_rows_are_marked(
    size, spoilt, column, value, mark, caplog
):
    rng = np.random.default_rng(0)
    training, batch = (draw(rng, n)[["age", "income", "sex"]] for n in (900, size))
    batch["sex"] = batch["sex"].astype(str).replace("x", "f")
    batch.loc[: spoilt - 1, column] = value
    assert checker(training)(batch) == [mark] * spoilt + [""] * (size - spoilt)
    assert f"Column '{column}'" in caplog.text and f"{spoilt:,} of {size:,} row" in caplog.text


@pytest.mark.parametrize(("column", "unit"), [("income", 1000), ("cholesterol", 38.67)])
def test_a_larger_unit_is_found_where_the_range_reaches_zero(column, unit, caplog):
    rng = np.random.default_rng(0)
    table = draw(rng, 800).assign(cholesterol=rng.normal(240, 50, 800) * (rng.random(800) > 0.2))
    marks, batch = checker(table[:700]), table[700:]
    assert marks(batch) is None
    assert (
        marks(batch.assign(**{column: batch[column] / unit})).count(f"{column} out of range") > 70
    )
    assert ", if not 0. Check its unit." in caplog.text


def test_one_absurd_value_is_found_in_a_large_batch():
    rng = np.random.default_rng(0)
    marks, batch = checker(draw(rng, 2000)), draw(rng, 5000)
    batch.loc[7, "age"] = 1960
    assert np.flatnonzero(marks(batch)).tolist() == [7]


@pytest.fixture
def exported(train, tmp_path):
    def go(table, dataset, backbone="mlp", method="linear"):
        rng = np.random.default_rng(0)
        roles = {"label": rng.integers(2, size=600), "domain": np.repeat(list("abc"), 200)}
        table.assign(**roles).to_csv(tmp_path / "t.csv", index=False)
        dataset |= {"path": tmp_path / "t.csv", "targets": ["c"]}
        study = {"datasets": [dataset], "backbones": [backbone], "methods": [method]}
        export(train(study).location, method=method, out=tmp_path / "model")
        return tmp_path / "model"

    return go


def test_an_export_checks_a_table_against_its_sources_and_holds_none_of_their_values(exported):
    table = draw(np.random.default_rng(0), 600)
    table.loc[400:, "age"] *= 12
    model = exported(table, {"name": "table", "categorical_columns": ["job"]})
    assert list(predict(model, table[:400])) == ["input", "label", "p(0)", "p(1)"]
    assert predict(model, table[400:])["unusual"].str.contains("age out of range").all()

    card = json.loads((model / "model.json").read_text())
    numbers = []
    json.loads(
        json.dumps(card.pop("training_inputs")), parse_float=lambda n: numbers.append(float(n))
    )
    own = table[["income", "change"]].to_numpy().ravel()
    assert len(numbers) < 100 and not np.isclose(own[:, None], numbers, 1e-5, 0).any()

    (model / "model.json").write_text(json.dumps(card))  # as earlier releases wrote it
    assert "unusual" not in predict(model, table[400:])


@pytest.mark.parametrize("method", ["linear", "bag_of_words"])
def test_texts_unlike_the_sources_are_marked(method, exported, tiny_text_encoder, caplog):
    rng, words = np.random.default_rng(0), ["good", "bad", "dull", "the", "film", "was", "very"]
    texts = [" ".join(rng.choice(words, rng.integers(8, 14))) for _ in range(640)]
    backbone = {"name": str(tiny_text_encoder), "frozen": True}
    model = exported(pd.DataFrame({"text": texts[:600]}), {"name": "text"}, backbone, method)
    assert "unusual" not in predict(model, texts[600:])
    marks = predict(model, [*texts[600:605], "これは素晴らしい映画でした"])["unusual"]
    assert list(marks) == [""] * 5 + ["unlike the sources"]
    assert "The texts are unlike the sources' in 1 of 6 rows" in caplog.text


def test_the_training_texts_themselves_are_like_the_sources(exported):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"text": [" ".join(map(str, rng.zipf(1.2, 15))) for _ in range(600)]})
    model = exported(table, {"name": "text"}, method="bag_of_words")
    assert "unusual" not in predict(model, table[:400])


def test_a_tables_texts_are_checked_beside_its_columns(exported):
    rng = np.random.default_rng(0)
    table = draw(rng, 600)[["age"]]
    table["note"] = [" ".join(rng.choice(["good", "bad", "very", "ill"], 12)) for _ in range(600)]
    model = exported(table, {"name": "table", "text_columns": ["note"]}, method="bag_of_words")
    assert "unusual" not in predict(model, table[400:])
    new = pd.DataFrame(
        {"age": [30, 480], "note": ["これは素晴らしい映画でした", table["note"][500]]}
    )
    assert list(predict(model, new)["unusual"]) == ["unlike the sources", "age out of range"]


def test_images_unlike_the_sources_are_marked(train, digits, tmp_path):
    store = train(digits())
    target = store.study("study").cells[0].targets[0]
    export(store.location, method="erm", target=target, out=tmp_path / "model")
    examples = DATASETS["rotated_digits"](objects=100, image_size=8).load(0)
    sources = examples.table["domain"].astype(str).isin(store.study("study").cells[0].sources)
    images = examples.inputs.pixels[sources][::9, 0]
    assert "unusual" not in predict(tmp_path / "model", list(images))
    assert set(predict(tmp_path / "model", list(255 - images))["unusual"]) == {"unlike the sources"}
