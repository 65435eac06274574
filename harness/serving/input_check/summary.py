"""What an export keeps of its training inputs: counts, rounded ranges and averages, and no row."""

import math
from typing import Self

import numpy as np
from pydantic import BaseModel

from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.outliers import Values

FEWEST = 20  # values that a range is made from
TAIL = 5, 20  # the fewest and the most values at or beyond each end of a range
LIGHTEST_TAIL = 0.2  # even a bounded column is taken to fall off no faster than a fifth power
TOO_SMALL = 0.2  # of `least`, as in a larger unit
AXES, FOR_AN_AXIS = 32, 8  # of a subspace; examples


class Range(BaseModel):
    """Where nearly all values lie, and how fast they thin out beyond that."""

    low: float
    high: float
    margin: float = 0  # a share of its width, by which a value may lie beyond it
    values: int  # that it was made from
    tails: tuple[float, float]  # Hill's estimate below and above: the larger, the heavier
    least: float = 0  # of nearly all values above 0, as the margin may reach down to 0

    @classmethod
    def fit(cls, values: Values, margin: float = 0) -> Self | None:
        known = np.sort(values[np.isfinite(values)])
        if len(known) < FEWEST:
            return None
        count = _in_tail(len(known))
        low, high = float(known[count]), float(known[-count - 1])
        if low == high:
            return cls(low=low, high=high, margin=margin, values=len(known), tails=(0, 0))
        beyond = low - known[:count], known[-count:] - high
        below, above = (np.log1p(2 * gaps / (high - low)).mean() for gaps in beyond)
        sizes = known[known > 0] if margin and low >= 0 else known[:0]
        least = sizes[_in_tail(len(sizes))] if len(sizes) >= FEWEST else 0
        # Outwards, to two digits of the width, so that an end is nobody's own value.
        digits = 1 - math.floor(math.log10(high - low))
        return cls(
            low=round(math.floor(low * 10.0**digits) / 10.0**digits, digits),
            high=round(math.ceil(high * 10.0**digits) / 10.0**digits, digits),
            margin=margin,
            values=len(known),
            tails=(round(max(below, LIGHTEST_TAIL), 2), round(max(above, LIGHTEST_TAIL), 2)),
            least=float(f"{least:.2g}"),
        )

    def excludes(self, values: Values) -> Mask:
        """The margin does not cross zero."""
        margin = self.margin * (self.high - self.low) or 1e-6 * abs(self.high)
        low = max(self.low - margin, 0) if self.low >= 0 else self.low - margin
        is_tiny = (values > 0) & (values < TOO_SMALL * self.least)
        return (values < low) | (values > self.high + margin) | is_tiny

    def chances(self, values: Values) -> Values:
        """For each, that a value like training's lies as far out, if the tails are Pareto's."""
        if self.low == self.high:
            return np.ones(len(values))
        count, tail = _in_tail(self.values), np.where(values < self.low, *self.tails)
        beyond = np.fmax(np.fmax(self.low - values, values - self.high), 0)
        steps = np.log1p(2 * beyond / (self.high - self.low)) / tail
        share = 2 * (count + 1) / (self.values + 1)
        return np.where(self.excludes(values), share * (1 + steps / count) ** -count, 1)


class Subspace(BaseModel, ser_json_bytes="base64", val_json_bytes="base64"):
    """Probabilistic PCA. Its arrays are float32 and float16, as bytes."""

    centre: bytes
    axes: bytes
    variances: list[float]  # along each axis, and last in any other direction

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        count, width = vectors.shape
        centre, kept = vectors.mean(axis=0), min(AXES, count // FOR_AN_AXIS, width // 2)
        _, lengths, axes = np.linalg.svd(vectors - centre, full_matrices=False)
        variances = np.square(lengths.astype(float)) / count
        variances = np.append(variances[:kept], variances[kept:].sum() / (width - kept))
        variances += 1e-4 * variances.mean() or 1
        return cls(
            centre=centre.astype("<f4").tobytes(),
            axes=axes[:kept].astype("<f2").tobytes(),
            variances=[float(f"{variance:.3g}") for variance in variances],
        )

    def distances(self, vectors: Vectors) -> Values:
        """Mahalanobis's. A single feature is its own measure, as its side matters too."""
        if vectors.shape[1] == 1:
            return vectors[:, 0].astype(float)
        gaps = vectors - np.frombuffer(self.centre, "<f4")
        axes = np.frombuffer(self.axes, "<f2").reshape(-1, gaps.shape[1]).astype(np.float32)
        along = gaps @ axes.T
        gaps -= along @ axes
        squares = np.column_stack([np.square(along), np.einsum("ij,ij->i", gaps, gaps)])
        return np.asarray(np.sqrt((squares / self.variances).sum(axis=1)))


class Usual(BaseModel):
    """Of a column, or of the distances in a subspace."""

    examples: float  # of which linked ones count as one
    counts: dict[str, float]  # of those that were empty, unseen or out of range
    range: Range | None = None
    subspace: Subspace | None = None


class InputSummary(BaseModel):
    columns: dict[str, Usual]
    features: dict[str, Usual]
    linked: float  # how many examples share a typical one's split group or object


def _in_tail(values: int) -> int:
    return int(np.clip(values // 40, *TAIL))
