"""Feature columns that on their own give the label away."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices

MOST_ROWS, MOST_CELLS = 20_000, 2_000_000  # of the sample that is looked at
LEAST_EVIDENCE = 15  # neighbours whose labels would differ by chance
LEFT_OVER = 0.02  # of the labels' spread, once the column is known
RUN = 5  # rows with one value, from which the value is a category


def leaking_columns(frame: pd.DataFrame, labels: NDArray[Any], rows: Indices) -> list[str]:
    """The columns in whose order neighbours have the same class, or nearly the same value.

    `labels` holds integers for classes, and floats in a regression.
    """
    size = min(len(rows), MOST_ROWS, max(MOST_CELLS // frame.shape[1], 1000))
    # Shuffled, or the order of a file that is sorted by label would show through equal values.
    sample = random_stream(0, "giveaways").choice(rows, size, replace=False)
    wanted, regression = labels[sample], labels.dtype.kind == "f"
    if regression:  # by rank, so that a few extremes decide nothing
        wanted = pd.Series(wanted).rank().to_numpy()

    def gaps(ordered: NDArray[Any]) -> NDArray[Any]:
        return np.diff(ordered) ** 2 if regression else np.diff(ordered) != 0

    chance = gaps(wanted)
    if np.count_nonzero(chance) < LEAST_EVIDENCE:
        return []
    needed = 0 if regression else len(np.unique(wanted)) - 1  # steps from one class to the next
    if needed > size // RUN:
        return []
    found = []
    for name, column in frame.iloc[sample].items():
        codes = pd.factorize(column, sort=pd.api.types.is_numeric_dtype(column))[0] + 1
        order = np.argsort(codes, kind="stable")
        value = codes[order]
        common = np.bincount(codes)[value] >= RUN
        between = (np.diff(value) > 0) & common[:-1] & common[1:]  # two categories may differ
        steps = gaps(wanted[order])
        spared = max(0, needed - np.count_nonzero(steps[between]))
        if steps[~between].sum() - spared <= LEFT_OVER * chance.sum():
            found.append(str(name))
    return found
