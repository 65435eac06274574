"""Dates and times as numbers: days since the start of 1970, in UTC."""

import re
from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.tables.columns import (
    HEAD,
    NOT_AVAILABLE,
    Cells,
    is_one_of,
    whole_numbers,
)
from dgbench.harness.readers.tables.distinct_cells import Spellings, some_cells
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = f"(?:{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
DAY, YEAR, GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)", "[-/., ]*"
DATES = (
    r"\d{4}[-/._ ]\d\d?[-/._ ]\d\d?|\d{4}[-/]\d\d?|\d\d?[-/]\d{4}|\d\d?[_ ]\d\d?[_ ]\d{4}",
    r"\d{4}[年년] ?\d\d?[月월](?: ?\d\d?[日일])?",
    r"\d{4}[-/_ ]?(?:q[1-4]|w\d\d(?:-[1-7])?)|q[1-4][-/_ ]?\d{4}",  # quarters and ISO weeks
    rf"\d\d?[-/]\d\d?[-/]{YEAR}|\d\d?\. ?\d\d?\. ?{YEAR}",
    rf"{DAY}{GAP}{MONTH}{GAP}{YEAR}|{MONTH}{GAP}{DAY}[-/., ]+{YEAR}",
    rf"{MONTH}{GAP}\d{{4}}|\d{{4}}{GAP}{MONTH}(?:{GAP}{DAY})?",
)
WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?))?"
DATE = f"{WEEKDAY}(?P<date>{'|'.join(DATES)})"
MOMENT = rf"^(?:{DATE})?(?:(?:^|[t:_]|,? +(?:at )?)(?P<clock>{CLOCK}))?$"

PLAIN = ("%Y %m %d", "%Y %m", "%m %Y", "%d M%m %Y", "%d M%m %y", "M%m %d %Y", "M%m %d %y")
PLAIN_FORMATS = (*PLAIN, "M%m %Y", "%Y M%m %d", "%Y M%m", "%G W%V %u")  # M7 stands for July's name
ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
GAPS = (*NOT_AVAILABLE, "nat")
Period = Literal["year", "quarter", "month"]
PERIODS = {"year": "%Y", "quarter": "%Y-Q%q", "month": "%Y-%m"}
EITHER_CENTURY = range(2030, 2069)  # spreadsheets take 30 for 1930, and programs for 2030
EPOCH, ONE_DAY = pd.Timestamp(0, unit="s", tz="UTC"), pd.Timedelta(days=1)


def holds_dates(table: TableFile, column: str) -> bool:
    """Whether most of its values are written as dates; a stray word must not make categories."""
    stored = table.frame[column_key(column)]
    if stored.dtype.kind not in "OU":
        return stored.dtype.kind == "M"
    # One by one, as a slice with a step would copy the whole column.
    spread = (stored.array[row] for row in range(0, len(stored), len(stored) // HEAD + 1))
    cells = [cell for cell in (str(one).strip().lower() for one in spread) if cell not in GAPS]
    if len(cells) < HEAD // 10:
        cells = _filled(table.spellings(column).cells, ()).dropna().str.lower().tolist()
    distinct = {*cells} - {one.lower() for one in table.format.missing}
    return 2 * sum(bool(re.match(MOMENT, cell)) for cell in distinct) > len(distinct)


def days(table: TableFile, column: str) -> "pd.Series[float]":
    """NaN where a date is missing. A time without a zone is taken as UTC."""
    stored = table.frame[column_key(column)]
    if table.files:  # each has its own order of day and month
        joined = np.concatenate([days(file, column) for file in table.files])
        return pd.Series(joined, stored.index, name=stored.name)
    if stored.dtype.kind == "M" and not table.format.missing:
        return _since_epoch(pd.to_datetime(stored, utc=True))
    written = table.spellings(column)
    cells = _filled(written.cells, table.format.missing)
    parts = pc.extract_regex(pa.array(cells.str.lower().array), MOMENT).flatten()
    dates, clocks = (
        Spellings.of(part.fill_null("").to_pandas().set_axis(cells.index)) for part in parts
    )
    readings = _readings(dates.cells, table.format.date_order)
    order = max(readings, key=lambda order: readings[order].count())
    times = "1970-01-01 " + clocks.cells.str.replace(",", ".").str.upper()
    hours = _since_epoch(pd.to_datetime(times, format="mixed", utc=True, errors="coerce"))
    values = dates.spread(_since_epoch(readings[order])) + clocks.spread(hours).to_numpy()
    if (dates.cells == "").all():  # times of day alone
        values = clocks.spread(hours.mask(clocks.cells == ""))
    if len(stray := cells[cells.notna() & values.isna()]):
        raise InputError(
            f"Column '{column}' holds dates, but has {some_cells(stray)}. Write a date such as "
            "2024-12-31 there, and keep to one `date_order`. List the value in `missing` if it "
            "stands for none, or else the column in `categorical_columns`."
        )
    most = readings[order].count()
    fitting = {name: one for name, one in readings.items() if one.count() == most}
    for other, reading in fitting.items():
        if (differs := reading.notna() & (reading != readings[order])).any():
            raise InputError(
                f"Column '{column}' has {some_cells(cells[dates.spread(differs)].iloc[:1])}, which "
                f"can be read in two ways. Give the order of day, month and year, as "
                f"`date_order: {order}` or `date_order: {other}`."
            )
    doubtful = readings[order].dt.year.isin(EITHER_CENTURY) & ~dates.cells.str.contains(r"\d{4}")
    if doubtful.any():
        raise InputError(
            f"Column '{column}' has {some_cells(cells[dates.spread(doubtful)].iloc[:1])}, which "
            "may be of either century. Write the years with four digits."
        )
    if len(fitting) == 1:
        table.notations[column] = order
    return written.spread(values)


def periods(table: TableFile, column: str, period: Period) -> Cells:
    """Each date's year, quarter or month: 2020, 2020-Q1 or 2020-03. NaN where it is missing."""
    if not holds_dates(table, column):
        written = table.spellings(column)
        cells = whole_numbers(_filled(written.cells, ()))
        spelt = cells.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
        if period == "year":
            spelt = spelt.str.replace(r"^(\d{4})$", r"\1-01-01", regex=True)
        if not spelt.str.contains("^[0-9]{4}-", na=False).any():
            raise InputError(
                f"`period: {period}` needs dates, and column '{column}' has {some_cells(cells[:1])}"
                ". Name a column of dates in `domain_column`, or remove `period`."
            )
        table = TableFile(written.spread(spelt).to_frame(column), table.format, [], [])
    codes, distinct = pd.factorize(np.floor(days(table, column).to_numpy()))
    spans = pd.DatetimeIndex(distinct.astype("datetime64[D]")).to_period(period[0].upper())
    names = pd.Series([*spans.strftime(PERIODS[period]), None], dtype=str)
    return names.take(codes).set_axis(table.frame.index)


def _filled(cells: Cells, missing: Sequence[str]) -> Cells:
    return cells.mask(cells.str.lower().isin(GAPS) | is_one_of(cells, missing))


def _readings(dates: Cells, given: str | None) -> dict[str, "pd.Series[pd.Timestamp]"]:
    """The dates in each order that they may have, with NaT where one does not fit it."""
    fields = dates.str.replace(r"(\d)(?:st|nd|rd|th)", r"\1", regex=True)
    for number, name in enumerate(MONTHS, 1):
        fields = fields.str.replace(f"{name}[a-z]*", f" M{number} ", regex=True)
    for quarter in range(4):
        fields = fields.str.replace(f"q{quarter + 1}", f" M{3 * quarter + 1} ")
    fields = fields.str.replace(r"(w\d\d)$", r"\1-1", regex=True).str.replace("w", " W")
    fields = fields.str.replace("[-/.,_ 年月日년월일]+", " ", regex=True).str.strip()
    orders = [given] if given else list(ORDERS)
    # 28/07/22 could be in 2028, but not among many such years with a few days of the month.
    if not given and fields.str[:2].nunique() > fields.str[-2:].nunique():
        orders.remove("ymd")

    def read(formats: Sequence[str]) -> "pd.Series[pd.Timestamp]":
        tries = (pd.to_datetime(fields, format=one, utc=True, errors="coerce") for one in formats)
        return reduce(pd.Series.fillna, (one.dt.as_unit("s") for one in tries))

    plain = read(PLAIN_FORMATS)
    return {order: read(ORDERS[order]).fillna(plain) for order in orders}


def _since_epoch(moments: "pd.Series[pd.Timestamp]") -> "pd.Series[float]":
    return (moments - EPOCH) / ONE_DAY
