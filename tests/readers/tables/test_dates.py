import datetime

import numpy as np
import pandas as pd
import pytest

from dgbench.datasets.own_data import FeatureTable
from dgbench.harness.core import InputError

START = datetime.datetime(1970, 1, 1)
MOMENTS = [START + datetime.timedelta(days=day, hours=15.5) for day in range(18_000, 19_000, 23)]


@pytest.fixture
def read(tmp_path):
    def go(cells, name="t.csv", **settings):
        frame = pd.DataFrame({"seen": cells, "label": "a", "domain": "d"})
        (frame.to_csv if name == "t.csv" else frame.to_parquet)(tmp_path / name, index=False)
        return FeatureTable(path=tmp_path / name, **settings).load(0).inputs.frame["seen"].tolist()

    return go


DAYS = (
    "%Y-%m-%d|%Y/%m/%d|%d/%m/%Y|%m/%d/%Y|%d.%m.%Y|%d/%m/%y|%m/%d/%y|%d-%b-%y|%d%b%Y|%A, %B %d, %Y"
)
TIMES = "%Y-%m-%dT%H:%M:%SZ|%Y-%m-%d %H:%M:%S.%f|%m/%d/%Y %I:%M %p|%a, %d %b %Y %H:%M:%S GMT"


@pytest.mark.parametrize("form", [*DAYS.split("|"), *TIMES.split("|")])
def test_a_date_is_its_days_since_1970(form, read):
    expected = np.arange(18_000, 19_000, 23) + (15.5 / 24 if "%M" in form else 0)
    found = read([*(moment.strftime(form) for moment in MOMENTS), "NA", ""])
    assert found == pytest.approx([*expected, np.nan, np.nan], abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(
    ("cell", "days"),
    [
        *((cell, 33) for cell in ("1970_02_03", "1970 2 3", "1970年2月3日", "1970-W06-2")),
        *((cell, 90) for cell in ("1970Q2", "Q2 1970")),
        ("1970-W02", 4),
        ("6:00 PM", 0.75),
    ],
)
def test_rarer_forms_are_times_too(cell, days, read):
    assert read([cell, ""]) == pytest.approx([days, np.nan], nan_ok=True)


def test_zones_are_told_apart(read):
    cells = [
        "1970-01-02T06:00+06:00",
        "1970-01-02 00:00",
        "1970-01-01T18:00:00-0600",
        "Jan 2nd 1970",
    ]
    assert read(cells) == [1] * 4


def test_parquet_has_its_own_types(read):
    stamps = pd.to_datetime(["1970-01-03 12:00"], utc=True)
    assert read(stamps.tz_convert("Asia/Tokyo"), "t.parquet") == [2.5]
    assert read(stamps.tz_localize(None), "t.parquet") == [2.5]
    assert read(stamps.date, "t.parquet") == [2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/01/1970", "01/02/1970"], r"'01/02/1970' .*line 3.*`date_order: dmy`"),
        (["13/01/1970", "01/13/1970"], r"'01/13/1970' .*line 3"),
        (["1970-01-01", "1970-02-30"], r"'1970-02-30' .*line 3"),
        (["1970-01-01", "1970-01-02", "soon"], r"'soon' .*line 4.*`missing`"),
        (["1970-01-01 25:00", "1970-01-02"], r"25:00' .*line 2"),
        (["12/25/54"], "either century"),
    ],
)
def test_a_doubtful_date_is_refused(cells, message, read):
    with pytest.raises(InputError, match=message):
        read(cells)


def test_settings_settle_the_doubt(read):
    assert read(["01/02/1970"], date_order="dmy") == [31]
    assert read(["01/02/1970"], date_order="mdy") == [1]
    assert read(["May 1970"], categorical_columns=["seen"]) == ["May 1970"]
    assert read(["May", "June"]) == ["May", "June"]
