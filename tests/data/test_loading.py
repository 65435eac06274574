from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from dgbench.harness.core import Dataset, Examples, ImageArray, ImageFiles, InputError, Rows, Texts
from dgbench.harness.data.loading import fingerprint, forget_examples, load_examples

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
