"""Near copies among a table's rows: with a few cells changed or blank, or with noise added."""

from collections.abc import Iterator
from functools import reduce

import numpy as np
import pandas as pd

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.duplicates import sketches
from dgbench.harness.data.duplicates.exact import (
    Hashes,
    cell_hashes,
    equal_beyond_chance,
    first_equal,
    pairs_with,
)
from dgbench.harness.data.duplicates.near import pairs_beyond_chance
from dgbench.harness.readers.tables.threads import side_by_side

FEWEST_COLUMNS = 3  # in fewer, rows lie close by chance
MOSTLY = 0.75  # of the cells that both have, which a row still shares with its corrected copy
FEWEST_SHARED = 5
SUBSETS = 16  # of the columns, so that one is likely to miss all the changed cells
CLOSE = 0.25  # interquartile ranges between two readings of one measurement
SLICE, PROBE = 30_000, 1500  # rows of a large table, and those of them that are tried first


def near_rows(
    frame: pd.DataFrame, cells: Hashes, rows: Indices, domains: Indices
) -> Iterator[Indices]:
    """Pairs of places among these `rows`, from one search after another."""
    if len(rows) < len(frame):
        frame, cells = frame.iloc[rows], cells[:, rows]
    if len(frame) <= SLICE or _slice_has_copies(frame, cells, domains[rows]):
        yield from _with_cells_changed(frame, cells)
        yield from _with_noise(frame, cells)
    else:  # two halves are cheap, and find even a single row under a new id
        yield from _with_cells_changed(frame, cells, 2)


def _slice_has_copies(frame: pd.DataFrame, cells: Hashes, domains: Indices) -> bool:
    """Most large tables have none, which the rows around one column's median show."""
    numbers = frame.select_dtypes("number")
    if numbers.empty:
        return True
    values = numbers[numbers.iloc[:: len(frame) // PROBE].nunique().idxmax()].astype(float)
    apart = (values - values.iloc[::100].median()).abs().to_numpy()
    inside = np.sort(np.argpartition(apart, SLICE)[:SLICE])
    # Each domain weighs the same, so that a small target is not overlooked.
    weights = 1 / np.bincount(domains[inside])[domains[inside]]
    probe = np.unique(random_stream(0, "probe").choice(SLICE, PROBE, p=weights / weights.sum()))
    frame, cells = frame.iloc[inside], cells[:, inside]
    searches = *_with_cells_changed(frame, cells, 8), *_with_noise(frame, cells, probe)
    return any(pairs.size for pairs in searches)


def _with_cells_changed(
    frame: pd.DataFrame, cells: Hashes, searches: int | None = None
) -> list[Indices]:
    """Rows that share some of the columns beyond chance, and most of the others too."""
    width, rng = len(cells), random_stream(0, "subsets")
    fewest = max(FEWEST_SHARED, width / 2)
    if width <= fewest:
        return []
    sizes = np.resize([width // 2, min(width // 2, 4)], SUBSETS).clip(FEWEST_COLUMNS)
    subsets = [*np.array_split(range(width), 2), *(rng.permutation(width)[:n] for n in sizes)]

    def search(subset: tuple[int, ...]) -> Indices:
        first = first_equal(reduce(np.add, (cells[column] for column in subset)))
        one, other = pairs = pairs_with(first)
        if len(one):
            known = frame.iloc[one].notna().to_numpy() & frame.iloc[other].notna().to_numpy()
            shared = ((cells[:, one] == cells[:, other]).T & known).sum(axis=1)
            is_alike = shared >= np.maximum(MOSTLY * known.sum(axis=1), fewest)
            part = cells[list(subset)]
            is_rare = equal_beyond_chance(part, first)[one] if is_alike.any() else is_alike
            # Columns that repeat each other are equal beyond chance too, but the rest then differ.
            pairs = pairs[:, is_rare & is_alike & (2 * is_alike[is_rare].sum() >= is_rare.sum())]
        return pairs

    distinct = [*dict.fromkeys(tuple(sorted(columns)) for columns in subsets)]
    return side_by_side(search, distinct[:searches], len(frame))


def _with_noise(
    frame: pd.DataFrame, cells: Hashes, rows: Indices | None = None
) -> Iterator[Indices]:
    is_measured = frame.columns.isin(sketches.measured_columns(frame))
    vectors, step, telling = sketches.measurements(frame.loc[:, is_measured])
    if is_measured.sum() >= FEWEST_COLUMNS:
        yield pairs_beyond_chance(vectors, step, telling, rows)
    if not is_measured.any() or (~is_measured).sum() < FEWEST_COLUMNS:
        return
    # A few numbers prove little by themselves, but more beside equal categories.
    for shift in (0, 0.5):
        bins = cell_hashes(pd.DataFrame(np.floor(2 * vectors[:, :4] + shift)))
        coarse = np.vstack([cells[~is_measured], bins])
        first = first_equal(coarse.sum(axis=0))
        pairs = pairs_with(first, equal_beyond_chance(coarse, first))
        yield pairs[:, abs(np.subtract(*vectors[pairs])).max(axis=1) <= CLOSE]
