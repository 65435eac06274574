"""A few rows to predict are read as the training table was, though they show less."""

from types import SimpleNamespace

import numpy as np
import pytest

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.core import InputError
from dgbench.harness.data.encoding import RowEncoder
from dgbench.harness.data.inputs.rows import read_rows

GERMAN = "x;y;label;domain\n0,5;1;a;d\n1.200,25;2;b;d\n"
ENGLISH = "x;y;label;domain\n0.5;1;a;d\n1,200.25;2;b;d\n"
QUOTED = 'x,y,label,domain\n"0,5",1,a,d\n'
DATED = "x,y,label,domain\n13/01/1970,1,a,d\n"


@pytest.fixture
def read(tmp_path):
    def go(training, new, name="new.csv"):
        (tmp_path / "t.csv").write_text(training)
        (tmp_path / name).write_text(new)
        rows = FeatureTable(path=tmp_path / "t.csv").load(0).inputs
        encoder = RowEncoder.fit(rows, np.arange(len(rows.frame))).model_dump()
        card = SimpleNamespace(
            preprocessing={"encoder": encoder, "read_options": rows.read_options}
        )
        return read_rows(card, tmp_path / name, None).frame.iloc[0].tolist()

    return go


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (GERMAN, "x;y\n1,250;1.250\n", [1.25, 1250]),
        (GERMAN, "x\ty\n1.250\t3\n", [1250, 3]),
        (ENGLISH, "x;y\n1,250;1.250\n", [1250, 1.25]),
        (QUOTED, "x,y\n1.250,3\n", [1250, 3]),
        (DATED, "x,y\n01/02/1970,3\n", [31, 3]),
        (DATED, "x,y\n1970-01-02,3\n", [1, 3]),
        # These show that they were saved another way.
        (GERMAN, "x,y\n1.250,3\n", [1.25, 3]),
        (ENGLISH, "x;y\n0,5;1.200,5\n", [0.5, 1200.5]),
    ],
)
def test_marks_and_dates_mean_what_they_did_in_training(training, new, expected, read):
    assert read(training, new) == expected


def test_a_number_in_json_has_a_point(read):
    assert read(GERMAN, '{"x": 1.250, "y": 3}', "new.jsonl") == [1.25, 3]


def test_a_file_that_contradicts_training_is_not_guessed_at(read):
    with pytest.raises(InputError, match=r"'1,250'.*two ways"):
        read(ENGLISH, "x;y\n0,5;1,250\n")
    with pytest.raises(InputError, match="`date_order`"):
        read(DATED, "x,y\n01/13/1970,3\n")
