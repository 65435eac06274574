"""The test of one difference, over the seeds and the test set: docs/reference/statistics.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TypeVar

import numpy as np
from scipy import special  # Student's t, without the second that importing scipy.stats takes

from dgbench.harness.results.stats.estimates import ALPHA, Estimate
from dgbench.harness.results.stats.sampling_error import SamplingError

Key = TypeVar("Key")
CAUTION = 3  # by numerical integration, it keeps the level whatever the seeds' true share is


@dataclass(frozen=True, slots=True)
class Uncertainty:
    """The parts of a mean gap's variance."""

    seeds: int
    between_seeds: float  # the variance of one seed's gap, as observed
    churn: float = 0.0  # the part of it that is expected from which examples a seed gets right
    test_set: float = 0.0  # what no number of seeds removes
    blocks: float = math.inf  # that `test_set` was estimated from
    rounding: float = 0.0  # of `between_seeds`, what counting whole examples may have hidden
    choices: int = 1  # for the worst of several figures: any of them might have been picked
    domains: float = 0.0  # where the targets stand for others: what other targets would change
    targets: int = 0  # that `domains` was estimated from

    @property
    def variance(self) -> float:
        return max(self.between_seeds, self.churn) / self.seeds + self.test_set

    def p(self, gap: float) -> float:
        """Two-sided."""
        tails = (special.stdtr(df, -gap / error) for error, df in self._scales())
        return 2 * float(max(tails))

    def half_width(self, level: float = ALPHA) -> float:
        return float(max(-special.stdtrit(df, level / 2) * error for error, df in self._scales()))

    def _scales(self) -> list[tuple[float, float]]:
        """A gap must clear all of these standard errors, each with its degrees of freedom.

        Satterthwaite's alone is too sure whenever a few seeds happen to agree.
        """
        own = self.between_seeds / self.seeds
        # A few seeds often understate their share, and so overstate the degrees of freedom.
        shares = own / self.variance, CAUTION * own / (self.variance + (CAUTION - 1) * own)
        inverse = max(s**2 / (self.seeds - 1) + (1 - s) ** 2 / (self.blocks - 1) for s in shares)
        # The lowest of several noisy figures is too low, by up to this many standard errors.
        bias = expected_maximum(self.choices)
        scales = [
            (self.variance, 1 / max(inverse, 1e-9)),
            (own + self.rounding / self.seeds, self.seeds - 1),
        ]
        if self.targets:  # they may share their seeds' luck and their objects, so those count too
            scales.append((self.domains + self.variance, self.targets - 1))
        return [(math.sqrt(variance * (1 + bias**2)), df) for variance, df in scales if variance]

    def is_beyond_test_set(self, gap: float, level: float) -> bool:
        """Whether such a gap would go unseen with any number of seeds."""
        steady = replace(self, between_seeds=0.0, churn=0.0, rounding=0.0)
        return bool(self.test_set) and gap <= steady.half_width(level)


@dataclass(frozen=True, slots=True)
class Gap:
    """One estimate less another, on the seeds that both have."""

    mean: float
    n: int
    uncertainty: Uncertainty | None  # None if there is nothing to test by


def gap_between(own: Estimate, other: Estimate) -> Gap | None:
    if not (seeds := [seed for seed in own.values if seed in other.values]):
        return None
    # Rounded, or two equal accuracies that were summed in different orders would differ.
    gaps = [round(own.values[seed] - other.values[seed], 10) for seed in seeds]
    mean, n = fmean(gaps), len(gaps)
    if n < 2:
        return Gap(mean, n, None)
    spread = math.fsum((gap - mean) ** 2 for gap in gaps) / (n - 1) if len(set(gaps)) > 1 else 0.0
    errors = [error for one in (own, other) for seed in seeds if (error := one.errors.get(seed))]
    choices = max(own.choices, other.choices) * max((e.choices for e in errors), default=1)
    unknown = 0.0, 0.0, math.inf, 0.0
    parts = _of_test_set(errors[:n], errors[n:]) if len(errors) == 2 * n else unknown
    uncertainty = Uncertainty(n, spread, *parts, choices=choices)
    can_test = 0 < uncertainty.variance < math.inf and uncertainty.blocks > 1
    can_test &= not (own.untestable or other.untestable)
    return Gap(mean, n, uncertainty if can_test else None)


def _of_test_set(
    ours: Sequence[SamplingError], theirs: Sequence[SamplingError]
) -> tuple[float, float, float, float]:
    """From `churn` to `rounding`, by a two-way analysis of variance of seeds and blocks."""
    n, both = len(ours), (*ours, *theirs)
    grain = max(error.grain for error in both)
    known = [error.moves for error in both if error.moves is not None]
    if len(known) < len(both):  # as if the two rows erred independently, which is cautious
        return 0.0, sum(error.variance for error in both) / n, math.inf, grain / 2
    stacked = np.array(known, float)
    moves = stacked[:n] - stacked[n:]
    lasting = moves.sum(axis=0) / n
    churn = float(np.square(moves - lasting).sum()) / (n - 1)
    test_set = max(float(lasting @ lasting) - churn / n, 0) + grain
    blocks = min(max(error.blocks.bit_count() for error in both), len(lasting))
    # Seeds with the same predictions do not agree by rounding.
    return churn, test_set, blocks, min(grain / 2, churn)


def expected_maximum(count: int) -> float:
    """Of so many standard normal draws, by Blom's approximation."""
    return float(special.ndtri((count - 0.375) / (count + 0.25)))


def holm(ps: Mapping[Key, float], family: int = 0) -> dict[Key, float]:
    """Corrected for a family of these tests, or for a larger one of this size."""
    corrected, highest = {}, 0.0
    for place, key in enumerate(sorted(ps, key=ps.__getitem__)):
        highest = corrected[key] = max(highest, min(1.0, (max(family, len(ps)) - place) * ps[key]))
    return corrected
