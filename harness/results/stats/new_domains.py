"""The targets as a sample of domains: what they say of one that nobody has seen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from scipy import special

from dgbench.harness.results.stats.estimates import Estimate, Wins
from dgbench.harness.results.stats.sampling_error import SamplingError
from dgbench.harness.results.stats.significance import Gap, gap_between

COVERAGE = 0.8  # the share of new domains that a range is to hold


@dataclass(frozen=True)
class Targets:
    """One metric's columns, each by label."""

    average: Mapping[str, Estimate]
    by_name: Mapping[str, Mapping[str, Estimate]]
    # Targets that are held out in turn share most of their sources, so their figures agree more
    # than independent ones would. Nadeau and Bengio (2003) add this to 1 / targets: 1 / sources.
    overlap: float = 0.0

    def gaps(self, label: str, other: str) -> dict[str, float]:
        """In each target, on the seeds that both averages have."""
        by_seed = self._by_seed(label, other).items()
        return {name: round(fmean(own.values()), 10) for name, own in by_seed}

    def gap(self, label: str, other: str) -> Gap | None:
        """The mean gap over all domains like these. One target says nothing of it."""
        ours, theirs = self.average[label], self.average[other]
        gap, by_seed = gap_between(ours, theirs), self._by_seed(label, other).values()
        if gap is None or gap.uncertainty is None or (n := len(by_seed)) < 2:
            return gap and replace(gap, uncertainty=None)
        # The targets' gaps also differ by each one's own luck of seeds, which is counted already.
        rests = [[v - ours.values[s] + theirs.values[s] for s, v in own.items()] for own in by_seed]
        luck = math.fsum(_variance(rest) / len(rest) for rest in rests) / (n - 1)
        between = max(_variance([fmean(own.values()) for own in by_seed]) - luck, 0)
        share = between * (1 / n + self.overlap)
        return replace(gap, uncertainty=replace(gap.uncertainty, targets=n, domains=share))

    def wins(self, label: str, other: str, sign: int) -> Wins | None:
        leads = {name: sign * gap for name, gap in self.gaps(label, other).items()}
        if len(leads) < 2:
            return None
        won, lost = (sum(side * lead > 0 for lead in leads.values()) for side in (1, -1))
        worst = min(leads, key=leads.__getitem__)
        return Wins(won, lost, len(leads), *((-leads[worst], worst) if lost else ()))

    def span(self, label: str, in_ratios: bool = False) -> tuple[float, float] | None:
        """Where one model's figure on one new domain may lie.

        An error's size varies `in_ratios`: one hard target is no sign of a very easy one.
        """
        parts = [column[label] for column in self.by_name.values()]
        if in_ratios := in_ratios and all(v > 0 for one in parts for v in one.values.values()):
            parts = [*map(_logarithm, parts)]
        if (n := len(means := [mean for one in parts if (mean := one.mean) is not None])) < 2:
            return None
        between_seeds = fmean((one.spread("std") or 0) ** 2 for one in parts if one.values)
        # Targets that happen to agree, as at 100%, still had the luck of their test sets.
        errors = [error.variance for one in parts for error in one.errors.values()]
        whole = (
            max(_variance(means), fmean(errors or [0])) * (1 + 1 / n + self.overlap) + between_seeds
        )
        reach = float(special.stdtrit(n - 1, (1 + COVERAGE) / 2)) * math.sqrt(whole)
        low, high = fmean(means) - reach, fmean(means) + reach
        return (math.exp(low), math.exp(high)) if in_ratios else (low, high)

    def error(self, label: str, other: str) -> float:
        """The standard error, over sets of targets, of what tells one row from its equals."""
        gaps = list(self.gaps(label, other).values())
        return math.sqrt(_variance(gaps) / 2 * (1 / len(gaps) + self.overlap))

    def _by_seed(self, label: str, other: str) -> dict[str, dict[int, float]]:
        seeds = self.average[label].values.keys() & self.average[other].values.keys()
        found = {}
        for name, column in self.by_name.items():
            ours, theirs = column[label].values, column[other].values
            if gaps := {s: ours[s] - theirs[s] for s in seeds if s in ours and s in theirs}:
                found[name] = gaps
        return found


def _logarithm(one: Estimate) -> Estimate:
    values = one.values
    errors = {s: SamplingError(error.variance / values[s] ** 2) for s, error in one.errors.items()}
    return Estimate({seed: math.log(value) for seed, value in values.items()}, errors)


def _variance(values: Sequence[float]) -> float:
    """The library's is exact, and far too slow for thousands of targets."""
    mean = fmean(values)
    return math.fsum((value - mean) ** 2 for value in values) / max(len(values) - 1, 1)
