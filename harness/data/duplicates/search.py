"""Which examples are copies of each other, and the searches for near ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import components
from dgbench.harness.data.duplicates import sketches
from dgbench.harness.data.duplicates.exact import (
    Hashes,
    equal_beyond_chance,
    first_equal,
)
from dgbench.harness.data.duplicates.near import NEIGHBOURS, pairs_beyond_chance, pairs_within
from dgbench.harness.data.inputs.modality import Modality

VERSION = 1  # raise it when other copies would be found: it is in ids, and in the cache's keys
IMAGE_REACH = 0.15  # of an image's contrast
TEXT_REACH = 0.6  # between unit vectors: about four shingles in five are shared
FEWEST_MEASUREMENTS = 3  # among fewer, rows lie close by chance
MOSTLY = 0.75  # of the cells, which a row with a new id or a corrected cell still shares
COMMON = 0.05  # of all examples; what is more common is a category, such as "nothing recorded"
ENOUGH_PAIRS = 20  # to tell from their labels that they are no copies
SLICE, PROBE = 50_000, 2000  # rows of a large table, and those of them that are tried first
FEWEST_BYTES = 48  # in a shorter text, one word is too much of it
FIRST_WORDS = 7
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])"
NO_PAIRS = np.empty((2, 0), np.int64)


def find_copies(table: pd.DataFrame, inputs: Modality[Any], near: bool = True) -> Indices:
    """For each example, the first of its copies: itself, where it has none."""
    labels, domains = _labels(table["label"]), pd.factorize(table["domain"])[0]
    first, exact = inputs.exact_copies(labels)
    pairs = [exact]
    distinct = np.flatnonzero(first == np.arange(len(first)))
    objects = pd.factorize(table["object"])[0]
    if near and len(distinct) > NEIGHBOURS:
        for found in (distinct[places] for places in inputs.near_copies(distinct, domains)):
            one, other = objects[found]
            # One object in two domains is meant to look alike.
            pairs.append(plausible(found[:, (one < 0) | (one != other)], labels))
        pairs.append(pairs_with(first, np.isin(first, np.concatenate(pairs, axis=1))))

    copies = components(np.concatenate(pairs, axis=1), len(table))
    is_common = np.bincount(copies)[copies] > max(NEIGHBOURS, COMMON * len(copies))
    return np.where(is_common, np.arange(len(copies)), copies)


def pairs_with(first: Indices, chosen: NDArray[np.bool_] | None = None) -> Indices:
    """The chosen places, or else all later ones, each with the first that equals it."""
    chosen = first != np.arange(len(first)) if chosen is None else chosen
    return np.stack([np.flatnonzero(chosen), first[chosen]])


def _labels(column: "pd.Series[Any]") -> NDArray[Any]:
    return column.to_numpy() if column.dtype.kind == "f" else pd.factorize(column)[0]


def plausible(pairs: Indices, labels: NDArray[Any]) -> Indices:
    """None of these pairs, if they mostly differ in label as any two examples do.

    They then share a town or a product, and are no copies. One pair's labels never decide: to
    train only on those that contradict a target would push its score below chance.
    """
    if pairs.shape[1] < ENOUGH_PAIRS:
        return pairs
    if labels.dtype.kind == "f":
        shares = pd.Series(labels).rank(pct=True).to_numpy()
        apart, by_chance = np.abs(np.subtract(*shares[pairs])).mean(), 1 / 3
    else:
        apart = np.not_equal(*labels[pairs]).mean()
        by_chance = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    return pairs if apart <= by_chance / 2 else NO_PAIRS


def near_rows(
    frame: pd.DataFrame, cells: Hashes, rows: Indices, domains: Indices
) -> Iterator[Indices]:
    """Rows with a cell or two changed, which leaves a half as it was; and rows with noise added."""
    if len(rows) < len(frame):
        frame, cells = frame.iloc[rows], cells[:, rows]
    for half in np.array_split(cells, 2) if len(cells) >= 4 else []:
        first = first_equal(half.sum(axis=0))
        pairs = pairs_with(first)
        shared = sum(np.equal(*column[pairs]).astype(int) for column in cells)
        if (is_alike := np.asarray(shared >= MOSTLY * len(cells))).any():
            yield pairs[:, is_alike & equal_beyond_chance(half, first)[pairs[0]]]
    measured = sketches.measured_columns(frame)
    if len(measured) >= FEWEST_MEASUREMENTS and _is_worth_a_search(frame[measured], domains[rows]):
        yield pairs_beyond_chance(*sketches.measurements(frame[measured]))


def _is_worth_a_search(frame: pd.DataFrame, domains: Indices) -> bool:
    """Most large tables have no near copies, which a slice through one column shows."""
    if len(frame) <= SLICE:
        return True
    values = frame[frame.iloc[:: len(frame) // PROBE].nunique().idxmax()].to_numpy(float)
    inside = np.sort(np.argpartition(abs(values - np.nanmedian(values[::100])), SLICE)[:SLICE])
    # Each domain weighs the same, so that a small target is not overlooked.
    weights = 1 / np.bincount(domains[inside])[domains[inside]]
    probe = np.unique(random_stream(0, "probe").choice(SLICE, PROBE, p=weights / weights.sum()))
    return bool(pairs_beyond_chance(*sketches.measurements(frame.iloc[inside]), probe).size)


def first_words(frame: pd.DataFrame) -> pd.DataFrame:
    """Texts as a table of their first words, which shows whether they come from a template."""
    columns = []
    for _, column in frame.items():
        texts = pc.utf8_trim_whitespace(pc.utf8_lower(_texts(column)))
        start = pc.utf8_slice_codeunits(texts, 0, 16 * FIRST_WORDS)
        spaced = pc.replace_substring_regex(start, UNSPACED, r"\1 ")
        words = pc.utf8_split_whitespace(spaced, max_splits=FIRST_WORDS)
        padded = pc.list_slice(words, 0, FIRST_WORDS, return_fixed_size_list=True)
        columns += [pc.list_element(padded, place) for place in range(FIRST_WORDS)]
        columns.append(pc.if_else(pc.greater(pc.list_value_length(words), FIRST_WORDS), texts, ""))
    table: pd.DataFrame = pa.table(columns, names=list(map(str, range(len(columns))))).to_pandas()
    return table


def _texts(column: "pd.Series[Any]") -> pa.Array:
    return pa.chunked_array([pa.array(column.astype("str"))]).combine_chunks().fill_null("")


def near_texts(frame: pd.DataFrame, rows: Indices) -> Indices:
    columns = [_texts(column).take(rows) for _, column in frame.items()]
    texts = pc.binary_join_element_wise(*columns, pa.scalar("", "large_string"))
    is_long = pc.binary_length(texts).to_numpy() >= FEWEST_BYTES
    vectors = sketches.shingles(texts)
    return pairs_within(vectors, TEXT_REACH * (is_long & vectors.any(axis=1)))


def near_pictures(miniatures: list[NDArray[np.uint8]]) -> Indices:
    """Pictures that were resized or saved again."""
    vectors, contrast = sketches.pictures(np.stack(miniatures))
    return pairs_within(vectors, IMAGE_REACH * contrast)
