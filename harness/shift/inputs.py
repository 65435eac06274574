"""Whole inputs, as vectors: how well domains can be told apart, their map, and their outliers."""

from collections.abc import Iterator

import numpy as np

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.outliers import Values
from dgbench.harness.data.shares import chance_of_excess
from dgbench.harness.shift.records import Point
from dgbench.harness.shift.sample import Sample, is_notable

WIDEST = 512  # more features are projected at random
INTERACTING = 12  # leading axes whose products the classifier gets, to see what varies together
SHRINKAGE = 0.1
DOMAINS_AT_ONCE = 256
MAPPED_DOMAINS, MAPPED_EXAMPLES = 200, 400
NEIGHBOURS = 5


def standardised(vectors: Vectors) -> Vectors:
    """Centred, with one scale for all features, and on their principal axes, the longest first."""
    if (width := vectors.shape[1]) > WIDEST:
        vectors = vectors @ random_stream(0, "axes").standard_normal((width, WIDEST), np.float32)
    vectors = vectors - vectors.mean(axis=0)
    vectors /= vectors.std() or 1
    return np.asarray(vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1])


def told_apart(sample: Sample, vectors: Vectors, level: float) -> tuple[Values, Mask]:
    """Each domain's balanced accuracy against the others, or NaN; and whether it beats chance.

    The classifier is a shrunk linear discriminant, cross-validated over two halves.
    """
    one, other = np.triu_indices(min(INTERACTING, vectors.shape[1]))
    products = vectors[:, one] * vectors[:, other]
    products -= products.mean(axis=0)
    vectors = np.hstack([vectors, products / (2 * products.std() or 1)])
    half, against = _first_half(sample), sample.independent[1]
    counts = np.array([_named(sample, vectors, test, against) for test in (half, ~half)])
    # The halves teach each other. However they depend, e times their geometric mean is a p-value.
    chance = np.e * np.sqrt(chance_of_excess(*counts.swapaxes(0, 1)).prod(axis=0))
    hits, size, other_hits, other_size = counts.sum(axis=0)
    own, others = hits / np.maximum(size, 1), other_hits / np.maximum(other_size, 1)
    is_found = (len(chance) * chance <= level) & (own > others) & is_notable(own, others)
    return np.where((counts[:, 1::2] > 1).all((0, 1)), (1 + own - others) / 2, np.nan), is_found


def domain_map(sample: Sample, vectors: Vectors, shown: list[int]) -> Iterator[Point]:
    """One half finds the plane in which the domains lie furthest apart, and the other is drawn.

    Or chance alone would part them.
    """
    half = _first_half(sample)
    sums, sizes = _sums(sample, vectors, half)
    between = sums.T @ (sums / np.maximum(sizes, 1)[:, None])
    # Two domains span only a line, and the examples' own spread gives the second axis.
    spread = between + 1e-3 * np.diag(np.square(vectors).sum(axis=0))
    plane = np.linalg.eigh(spread)[1][:, :-3:-1].astype(np.float32)
    places = np.pad(vectors @ plane, ((0, 0), (0, 2 - plane.shape[1])))
    sums, sizes = _sums(sample, places, ~half)
    drawn = [domain for domain in shown if sizes[domain]][:MAPPED_DOMAINS]
    rows = np.flatnonzero(~half & np.isin(sample.domains, drawn))[:MAPPED_EXAMPLES]
    points = [(sample.domains[row], places[row], False) for row in rows]
    for domain, place, is_centre in [*points, *((d, sums[d] / sizes[d], True) for d in drawn)]:
        x, y = place.astype(float).round(3)
        yield Point(domain=sample.names[domain], x=x, y=y, is_centre=is_centre)


def least_typical(sample: Sample, vectors: Vectors, domain: int) -> Indices:
    """A domain's rows, from the one that lies furthest from its nearest in the other domains."""
    is_own = sample.domains == domain
    own, others = vectors[is_own], vectors[~is_own]
    if not len(others):
        return sample.rows[:0]
    squares = np.square(own).sum(1)[:, None] + np.square(others).sum(1) - 2 * own @ others.T
    count = min(NEIGHBOURS, len(others))
    nearest = np.partition(squares, count - 1, axis=1)[:, :count].mean(axis=1)
    return np.asarray(sample.rows[is_own][np.argsort(-nearest, kind="stable")])


def _first_half(sample: Sample) -> Mask:
    """Every second group of each domain. A group that several share goes with its first row."""
    _, firsts, groups = np.unique(sample.groups, return_index=True, return_inverse=True)
    turns = np.lexsort((firsts, sample.domains[firsts])).argsort()
    return np.asarray(turns[groups] % 2 == 0)


def _sums(sample: Sample, vectors: Vectors, kept: Mask) -> tuple[Vectors, Indices]:
    sums = np.zeros((len(sample.names), vectors.shape[1]), np.float32)
    np.add.at(sums, sample.domains[kept], vectors[kept])
    return sums, sample.count(kept)


def _named(sample: Sample, vectors: Vectors, test: Mask, against: Mask) -> Values:
    """For each domain: how many of its test rows are given to it, of how many; and the others'."""
    counts, train = np.zeros((4, len(sample.names))), ~test
    if not test.any() or not train.any():
        return counts
    vectors = vectors - vectors[train].mean(axis=0)
    count, width = vectors[train].shape
    variances, axes = np.linalg.eigh(vectors[train].T @ vectors[train] / count)
    ridge = (SHRINKAGE + width / count) * variances.mean() + 1e-6
    white = vectors @ (axes / np.sqrt(variances + ridge))
    sums, sizes = _sums(sample, white, train)
    means = sums / np.maximum(sizes, 1)[:, None].astype(np.float32)
    # What a new example of the domain scores: a training example's product with itself is left out.
    squares = np.bincount(sample.domains[train], np.square(white[train]).sum(1), len(sizes))
    expected = (np.square(sums).sum(axis=1) - squares) / np.maximum(sizes * (sizes - 1), 1)
    thresholds = expected * (1 - sizes / np.maximum(count - sizes, 1)) / 2
    white, domains, against = white[test], sample.domains[test], against[test]
    for start in range(0, len(sizes), DOMAINS_AT_ONCE):
        some = np.arange(len(sizes))[start : start + DOMAINS_AT_ONCE]
        is_named, is_own = white @ means[some].T > thresholds[some], domains[:, None] == some
        is_other = ~is_own & against[:, None]
        masks = is_own & is_named, is_own, is_other & is_named, is_other
        counts[:, some] = [np.count_nonzero(mask, axis=0) for mask in masks]
    return counts
