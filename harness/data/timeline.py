"""The order in time of domains that are named by numbers, by dates, or as `Q1 2020` is."""

import re
from typing import Any

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.data.messages import some_names
from dgbench.harness.readers.tables.dates import days, holds_dates
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import DateOrder, TableFormat

NUMBER = r"[-+]?\d+(?:\.\d+)?"
SEASON = r"\d{4}[-/](?:1[3-9]|[2-9]\d|00)"  # 2019-20, which is no month
YEARS = range(1000, 3000)


def in_time_order(names: list[str], date_order: DateOrder | None = None) -> list[str]:
    """The earliest first. Raises `InputError` unless the names leave no doubt."""
    cells = pd.Series(names, [f"domain '{name}'" for name in names], dtype=str)
    table = TableFile(cells.to_frame("domain"), TableFormat(date_order=date_order), [], [])
    times: list[Any]
    if cells.str.fullmatch(NUMBER).all():
        times = [float(name) for name in names]
    elif holds_dates(table, "domain") and not cells.str.fullmatch(SEASON).any():
        times = days(table, "domain").dropna().tolist()
    else:
        times = _counted(names)
    if len(set(times)) < len(names):
        raise InputError(
            f"`targets: {{forward: N}}` needs the domains' order in time, and {some_names(names)} "
            "do not tell it. Name each by a number or a date, such as 2020, 2020-03 or 2020-Q1."
        )
    return [name for _, name in sorted(zip(times, names, strict=True))]


def _counted(names: list[str]) -> list[tuple[int, ...]]:
    """Of names that differ only in their numbers: one of them, or a year and what follows it."""
    if len({re.sub(r"\d+", "0", name).casefold() for name in names}) > 1:
        return []
    fields = zip(*(map(int, re.findall(r"\d+", name)) for name in names), strict=True)
    varying = [numbers for numbers in fields if len(set(numbers)) > 1]
    is_year = [all(number in YEARS for number in numbers) for numbers in varying]
    if is_year == [False, True]:
        varying.reverse()
    elif len(varying) > 1 and not is_year[0]:
        return []
    return list(zip(*varying, strict=True))
