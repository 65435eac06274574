from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.core import Dataset, Examples, ImageArray, ImageFiles, InputError, Rows, Texts
from dgbench.harness.core.errors import ChangedInput
from dgbench.harness.core.hashing import digest
from dgbench.harness.data.check.report import inspect_data
from dgbench.harness.data.digests import frame_digest
from dgbench.harness.data.encoding import RowEncoder
from dgbench.harness.data.loading import (
    example_names,
    fingerprint,
    forget_examples,
    load_examples,
    load_verified,
)
from dgbench.harness.readers.tables import threads

TABLE = pd.DataFrame({"domain": ["NA", "007", "007"], "label": [1, 2, 1]}, index=[9, 9, 4])
ROWS = Rows(pd.DataFrame({"x": [1.0, np.nan, 3.0], "kind": ["a", None, "b"]}))


def giving(examples, **settings):
    class Given(Dataset):
        place: Path | None = None
        places: dict[str, Path] | None = None
        level: int = 1

        def load(self, seed):
            return examples

    return Given(**settings)


def test_the_table_gets_one_form():
    given = TABLE.assign(split=["Training", " dev ", ""], object=["x", None, 7], extra=1)
    table = load_examples(giving(Examples(given, ROWS)), 0).table
    assert table.index.equals(pd.RangeIndex(3))
    assert table.to_dict("list") == {
        "domain": ["NA", "007", "007"],
        "label": ["1", "2", "1"],
        "object": ["x", None, "7"],
        "split": ["train", "validation", None],
        **{name: [None] * 3 for name in ("split_group", "origin", "content")},
    }


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ((TABLE, ROWS), "must return Examples"),
        (Examples({"domain": []}, ROWS), "must be a pandas DataFrame, not dict"),
        (Examples(TABLE.rename(columns={"label": "Labels"}), ROWS), "no column 'label'.*'Labels'"),
        (Examples(TABLE[:2], ROWS), "2 rows, but there are 3 inputs"),
        (Examples(TABLE[:0], ROWS), "no rows"),
        (Examples(TABLE, np.zeros((3, 2))), "ImageArray, ImageFiles, Rows or Texts, not ndarray"),
        (Examples(TABLE, Rows(np.zeros((3, 2)))), "DataFrame, not ndarray"),
        (Examples(TABLE, ImageArray(np.zeros((3, 1, 8, 8)))), "uint8.*not float64"),
        (Examples(TABLE, ImageArray(np.zeros((3, 8, 8, 3), "u1"))), r"not \(3, 8, 8, 3\)"),
        (Examples(TABLE, ImageFiles([Path("a")] * 3, (8, 8))), "`size` must be"),
        (Examples(TABLE, ImageFiles(iter([]), 8)), "`paths` must be a list"),
        (Examples(TABLE, Texts(pd.DataFrame(np.eye(3)))), "one or two columns"),
    ],
)
def test_a_broken_contract_is_explained(examples, message):
    with pytest.raises(InputError, match=rf"(?s)Given\.load breaks.*{message}"):
        load_examples(giving(examples), 0)


def test_every_bad_row_is_listed():
    table = TABLE.assign(label=[None, "a", "b"], split=["train", "tset", None])
    table["origin"] = ["row 2", "row 3", None]
    with pytest.raises(InputError) as error:
        load_examples(giving(Examples(table, Rows(pd.DataFrame({"x": [0, 0, np.inf]})))), 0)
    assert str(error.value).splitlines()[1:] == [
        "  row 2: the label is missing",
        "  row 3: the split 'tset' is not train, validation or test",
        "  example 2: 'x' is infinite",
    ]


@pytest.mark.parametrize(("is_generated", "expected"), [(False, [0, 0]), (True, [0, 1, 0, 0])])
def test_examples_are_loaded_again_only_when_they_may_differ(is_generated, expected):
    seeds = []

    class Counted(Dataset):
        generated: ClassVar[bool] = is_generated

        def load(self, seed):
            seeds.append(seed)
            return Examples(TABLE, ROWS)

    for dataset, seed in [(Counted(), 0), (Counted(), 1), (Counted(targets="NA"), 0)] * 2:
        load_examples(dataset, seed)
    forget_examples()
    load_examples(Counted(), 0)
    assert seeds == expected


def test_the_fingerprint_follows_content_and_settings_alone():
    def mark(table=TABLE, inputs=ROWS, **settings):
        return fingerprint(giving(Examples(table, inputs), **settings))

    same = {
        mark(),
        mark(level=1),
        mark(place="/a", places={"b": "/b"}),
        mark(sources=["007"], targets=["NA"]),
        mark(targets={"folds": 2}, validation_domains=["NA"]),
        mark(TABLE.assign(origin="/somewhere")),
        mark(inputs=Rows(ROWS.frame.astype({"x": "Int64", "kind": "category"}))),
    }
    others = [
        mark(level=2),
        mark(augment={"flip": True}),
        mark(TABLE.assign(label=[1, 2, 2])),
        mark(TABLE.assign(split="train")),
        mark(inputs=Rows(ROWS.frame.fillna({"x": 0}))),
        mark(inputs=Rows(ROWS.frame, standardize=False)),
        mark(inputs=ImageArray(np.zeros((3, 1, 2, 2), "u1"))),
        mark(inputs=ImageArray(np.ones((3, 1, 2, 2), "u1"))),
    ]
    assert len(same) == 1 and len({*same, *others}) == 1 + len(others)


def test_a_plugins_regression_labels_become_floats():
    def labels(given):
        dataset = giving(Examples(TABLE.assign(label=given), ROWS), task="regression")
        return load_examples(dataset, 0).table["label"]

    for given in ([1, 2, 30], ["1", " 2.0", "3e1"]):
        pd.testing.assert_series_equal(labels(given), pd.Series([1.0, 2, 30], name="label"))
    for given, message in [(["1", "x", "3"], "'x' .example 1"), ([1, np.nan, 3], "is missing")]:
        with pytest.raises(InputError, match=message):
            labels(given)


def test_examples_are_named_without_their_shared_folders():
    files = ImageFiles([Path("/d/art/a.png"), Path("/d/arts/a.png")], 8)
    assert example_names(Examples(TABLE, files)).tolist() == ["art/a.png", "arts/a.png"]
    examples = load_examples(giving(Examples(TABLE.assign(origin=["a/b", None, ""]), ROWS)), 0)
    assert example_names(examples).tolist() == ["a/b", "example 1", "example 2"]


@pytest.mark.parametrize("is_generated", [False, True])
@pytest.mark.parametrize("has_digest", [False, True])
def test_a_worker_verifies_each_load_once_and_never_keeps_other_data(
    tmp_path, is_generated, has_digest
):
    file, loads = tmp_path / "value", []

    class FromFile(Dataset):
        generated: ClassVar[bool] = is_generated

        def content_digest(self):
            return file.read_text() if has_digest else None

        def load(self, seed):
            loads.append(seed)
            drawn = seed + len(self.targets) if is_generated else 0
            pixels = np.full((3, 1, 1, 2), [int(file.read_text()), drawn], "u1")
            return Examples(TABLE, ImageArray(pixels))

    def planned(value):
        file.write_text(value)
        forget_examples()
        return fingerprint(FromFile())

    def value(expected):
        settled, written = FromFile(sources=["007"], targets=["NA"]), {"targets": "each"}
        examples = load_verified(settled, 3, expected, written | {"sources": None})
        return examples.inputs.pixels[0, 0, 0, 0]

    first, second = planned("1"), planned("2")
    forget_examples()
    with pytest.raises(ChangedInput):
        value(first)
    file.write_text("1")
    assert value(first) == 1
    file.write_text("2")
    loads.clear()
    assert value(first) == 1 and not loads  # the copy in memory is still the right one
    assert value(second) == 2
    file.unlink()
    with pytest.raises(ChangedInput):
        value(first)


@pytest.mark.parametrize("texts", [["a", None, 'é"\n', "a"], [None] * 3, ["a"], []])
def test_a_column_of_texts_has_the_digest_of_their_list(texts):
    frame = pd.DataFrame({"x": pd.Series(texts, dtype=object)})
    assert frame_digest(frame) == digest([["x", digest(texts)]])


def test_threads_change_neither_a_table_nor_what_is_said_of_it(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 8))).add_prefix("x")
    table.iloc[:30, :5] = -9999
    table = table.assign(domain=rng.choice(["a", "b"], 300), label=rng.integers(2, size=300))
    pd.concat([table, table[40:80].assign(x7=0.5)]).to_csv(tmp_path / "good.csv", index=False)
    table.astype(str).replace("-9999.0", "oops").to_csv(tmp_path / "bad.csv", index=False)
    good, bad = (FeatureTable(path=tmp_path / f"{name}.csv") for name in ("good", "bad"))
    monkeypatch.setattr(pa, "cpu_count", lambda: 4)

    def seen():
        forget_examples()
        examples = load_examples(good, 0)
        encoder = RowEncoder.fit(examples.inputs, rows := np.arange(340))
        encoded = encoder.stored(examples.inputs.frame)(rows).tolist()
        said = inspect_data(good).warnings, inspect_data(bad).errors
        assert all(said)
        return said, fingerprint(good), examples.table["copy_of"].tolist(), encoded

    alone = seen()
    monkeypatch.setattr(threads, "FEWEST_ROWS", 0)
    assert seen() == alone
