"""One column, or the label, in each domain against the others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.encoding import distinct_names
from dgbench.harness.data.messages import quoted
from dgbench.harness.data.outliers import Values
from dgbench.harness.shift.sample import Sample, chance_of_gap, is_notable

CUTS = np.array([0.01, *np.arange(1, 20) / 20, 0.99])  # quantiles
COMMON_VALUES, MOST_CATEGORIES, MOST_INPUTS = 5, 400, 30
MEASURED = 20  # different values, from which a column is a measurement


class Event(NamedTuple):
    text: str  # it follows the column's name
    # An "extreme" is a measurement's lowest or highest value, as a code for none would be.
    kind: Literal["cut", "equal", "extreme", "missing"]


@dataclass(frozen=True)
class Binned:
    """A sample's values as bins, and events as sets of bins."""

    bins: Indices  # -1 where the value is missing
    events: list[Event]
    members: NDArray[Any]  # shaped (bins, events)
    is_ordered: bool = False

    def inputs(self) -> NDArray[np.float32]:
        """For a classifier, a row for each bin and a last one for a missing value."""
        counts = np.bincount(self.bins[self.bins >= 0], minlength=len(self.members))
        rank = 2 * (counts.cumsum() - counts / 2) / max(counts.sum(), 1) - 1
        exact = self.members[:, [event.kind != "cut" for event in self.events]]
        exact = exact[:, counts @ exact >= 0.01 * counts.sum()][:, :MOST_INPUTS]
        inputs = np.column_stack([exact, *[rank, rank**2] * self.is_ordered])
        return np.pad(inputs, ((0, 1), (0, 0))).astype(np.float32)


def numbers(values: Values, written: Callable[[float], str], piles: int = COMMON_VALUES) -> Binned:
    """At least one must be known. The `piles` commonest are events by themselves."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    cuts = distinct[np.searchsorted(counts.cumsum(), CUTS * counts.sum())]
    commonest = np.argsort(-counts, kind="stable")[:piles]
    common = distinct[commonest[counts[commonest] > 1]]
    edges = np.union1d(cuts, common)
    # Edge i has the bin 2i + 1 to itself, between those of the values on either side.
    bins = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
    every, own = np.arange(2 * len(edges) + 1)[:, None], 2 * np.arange(len(edges)) + 1
    ends = distinct[[0, -1]] if len(distinct) >= MEASURED else ()
    sides = "above", "at most"
    events = [Event(f"is {side} {written(edge)}", "cut") for side in sides for edge in edges]
    events += [
        Event(f"is {written(value)}", "extreme" if value in ends else "equal")
        for value in np.sort(common)
    ]
    members = np.hstack([every > own, every <= own, every == own[np.isin(edges, common)]])
    return Binned(np.where(np.isnan(values), -1, bins), events, members.astype(float), True)


def categories(column: "pd.Series[Any]") -> Binned:
    """The rarest share a last bin."""
    codes, names = distinct_names(column)
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    places = np.append(np.full(len(names), len(common)), -1)
    places[common] = np.arange(len(common))
    events = [Event(f"is {quoted(names[code])}", "equal") for code in common]
    return Binned(places[codes], events, np.eye(len(common) + 1, len(common)))


def gaps(is_missing: Mask) -> Binned:
    return Binned(is_missing.astype(np.int64), [Event("is missing", "missing")], np.eye(2)[:, 1:])


class Shares:
    """How often each domain has each event, among its known values. Shaped (domains, events)."""

    def __init__(self, sample: Sample, binned: Binned, level: float) -> None:
        self.events, width = binned.events, len(binned.members)
        cells, known = sample.domains * width + binned.bins, binned.bins >= 0

        def count(kept: Mask) -> tuple[Values, Values]:
            counts = np.bincount(cells[kept], minlength=len(sample.names) * width)
            table = counts.reshape(-1, width).astype(float)
            return table @ binned.members, table.sum(axis=1, keepdims=True)

        hits, size = count(known)
        weights = (sample.sizes / np.maximum(sample.count(), 1))[:, None]
        self.is_every_row = hits == sample.sizes[:, None]
        self.hits, self.known = hits * weights, size * weights
        self.own = hits / np.maximum(size, 1)
        self.others = _others(self.hits) / np.maximum(_others(self.known), 1)

        gap = (self.own - self.others) * is_notable(self.own, self.others)
        own, against = (count(known & kept) for kept in sample.independent)
        chance = chance_of_gap(np.sign(gap), *own, *map(_others, against))
        self.gaps: Values = gap * (2 * gap.size * chance <= level)  # 0 where it may be chance

        # Categories exclude each other, so their gaps add up.
        more, less = np.maximum(self.gaps, 0), np.maximum(-self.gaps, 0)
        combine = np.max if binned.is_ordered else np.sum
        self.sizes: Values = np.maximum(combine(more, axis=1), combine(less, axis=1))
        # What a domain has tells more than what it lacks, and "is 0" more than "is at most 0".
        is_exact = np.array([event.kind != "cut" for event in self.events])
        self.telling: Indices = (more * (1.01 + 0.1 * is_exact) + less).argmax(axis=1)


def _others(counts: Values) -> Values:
    return np.asarray(counts.sum(axis=0) - counts)
