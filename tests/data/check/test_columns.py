import numpy as np
import pandas as pd
import pytest

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.core import Dataset, Examples, Rows
from dgbench.harness.data.check.report import inspect_data


@pytest.fixture
def table():
    """Rows 200 to 299 are domain c."""
    rng = np.random.default_rng(0)
    columns = {"level": rng.normal(size=300), "answer": rng.choice(["yes", "no"], 300)}
    labels = rng.integers(2, size=300)
    return pd.DataFrame({"domain": np.repeat(list("abc"), 100), "label": labels, **columns})


def inspect(table, **settings):
    class Given(Dataset):
        def load(self, seed):
            return Examples(table, Rows(table.drop(columns=["domain", "label"])))

    return inspect_data(Given(**settings))


@pytest.mark.parametrize("targets", ["each", ["c"], {"folds": 2}])
@pytest.mark.parametrize(
    ("rows", "column", "value", "expected"),
    [
        ([3, 250], "level", -9999, "'level' has -9999 in 2 rows (such as example 3), a code"),
        ([250], "level", 4e7, "'level' has 40000000 in 1 row (example 250), far from"),
        (slice(200, None), "level", np.nan, "'level' is missing in 100 of the 100 rows of 'c'"),
        (slice(200, None), "answer", None, "'answer' is missing in 100 of the 100 rows of 'c'"),
        (slice(260, None), "answer", "Y", "'answer' has 'Y' in 40 rows of 'c'"),
        (slice(260, None), "answer", "YES", "'answer' has 'YES' in another spelling"),
    ],
)
def test_the_column_and_its_values_are_named(table, targets, rows, column, value, expected):
    table.loc[rows, column] = value
    assert any(expected in warning for warning in inspect(table, targets=targets).warnings)


def test_what_only_a_source_has_or_lacks_is_no_finding(table):
    table.loc[200:, ["level", "answer"]] = np.nan, "Y"
    assert inspect(table, targets=["a"]).warnings == []


def test_a_measurement_that_is_0_in_a_whole_domain_is_named_and_a_domains_own_number_is_not(table):
    table["level"] += 10
    table.loc[200:, "level"] = 0
    for targets in "each", ["a"]:
        assert (
            "'level' is 0 in 100 of the 100 rows of 'c'"
            in inspect(table, targets=targets).warnings[0]
        )
    table["domain"] = table["level"] = np.repeat(range(30), 10)
    assert not any("'level'" in warning for warning in inspect(table).warnings)


def test_a_column_that_training_cannot_use_is_named(table):
    table["dose"] = [0.3, 0.1 + 0.2] * 100 + [0.4] * 100
    (warning,) = inspect(table, targets=["c"]).warnings
    assert "'dose' is constant in the sources" in warning and "0.4 in 100 rows" in warning


@pytest.mark.parametrize("targets", ["each", ["c"]])
def test_a_domain_on_another_scale_is_named_and_a_shifted_one_is_not(table, targets):
    table.loc[200:, "level"] += 15
    assert inspect(table, targets=targets).warnings == []
    table.loc[200:, "level"] *= 1000
    (warning,) = inspect(table, targets=targets).warnings
    assert "'level' lies so far from training in 'c' that" in warning


def test_skew_gaps_and_rare_categories_in_many_domains_are_no_finding():
    rng = np.random.default_rng(0)
    columns = {
        "domain": rng.integers(100, size=4000),
        "label": rng.lognormal(size=4000),
        "income": np.where(rng.random(4000) < 0.8, np.nan, rng.lognormal(size=4000)),
        "job": rng.zipf(2, 4000).astype(str),
    }
    assert inspect(pd.DataFrame(columns), task="regression").warnings == []


def test_a_placeholder_date_is_shown_as_a_date(table, tmp_path):
    days = [*pd.date_range("2020-01-01", periods=299).strftime("%Y-%m-%d"), "9999-12-31"]
    table.assign(ends=np.random.default_rng(0).permutation(days)).to_csv(tmp_path / "t.csv")
    warnings = inspect_data(FeatureTable(path=tmp_path / "t.csv")).warnings
    assert any("'ends' has 9999-12-31 in 1 row" in warning for warning in warnings)


def test_many_columns_share_a_message(table):
    table.loc[3, "level"] = 999
    (warning,) = inspect(table.assign(**dict.fromkeys("vwxyz", table["level"]))).warnings
    assert warning.startswith("Codes for a missing value, in the columns 'level', 'v', 'w'")


def test_a_regression_refuses_a_code_and_names_an_outlier(table):
    table["label"] = np.random.default_rng(1).normal(size=300)
    table.loc[7, "label"] = -9999
    (error,) = inspect(table, task="regression").errors
    assert "-9999 in 1 row (example 7)" in error and "`missing_labels`" in error
    table.loc[[7, 9], "label"] = 3e9, 1e12
    (error,) = inspect(table, task="regression").errors
    assert "is 1e+12, 3000000000 in 2 rows (such as example 9)" in error
    table.loc[[7, 9], "label"] = 512, 0
    report = inspect(table, task="regression")
    assert report.errors == [] and "The label is 512" in report.warnings[0]
