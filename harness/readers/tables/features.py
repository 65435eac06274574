"""Whether a feature column holds numbers, dates or categories."""

import re
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.dataset import MAX_CATEGORIES
from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.dates import MONTH, days, holds_dates
from dgbench.harness.readers.tables.distinct_cells import some_cells
from dgbench.harness.readers.tables.files import TableFile

FEW = 20  # up to this many values may all differ by chance
NAMES_A_TIME = re.compile(
    r"(?<![a-z])(?:year|yr|month|week|day|date|hour|time|epoch|t|ts)s?(?![a-z])|stamp"
)
NAMES_AN_EVENT = re.compile(r"[\W_](?:at|on)$|date$|time$|^(?:dob|period|quarter)$")
# However the rest is written: a year among short numbers, a month's name, or the time of day.
YEAR_IN_TEXT = r"(?!.*\d{3}\D.*\d{3})(?:.*\W)?(?:19|20)\d\d(?:[01]\d[0-3]\d)?(?:\D.*)?"
LIKE_A_TIME = (
    rf"(?=.{{0,40}}$)(?:{YEAR_IN_TEXT}|{MONTH}\W*\d\d?|\d\d?\W*{MONTH}|.*\d:\d\d(?:\D.*)?)"
)
UNIX_TIMES = (6e8, 2.2e9)  # seconds, from 1989 to 2039
DIGITS = "[-+]?[0-9][0-9.,' \xa0\u202f]*"
CODES = "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|BRL|MXN|RUB|KRW|SEK|NOK|DKK|PLN|ZAR|SGD|HKD"
CURRENCY = CODES + "|[A-Za-z]{0,3}[$¢-¥\u20a0-\u20bf]|(?:Rs|Rp|RM|kr|Kr|Fr|zł|Kč)[.]?"
# A number after a currency, or a fraction after any short word: `grade 3` is a good category.
AMOUNT = f"(?:[-+(]?(?:{CURRENCY})[ \xa0]*{DIGITS}[)]?|[^0-9]{{1,8}} [-+]?[0-9]+[.,][0-9]+)"


def read_feature(table: TableFile, key: str, categorical: bool) -> "pd.Series[Any]":
    """Numbers or days, unless the column is said to be `categorical` or holds mostly words."""
    if not categorical:
        advice = "If the column holds categories, list it in `categorical_columns`."
        if holds_dates(table, key):
            return days(table, key)
        try:
            return columns.numbers(table, key, advice)
        except InputError:
            if columns.looks_numeric(table, key):
                raise
        if amounts := _amounts(table, key):
            raise InputError(
                f"Column '{key}' holds amounts with a unit, such as {amounts}. Write plain "
                f"numbers there, or list it in `drop_columns`. {advice}"
            )
    values = columns.categories(table, key)
    distinct = len(values.cat.categories)
    if distinct > MAX_CATEGORIES or distinct == values.count() > FEW:
        raise InputError(
            f"Column '{key}' has {distinct:,} different values in {len(values):,} rows, like an id "
            f"or free text. Categories must repeat, and number {MAX_CATEGORIES:,} at most. "
            "List it in `drop_columns`, or in `text_columns`."
        )
    return values


def tells_time(key: str, values: "pd.Series[Any]") -> bool:
    """Whether numbers or words say when, by their name or their form, though not read as dates."""
    known = values.dropna().drop_duplicates().head(10 * columns.HEAD)
    if NAMES_A_TIME.search(key) or NAMES_AN_EVENT.search(key):
        return True
    if values.dtype != float:
        return bool(known.astype(str).str.lower().str.fullmatch(LIKE_A_TIME).mean() > 0.9)
    digits = known.map("{:.0f}".format).astype(str)
    is_calendar = digits.str.fullmatch(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-3]\d+)?")
    is_unix = any(
        (known / unit).between(*UNIX_TIMES).all() and known.std() > 1e5 * unit for unit in (1, 1000)
    )
    return is_unix or bool(is_calendar.all() and digits.str[4:6].nunique() > 1)


def counts_rows(table: TableFile, key: str, values: "pd.Series[Any]") -> bool:
    parts = values.iloc[:FEW], values  # the first few rule out nearly every column
    counts = values.dtype == float and len(values) > FEW
    counts = counts and all((np.diff(part.to_numpy()) == 1).all() for part in parts)
    return bool(counts and not NAMES_A_TIME.search(key) and not holds_dates(table, key))


def _amounts(table: TableFile, key: str) -> str:
    """An example, if most of the column's values are like `USD 10`."""
    cells = table.spellings(key).cells
    filled = cells[~cells.str.lower().isin(columns.NOT_AVAILABLE)]
    amounts = filled[filled.str.fullmatch(AMOUNT)]
    return some_cells(amounts.iloc[:1]) if 2 * len(amounts) > len(filled) else ""
