"""Examples that are far closer to each other than to all others."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.duplicates.exact import cell_hashes, first_equal

# More examples than these that lie together are a cluster, and no copies. Rows get the most that
# a table's size allows, as a patient may have dozens of visits.
NEIGHBOURS, MOST_NEIGHBOURS = 16, 64
GAP = 0.5  # a copy is at most this share as far away as the next example
FALSE_SHARE = 0.002  # of the near copies that are found
AXES = 12  # of the tree, which would look at every example in many more
SLACK = 2  # the tree may miss a neighbour for one that is up to 1 + SLACK times as far
SAMPLE = 2000  # examples that the leading axes are found from
NUMBERS_AT_ONCE = 2**19  # they stay in the CPU's cache

Vectors = NDArray[np.float32]
Floats = NDArray[np.float64]


class Neighbourhoods:
    """Each example's nearest others, found through a tree over the leading axes."""

    def __init__(self, vectors: Vectors, floor: float = 0.0, count: int = NEIGHBOURS) -> None:
        self.count = count
        self.vectors, self.floor = vectors, max(floor, 1e-12)
        self.rng = random_stream(0, "near copies")
        self.points = self._leading_axes()
        # Built again with each leaf's points side by side, which halves a large search's time.
        self.order: Indices = _tree(self.points).indices
        self.tree = _tree(self.points[self.order])

    def of(self, rows: Indices) -> tuple[Indices, Floats]:
        """Places and distances, both shaped (rows, count), the nearest first."""
        found, distances = zip(*map(self._of_few, self.blocks(rows)), strict=True)
        return np.concatenate(found), np.concatenate(distances)

    def blocks(self, rows: Indices) -> list[Indices]:
        size = max(NUMBERS_AT_ONCE // (self.count * self.vectors.shape[1]), 1)
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def in_crowd(self) -> Mask:
        """Whose neighbours all equal it, as blank pictures do. The tree would try every pair."""
        first = first_equal(cell_hashes(pd.DataFrame(self.points, copy=False)).sum(axis=0))
        is_crowd = np.bincount(first, minlength=len(first)) > self.count
        for rows in self.blocks(np.flatnonzero(is_crowd[first])):
            differs = (self.vectors[rows] != self.vectors[first[rows]]).any(axis=1)
            is_crowd[first[rows[differs]]] = False
        return is_crowd[first]

    def usual_dimension(self) -> float:
        points = self.points[self.rng.integers(len(self.vectors), size=30)]
        distances = self.tree.query(points, self.count + 1)[0][:, 1:]
        return float(np.median(_dimensions(np.hypot(distances, self.floor))))

    def _of_few(self, rows: Indices) -> tuple[Indices, Floats]:
        found = self.order[self.tree.query(self.points[rows], self.count + 1, eps=SLACK)[1]]
        gaps = (self.vectors[found] - self.vectors[rows, None]).astype(np.float64)
        distances = np.sqrt(np.einsum("ijk,ijk->ij", gaps, gaps) + self.floor**2)
        distances[found == rows[:, None]] = -1
        order = np.argsort(distances, axis=1, kind="stable")[:, 1:]
        return np.take_along_axis(found, order, 1), np.take_along_axis(distances, order, 1)

    def _leading_axes(self) -> Floats:
        count, width = self.vectors.shape
        if width <= AXES:
            return self.vectors.astype(np.float64)
        sample = self.vectors[self.rng.integers(count, size=SAMPLE)].astype(np.float64)
        sample -= sample.mean(axis=0)
        axes = np.linalg.qr(sample.T @ (sample @ self.rng.normal(size=(width, AXES))))[0]
        return np.concatenate([block @ axes for block in np.array_split(self.vectors, 64)])


def _tree(points: Floats) -> KDTree:
    return KDTree(points, 32, compact_nodes=False, balanced_tree=False)


def pairs_within(vectors: Vectors, reach: Floats) -> Indices:
    """Places, shaped (2, pairs), that lie within the reach of both and apart from all others."""
    near, pairs = Neighbourhoods(vectors), [np.empty((2, 0), np.int64)]
    # In the tree's order, so that one row's neighbours are still in the CPU's cache for the next.
    asked = near.order[((reach > 0) & ~near.in_crowd())[near.order]]
    for rows in near.blocks(asked):
        found, distances = near.of(rows)
        ratios = distances[:, :-1] / distances[:, 1:]
        ratios[distances[:, :-1] > np.minimum(reach[rows, None], reach[found[:, :-1]])] = 1
        pairs.append(_before_widest_gap(rows, found, ratios))
    return np.concatenate(pairs, axis=1)


def pairs_beyond_chance(
    vectors: Vectors, floor: float, cells: Indices, rows: Indices | None = None
) -> Indices:
    """As `pairs_within`, for these `rows` of a table, where no distance is known to be small.

    Among points that are scattered in d dimensions, a neighbour is r times as far away as the next
    with a chance of at most r ** d, and a crowd of them with at most its square. A row has no
    more dimensions than it has telling `cells`, and no distance counts as less than `floor`, the
    step in which the values were recorded.
    """
    most = MOST_NEIGHBOURS if len(vectors) < 20_000 else MOST_NEIGHBOURS // 2
    near = Neighbourhoods(vectors, floor, int(np.clip(len(vectors) // 10, NEIGHBOURS, most)))
    rows = near.order if rows is None else rows
    found, distances = near.of(rows)
    ratios = distances[:, :-1] / distances[:, 1:]
    # A row's own estimate is rough, and only shows that it lies on a line or a plane.
    own = np.minimum(3 * _dimensions(distances), near.usual_dimension())
    is_crowd = ratios.argmin(axis=1) >= NEIGHBOURS // 2
    chances = ratios.min(axis=1) ** (np.minimum(own, cells[rows]) * (1 + is_crowd))
    # Benjamini and Hochberg's rule: the more copies there are, the less each has to prove.
    ordered = np.sort(chances)
    passes = ordered <= FALSE_SHARE * np.arange(1, len(rows) + 1) / len(rows)
    ratios[chances > ordered[passes].max(initial=-1)] = 1
    return _before_widest_gap(rows, found, ratios)


def _dimensions(distances: Floats) -> Floats:
    """From how much further it is to twice as many neighbours, but for any gap on the way."""
    steps = np.diff(np.log(distances[:, distances.shape[1] // 2 - 1 :]), axis=1)
    growth = np.where(steps < -np.log(GAP), steps, 0).sum(axis=1)
    return np.asarray(np.log(2) / np.maximum(growth, 1e-9))


def _before_widest_gap(rows: Indices, found: Indices, ratios: Floats) -> Indices:
    is_inside = np.arange(found.shape[1]) <= ratios.argmin(axis=1)[:, None]
    row, place = np.nonzero(is_inside & (ratios.min(axis=1) <= GAP)[:, None])
    return np.stack([rows[row], found[row, place]]).astype(np.int64)
