"""A column's distinct cells, so that each is read once however often it stands there."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.readers.tables.format import SHOWN, some


@dataclass(frozen=True)
class Spellings:
    cells: "pd.Series[str]"  # without padding, each under the place where it first stands
    codes: NDArray[np.intp]  # each row's position in `cells`
    places: "pd.Index[str]"  # of every row

    @classmethod
    def of(cls, column: "pd.Series[str]") -> Self:
        codes, distinct = pd.factorize(column)
        start = codes[: np.argmax(codes == len(distinct) - 1) + 1] if len(codes) else codes
        firsts = np.flatnonzero(~pd.Series(start).duplicated())
        cells = pd.Series(distinct.array, column.index[firsts], name=column.name)
        return cls(cells.str.strip(), codes, column.index)

    def spread(self, meanings: "pd.Series[Any]") -> "pd.Series[Any]":
        """For every row, the meaning of its cell."""
        values = meanings.array.take(self.codes)
        return pd.Series(values, self.places, meanings.dtype, self.cells.name, copy=False)

    def count(self, chosen: "pd.Series[bool]") -> int:
        """How many rows have one of these cells."""
        return int(chosen.to_numpy(bool)[self.codes].sum())

    def where(self, chosen: "pd.Series[bool]") -> str:
        """The first few rows that have one of these cells."""
        return some_places(self.places, chosen.to_numpy(bool)[self.codes])


def some_places(places: "pd.Index[str]", chosen: NDArray[np.bool_]) -> str:
    return some(places[np.flatnonzero(chosen)[:SHOWN]], int(chosen.sum()))


def some_cells(cells: "pd.Series[str]") -> str:
    """The first few distinct cells, each with its place."""
    distinct = cells.drop_duplicates()
    return some((f"{cell[:40]!r} ({place})" for place, cell in distinct.items()), len(distinct))
