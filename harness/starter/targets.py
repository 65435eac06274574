"""For `dgbench init`: which domains are held out, and in what order."""

import math
import re
from typing import get_args

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.messages import some_names
from dgbench.harness.data.timeline import in_time_order
from dgbench.harness.readers.tables.dates import MOMENT, Period, holds_dates, periods
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key
from dgbench.harness.starter.columns import DraftEntry
from dgbench.harness.starter.id_columns import is_named

MOST_TARGETS = 6  # with more domains, they are held out in folds
FOLDS = 5
FORWARD = 4  # the most targets in time; at least half of the domains only train
FEW_DATES = 12  # up to this many are domains as they are, such as a survey's waves
ENOUGH_PERIODS = 5
CALENDAR = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"  # 20241231
YEAR = r"(?:18|19|20)\d\d(?:[-/]\d\d(?:\d\d)?|0[1-9]|1[0-2]|\.0)?"  # or 2019-20, or 201903


def settle_period(entry: DraftEntry, table: TableFile, column: str) -> TableFile:
    """Many dates make domains by the longest period that gives enough. The table then has those."""
    cells = table.spellings(column).cells
    if len(cells) <= FEW_DATES or cells.str.fullmatch(r"\d{4}[-/](?:1[3-9]|[2-9]\d)").any():
        return table
    if not (holds_dates(table, column) or cells.str.fullmatch(CALENDAR).all()):
        return table
    for period in get_args(Period):
        if (domains := periods(table, column, period)).nunique() >= ENOUGH_PERIODS:
            break
    if domains.nunique() < 2:
        return table
    entry.set("period", period, f"the dates fall into {domains.nunique():,} of them")
    return table.with_column(column_key(column), domains.array)


def settle_targets(entry: DraftEntry, table: pd.DataFrame) -> tuple[int, int]:
    """Gives how many times a method trains for one seed, and the fewest sources that it has."""
    domains = table["domain"].astype(str)
    if domains.nunique() < 2:
        raise InputError("The data has one domain, and a study needs two. Check --domain.")
    splits = table.reindex(columns=["split"])["split"]
    trains = set(domains[~splits.isin(["validation", "test"])].dropna())
    tests = set(domains[splits == "test"].dropna()) - trains
    if validates := set(domains.dropna()) - trains - tests:
        entry.set("validation_domains", natural_order(validates), "as the splits say")
    if tests:
        entry.set("targets", natural_order(tests), "the splits give them nothing to train on")
        return 1, len(trains)
    if not validates and (times := _timeline([*trains], entry.settings.get("domain_column", ""))):
        last = times[-min(FORWARD, len(times) // 2) :]
        remark = f"{some_names(last)}, each trained only on earlier ones"
        entry.set("targets", {"forward": len(last)}, remark)
        return len(last), len(times) - len(last)
    if len(trains) > MOST_TARGETS:
        entry.set("targets", {"folds": FOLDS}, f"{len(trains):,} domains, a fold of them at a time")
        return FOLDS, len(trains) - math.ceil(len(trains) / FOLDS)
    entry.set("targets", "each", f"held out in turn: {some_names(natural_order(trains))}")
    return len(trains), len(trains) - 1


def _timeline(names: list[str], column: str) -> list[str]:
    """The domains in their order if they are years or dates, and else none."""
    key, form = column_key(column), f"{YEAR}|{CALENDAR}|{MOMENT}"
    if is_named(key) or not ("year" in key or all(re.fullmatch(form, n.lower()) for n in names)):
        return []
    try:
        return in_time_order(names)
    except InputError:
        return []
