"""Places and lists in messages about data, which stay short however much is wrong."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.names import natural_order
from dgbench.harness.readers.images.folders import path_text

NAMES_SHOWN = 8
LINES_SHOWN = 5
NAME_WIDTH = 60


class Refusal(str):
    """A message about data on which every figure would be wrong. It stops the study."""


def quoted(name: str) -> str:
    return f"'{name}'" if len(name) <= NAME_WIDTH else f"'{name[: NAME_WIDTH - 3]}...'"


def number_of(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"


def date_of(days: float) -> str:
    """A table holds a date as the days since 1970."""
    return str(np.datetime64(int(days // 1), "D"))


def some_names(names: Iterable[str]) -> str:
    """The first few distinct names, and how many more there are."""
    ordered = natural_order(names)
    more = f" and {len(ordered) - NAMES_SHOWN:,} more" if len(ordered) > NAMES_SHOWN else ""
    return ", ".join(map(quoted, ordered[:NAMES_SHOWN])) + more


def listed(title: str, lines: Iterable[str], count: int | None = None) -> str:
    """A first line that stands alone, and under it the places: all, or the first of `count`."""
    places = list(lines)
    return "\n  ".join([f"{title} ({count or len(places)}):", *places])


def shortened(message: str) -> str:
    """With only the start of each list in it, so that what comes after a long one is seen."""
    shown, depth = [], 0
    for line in message.split("\n"):
        depth = depth + 1 if line.startswith("  ") else 0
        if depth <= LINES_SHOWN:
            shown.append(line)
        elif depth == LINES_SHOWN + 1:
            shown.append("  ... `dgbench data check --all` lists the rest.")
    return "\n".join(shown)


def locate(table: pd.DataFrame, row: Any) -> str:
    """An example's file or row, for messages."""
    return _place(table["origin"][row], row)


def origins(table: pd.DataFrame) -> "pd.Series[str]":
    """As `locate`, for every example."""
    given = table["origin"]
    if isinstance(given.dtype, pd.StringDtype) and given.fillna("").ne("").all():
        return given
    return pd.Series([_place(origin, row) for row, origin in given.items()])


def _place(origin: Any, row: Any) -> str:
    return path_text(origin) if isinstance(origin, str) and origin else f"example {row}"
