import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import zscore

from dgbench.harness.core import InputError, Rows
from dgbench.harness.data.encoding import RowEncoder
from dgbench.harness.data.inputs.rows import RowInputs
from dgbench.harness.data.outliers import SAMPLE, ranked

FRAME = pd.DataFrame(
    {
        "age": [1, 3, np.nan, 1000],
        "job": ["cook", "nurse", None, "pilot"],
        "constant": [0.1, 0.1, 0.1, 5],
        "empty": [np.nan, np.nan, np.nan, 5],
    }
)
TRAIN = np.arange(3)


def inputs_of(encoder, frame):
    saved, shape = {"encoder": encoder.model_dump()}, [len(encoder.inputs)]
    convert = RowInputs.converter(shape, saved, torch.device("cpu"))
    return convert(torch.from_numpy(encoder.stored(frame)(np.arange(len(frame))))).numpy()


def test_everything_is_fitted_on_the_training_rows():
    encoder = RowEncoder.fit(Rows(FRAME), TRAIN)
    unit = 1.5**0.5  # 1, 3 and the imputed 2 have a variance of 2/3
    expected = [[-unit, 1, 0, 0, 0], [unit, 0, 1, 0, 0], [0] * 5, [0] * 5]
    np.testing.assert_allclose(inputs_of(encoder, FRAME), expected, rtol=1e-6)
    assert [c.name for c in encoder.inputs] == ["age", "job", "job", "constant", "empty"]


def test_a_stored_encoder_finds_columns_by_name():
    encoder = RowEncoder.fit(Rows(FRAME), TRAIN)
    stored = RowEncoder.model_validate_json(encoder.model_dump_json())
    np.testing.assert_array_equal(inputs_of(stored, FRAME.iloc[:, ::-1]), inputs_of(encoder, FRAME))


def test_without_standardizing_numbers_pass_unchanged():
    values = np.random.default_rng(0).normal(size=(9, 2)).astype(np.float32)
    rows = Rows(pd.DataFrame(values), standardize=False)
    np.testing.assert_array_equal(inputs_of(RowEncoder.fit(rows, TRAIN), rows.frame), values)


def test_an_id_column_is_refused():
    rows = Rows(pd.DataFrame({"patient": [f"p{i}" for i in range(1001)]}))
    with pytest.raises(InputError, match=r"'patient' has 1,001 categories.*drop_columns"):
        RowEncoder.fit(rows, np.arange(1001))


def test_raw_inputs_keep_gaps_and_number_the_categories():
    fitted = RowEncoder.fit(Rows(FRAME.astype({"job": "category"})), TRAIN, raw=True)
    encoder, nan = RowEncoder.model_validate_json(fitted.model_dump_json()), np.nan
    expected = [[1, 0, 0.1, nan], [3, 1, 0.1, nan], [nan, nan, 0.1, nan], [1000, nan, 5, 5]]
    np.testing.assert_array_equal(inputs_of(encoder, FRAME), np.float32(expected))
    assert [c.name for c in encoder.inputs] == list(FRAME)


NORMAL = np.random.default_rng(0).normal(size=400)
SHAPES = {
    "normal": NORMAL,
    "skewed": np.exp(2 * NORMAL),
    "0/1": 1.0 * (NORMAL > 0),
    "rare 1": 1.0 * (NORMAL > 1.7),
    "mostly 0": np.where(NORMAL > 1, NORMAL, 0),
}


def encoded(values, new=None):
    frame = pd.DataFrame({"x": values})
    encoder = RowEncoder.fit(Rows(frame), np.arange(len(frame)))
    return inputs_of(encoder, frame if new is None else pd.DataFrame({"x": new}))


def test_an_ordinary_column_gets_its_z_scores():
    np.testing.assert_allclose(encoded(NORMAL)[:, 0], zscore(NORMAL), atol=1e-6)


@pytest.mark.parametrize("values", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize(("unit", "offset"), [(1e-18, 0), (1e9, 0), (1000, 1.7e12), (1, -273.15)])
def test_unit_and_offset_change_no_input(values, unit, offset):
    np.testing.assert_allclose(encoded(values * unit + offset), encoded(values), atol=1e-4)


@pytest.mark.parametrize("values", SHAPES.values(), ids=SHAPES)
def test_wild_cells_leave_the_other_inputs_as_they_were(values):
    found = encoded(np.append(values, [-4e4, 1e5, 3e7, 1e12, 1e30]))
    np.testing.assert_allclose(found[:400, 0], encoded(values)[:, 0], atol=0.05)
    assert np.abs(found).max() < 12


@pytest.mark.parametrize("code", [-9999, 999, -99.9, 99999, -32768, 1e20])
@pytest.mark.parametrize("count", [1, 12, 900])
def test_a_code_is_an_empty_cell(code, count):
    coded, empty = (encoded(np.append(NORMAL, [cell] * count)) for cell in (code, np.nan))
    np.testing.assert_array_equal(coded[:, 0], empty[:, 0])
    assert coded[-1, 1:].tolist() == [1] * (count == 900)  # a common one keeps its meaning
    assert encoded(NORMAL, [code]) == encoded(NORMAL, [np.nan])


@pytest.mark.parametrize("values", [[0, 0, 0, 9999], [5, 20, 49, 99, 300, 999], range(-20, 100)])
def test_nines_among_their_like_are_numbers(values):
    found = encoded(np.array(values, float))
    assert len(np.unique(found, axis=0)) == len(set(values))


@pytest.mark.parametrize("pair", [(0.3, 0.1 + 0.2), (0.3, np.float32(0.3)), (0, 0.1 + 0.2 - 0.3)])
def test_rounding_is_no_scale_for_other_values(pair):
    assert np.abs(encoded(np.array(pair * 50, float), [0.4])).max() < 1e-6


@pytest.mark.parametrize("wild", [[], [1e9, -4e6]])
def test_a_shifted_domain_keeps_its_z_scores(wild):
    area, shifted = np.linspace(40, 100, 401), np.array([-50, 130, 180, 500])
    expected = (shifted - 70) / area.std()
    np.testing.assert_allclose(encoded(np.append(area, wild), shifted)[:, 0], expected, rtol=1e-5)


@pytest.mark.parametrize(("code", "count"), [(-12345, 170), (12345, 40), (-500, 900)])
def test_a_common_far_value_is_a_code(code, count):
    coded, empty = (encoded(np.append(NORMAL, [cell] * count)) for cell in (code, np.nan))
    np.testing.assert_array_equal(coded, np.column_stack([empty, [0] * 400 + [1] * count]))


def test_real_outliers_keep_a_linear_law():
    values = SHAPES["skewed"]
    design = np.column_stack([np.ones(400), encoded(values)])
    weights = np.linalg.lstsq(design, values, rcond=None)[0]
    np.testing.assert_allclose(design @ weights, values, atol=1e-3)
    beyond = [5 * values.max()]
    np.testing.assert_allclose(np.append(1, encoded(values, beyond)) @ weights, beyond, rtol=1e-4)


def test_a_released_encoder_gives_what_it_gave():
    columns = [
        {"kind": "numeric", "name": "x", "fill": 1, "shift": 2, "scale": 0.5},
        {"kind": "categorical", "name": "c", "categories": ["no", "yes"]},
    ]
    frame = pd.DataFrame({"x": [-9999, np.nan, 2**24 + 1], "c": ["yes", "Yes", "no"]})
    expected = np.float32([[-5000.5, 0, 1], [-0.5, 0, 0], [(2**24 - 1) / 2, 1, 0]])
    np.testing.assert_array_equal(inputs_of(RowEncoder(columns=columns), frame), expected)
    raw = inputs_of(RowEncoder(columns=columns, raw=True), frame)
    np.testing.assert_array_equal(raw, [[-9999, 1], [np.nan, np.nan], [2**24, 0]])


def test_spellings_are_one_category_unless_case_is_all_that_they_have():
    found = encoded(["yes", "Yes ", "no", "No"], ["YES", "yes", "NO", "Y"])
    assert found.tolist() == [[0, 1], [0, 1], [1, 0], [0, 0]]
    assert encoded(["AA", "Aa"], ["Aa ", "AA", "aa"]).tolist() == [[0, 1], [1, 0], [0, 0]]


def test_a_column_of_categories_is_stored_as_one_number_or_as_none():
    frame = FRAME[["job"]].assign(unknown=[None, None, None, "new"], age=[1, 3, 2, 2])
    encoder = RowEncoder.fit(Rows(frame, standardize=False), TRAIN)
    assert encoder.stored(frame)(TRAIN).shape == (3, 2)
    assert inputs_of(encoder, frame).tolist() == [[1, 0, 1], [0, 1, 3], [0, 0, 2], [0, 0, 2]]


@pytest.mark.parametrize("kind", ["normal", "few values", "sorted", "in step with the sample"])
def test_a_long_columns_quantiles_are_exact(kind):
    rng, n = np.random.default_rng(0), 10 * SAMPLE
    values = {
        "normal": rng.normal(size=n),
        "few values": rng.integers(3, size=n).astype(float),
        "sorted": np.arange(n, dtype=float),
        "in step with the sample": np.arange(n) % 10 + rng.random(n),
    }[kind]
    for places in [0], [n // 2 - 1, n // 2], [n * 9 // 10], [n - 1]:
        assert ranked(values, places).tolist() == np.sort(values)[places].tolist()


def test_an_encoder_is_kept_only_for_the_same_rows_and_split():
    def fill(rows, train):
        encoded = RowInputs(rows).encode(train, None, False, 1)
        return encoded.preprocessing["encoder"]["columns"][0]["fill"]

    rows, others = (Rows(pd.DataFrame({"x": np.arange(6.0) * unit})) for unit in (1, 10))
    early, late = np.arange(3), np.arange(3, 6)
    asked = (rows, early), (rows, early), (rows, late), (others, late)
    assert [fill(*one) for one in asked] == [1, 1, 4, 40]
