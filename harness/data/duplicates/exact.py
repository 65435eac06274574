"""Which equal rows are copies, and which are equal by chance, as in a table of a few categories."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import gammainc

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.readers.tables.threads import side_by_side

EXCESS = 3  # copies repeat at least so many times as often as chance allows
LEVEL = 1e-3  # at which that excess must be significant
MOST_CUTS = 12
MIXER = np.uint64(0xD6E8FEB86659FD93)
BANDS = 10  # of rarity; a few rows alone say too little of what chance allows

Hashes = NDArray[np.uint64]


def cell_hashes(frame: pd.DataFrame) -> Hashes:
    """Shaped (columns, rows), and salted by column, so that a sum over columns hashes a row."""
    salts = random_stream(0, "columns").integers(2**63, size=frame.shape[1], dtype=np.uint64)
    hashes = np.empty(frame.shape[::-1], np.uint64)
    columns = [column for _, column in frame.items()]

    def fill(place: int) -> None:
        column = columns[place]
        values: NDArray[Any]
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(np.float64, na_value=np.nan) + 0.0  # -0.0 is 0.0
        else:
            values = pd.factorize(column)[0]
        mixed = np.bitwise_xor(values.view(np.uint64), salts[place], out=hashes[place])
        for _ in range(2):  # in place, which pandas' own hash is not
            mixed ^= mixed >> np.uint64(32)
            mixed *= MIXER

    side_by_side(fill, range(len(columns)), len(frame))
    return hashes


def first_equal(keys: NDArray[Any]) -> Indices:
    """For each key, the place where it first stands."""
    ordered = np.sort(keys)  # far quicker than hashing, and most often all that is needed
    first = np.arange(len(keys))
    if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
        rows = np.flatnonzero(pd.Series(keys).isin(repeated))
        _, starts, codes = np.unique(keys[rows], return_index=True, return_inverse=True)
        first[rows] = rows[starts[codes]]
    return first


def pairs_with(first: Indices, chosen: Mask | None = None) -> Indices:
    """The chosen places, or else all later ones, each with the first that equals it."""
    chosen = first != np.arange(len(first)) if chosen is None else chosen
    return np.stack([np.flatnonzero(chosen), first[chosen]])


def equal_beyond_chance(cells: Hashes, first: Indices) -> Mask:
    """Which rows are copies of an earlier one. `first` is `first_equal` of their hashes.

    Where rows meet by chance, many more of them miss each other by a column or a few. So the
    distinct rows say how often each of them would be drawn again. From the rarest on, repeats are
    copies for as long as they far outnumber that.
    """
    is_later: Mask = first != np.arange(len(first))
    if not is_later.any():
        return is_later
    distinct = np.flatnonzero(~is_later)
    cells, repeats = cells[:, distinct], np.bincount(first)[distinct] > 1
    rarity = -sum(np.log(_counts(column) / len(distinct)) for column in cells)
    commonness = -np.round(rarity, 1)
    rank = np.searchsorted(np.quantile(commonness, np.arange(1, BANDS) / BANDS), commonness)
    chances = [len(distinct) * np.exp(-rarity), *_chances_by_cut(cells)]
    expected = np.max([np.bincount(rank, np.minimum(c, 1)).cumsum() for c in chances], axis=0)
    found = np.bincount(rank, repeats).cumsum()
    is_excess = (found > EXCESS * expected) & (gammainc(found, expected) < LEVEL)
    is_copied = np.zeros(len(first), dtype=bool)
    is_copied[distinct] = rank <= np.flatnonzero(is_excess).max(initial=-1)
    return np.asarray(is_later & is_copied[first])


def _chances_by_cut(cells: Hashes) -> Iterator[NDArray[np.float64]]:
    """The chance of each distinct row, if one part of the columns says nothing of the other.

    Columns that depend on each other make a cut between them too low, so several are tried.
    """
    whole, width = cells.sum(axis=0), len(cells)
    cuts = [slice(0, end) for end in range(2, width - 1)] + [slice(j, j + 1) for j in range(width)]
    for place in random_stream(0, "cuts").permutation(len(cuts))[:MOST_CUTS]:
        part = cells[cuts[place]].sum(axis=0)
        one, other = _counts(part) - 1, _counts(whole - part) - 1
        yield one * other / np.maximum(len(whole) - 1 - one - other, 1)


def _counts(keys: Hashes) -> Indices:
    codes = pd.factorize(keys)[0]
    return np.bincount(codes)[codes]
