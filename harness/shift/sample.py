"""The examples that are compared, and the one test behind every difference.

A difference is an *event*, such as "age is above 50" or "the classifier names this domain", that a
domain has more or less often than the others.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import CodedTable, Mask
from dgbench.harness.data.outliers import Values
from dgbench.harness.data.shares import chance_of_excess

LEVEL = 0.001  # the chance of any finding at all, where the domains do not differ
LEAST_EFFECT = 0.15  # Cohen's h: 50% against 57.5%, or 1% against 3%


@dataclass(frozen=True)
class Sample:
    """Rows in random order. Examples that share an object or a split group, or are copies, are
    no separate evidence: a test counts one of them for a domain, and one for all the others."""

    names: list[str]
    sizes: Indices  # of the whole domains
    rows: Indices
    domains: Indices
    groups: Indices

    @classmethod
    def of(cls, coded: CodedTable, names: list[str], most: int) -> Self:
        domains = coded.places(names)
        rows = random_stream(0, "shift").permutation(np.flatnonzero(domains >= 0))
        sizes = np.bincount(domains[rows], minlength=len(names))
        return cls(names, sizes, rows, domains[rows], coded.groups[rows]).at_most(most)

    def where(self, kept: Mask) -> Self:
        parts = self.rows[kept], self.domains[kept], self.groups[kept]
        return type(self)(self.names, self.sizes, *parts)

    def at_most(self, most: int) -> Self:
        """The large domains give way."""
        rank = pd.Series(self.domains).groupby(self.domains).cumcount().to_numpy()
        return self.where(rank < np.searchsorted(np.bincount(rank).cumsum(), most, "right"))

    @cached_property
    def independent(self) -> tuple[Mask, Mask]:
        """The rows that count for their own domain, and those that count against others."""
        links = pd.DataFrame({"group": self.groups, "domain": self.domains})
        return ~links.duplicated().to_numpy(), ~links["group"].duplicated().to_numpy()

    def count(self, kept: Mask | slice = slice(None)) -> Indices:
        return np.bincount(self.domains[kept], minlength=len(self.names))


def chance_of_gap(sign: Values, *counts: NDArray[Any]) -> Values:
    """That an event is so much more common in a domain, or where `sign` is negative less."""
    hits, size, other_hits, other_size = counts
    hits = np.where(sign > 0, hits, size - hits)
    other_hits = np.where(sign > 0, other_hits, other_size - other_hits)
    return chance_of_excess(hits * (sign != 0), size, other_hits, other_size)


def is_notable(share: Values, other: Values) -> Mask:
    angles = 2 * np.arcsin(np.sqrt(np.clip([share, other], 0, 1)))
    return np.asarray(abs(angles[0] - angles[1]) >= LEAST_EFFECT)
