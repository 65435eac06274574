"""Which examples are copies of each other, exactly or nearly."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import code_table, components
from dgbench.harness.data.duplicates import sketches
from dgbench.harness.data.duplicates.exact import pairs_with
from dgbench.harness.data.duplicates.near import NEIGHBOURS, pairs_within
from dgbench.harness.data.inputs.modality import Modality

VERSION = 1  # raise it when other copies would be found: it is in ids, and in the cache's keys
IMAGE_REACH = 0.15  # of an image's contrast
COMMON = 0.05  # of all examples; what is more common is a category, such as "nothing recorded"
ENOUGH_PAIRS = 20  # to tell from their labels that they are no copies
NO_PAIRS = np.empty((2, 0), np.int64)


def find_copies(table: pd.DataFrame, inputs: Modality[Any], near: bool = True) -> Indices:
    """For each example, the first of its copies: itself, where it has none."""
    coded = code_table(table)
    labels = coded.values if table["label"].dtype.kind == "f" else coded.classes[0]
    first, exact = inputs.exact_copies(labels)
    pairs = [exact]
    distinct = np.flatnonzero(first == np.arange(len(first)))
    if near := near and len(distinct) > NEIGHBOURS:
        for found in (distinct[places] for places in inputs.near_copies(distinct, coded.domains)):
            one, other = coded.objects[found]
            # One object in two domains is meant to look alike.
            pairs.append(plausible(found[:, (one < 0) | (one != other)], labels))
    if not (found := np.concatenate(pairs, axis=1)).size:
        return np.arange(len(table))
    if near:
        found = np.concatenate([found, pairs_with(first, np.isin(first, found))], axis=1)
    copies = components(found, len(table))
    is_common = np.bincount(copies)[copies] > max(NEIGHBOURS, COMMON * len(copies))
    return np.where(is_common, np.arange(len(copies)), copies)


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
    # A town has many rows, where a copy that was labelled again has only its original.
    are_couples = len(np.unique(pairs)) >= 1.5 * len(np.unique(np.sort(pairs, axis=0), axis=1).T)
    return pairs if apart <= by_chance * (0.8 if are_couples else 0.5) else NO_PAIRS


def near_pictures(miniatures: list[NDArray[np.uint8]]) -> Indices:
    """Pictures that were resized or saved again."""
    vectors, contrast = sketches.pictures(miniatures)
    return pairs_within(vectors, IMAGE_REACH * contrast)
