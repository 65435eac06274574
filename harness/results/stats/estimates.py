"""One figure of a table: its value on each seed, and how it stands in its column."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from types import MappingProxyType
from typing import Literal, NamedTuple

from scipy import special  # Student's t, without the second that importing scipy.stats takes

from dgbench.harness.core.settings import Combination
from dgbench.harness.metrics.domains import combine
from dgbench.harness.results.missing import FAILURES, NOT_RUN, UNDEFINED
from dgbench.harness.results.stats.sampling_error import SamplingError, of_average, of_quantile

Spread = Literal["std", "sem", "ci"]
Verdict = Literal["better", "worse", "same", "can't tell", "untested"]
ALPHA = 0.05
SEEDS_ONLY, BY_PREDICTIONS, BY_SCORES = "seeds", "seeds and test set", "seeds and test set's size"


class Difference(NamedTuple):
    """A mean difference over shared seeds. One seed gives no interval and no test."""

    mean: float
    n: int
    low: float | None = None
    high: float | None = None
    p: float | None = None
    p_holm: float | None = None
    verdict: Verdict = "untested"

    @property
    def significant(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def is_settled(self) -> bool:
        return self.verdict not in ("can't tell", "untested")


class Wins(NamedTuple):
    """How a row fared against another, target by target."""

    won: int
    lost: int
    targets: int
    worst_loss: float = 0.0  # in the metric's unit
    worst_target: str | None = None


class Estimate(NamedTuple):
    values: Mapping[int, float] = MappingProxyType({})  # by seed
    errors: Mapping[int, SamplingError] = MappingProxyType({})  # by seed, where known
    gaps: Mapping[int, str] = MappingProxyType({})  # why each other seed has no value
    failure: str = ""  # why it lacks values that would have been poor
    unfinished: bool = False
    untestable: bool = False  # whether the test set's luck matters, and is not known
    choices: int = 1  # how many domains it was picked from, for being the worst
    worst_domain: str | None = None  # which that is
    # `verdicts.judge` gives these.
    leads: bool = False  # whether it has its column's best mean
    tied: bool = False  # or else whether it can't be told from that
    difference: Difference | None = None  # from the baseline, on these targets
    # `verdicts.judge_new_domains` gives these, which are also against the baseline.
    new_domains: Difference | None = None
    wins: Wins | None = None

    @property
    def mean(self) -> float | None:
        return fmean(self.values.values()) if self.values else None

    @property
    def best(self) -> bool:
        return self.leads or self.tied

    @property
    def missing(self) -> str:
        return ", ".join(sorted(set(self.gaps.values())))

    @property
    def tested_on(self) -> str:
        """What an interval of it allows for."""
        if len(self.errors) < len(self.values) or not self.values:
            return SEEDS_ONLY
        is_known = all(error.moves is not None for error in self.errors.values())
        return BY_PREDICTIONS if is_known else BY_SCORES

    def spread(self, kind: Spread, population: bool = False) -> float | None:
        """What follows the ±. With `population`, `sem` is DomainBed's, which divides by n."""
        n, mean = len(self.values), self.mean
        if n < 2 or mean is None:
            return None
        squares = math.fsum((value - mean) ** 2 for value in self.values.values())
        if kind == "std":
            return math.sqrt(squares / (n - 1))
        if kind == "sem":
            return math.sqrt(squares / (n if population else n - 1) / n)
        return float(special.stdtrit(n - 1, 1 - ALPHA / 2)) * math.sqrt(squares / (n - 1) / n)


def estimate(
    by_seed: Iterable[tuple[int, float | str, SamplingError | None]], unfinished: bool = False
) -> Estimate:
    """From each seed, its value or why it has none, and the value's error."""
    values, errors, gaps, failure = {}, {}, {}, ""
    for seed, value, error in by_seed:
        if isinstance(value, str):
            gaps[seed], failure = value, value if value in FAILURES else failure
        else:
            values[seed] = value
            if error:
                errors[seed] = error
    return Estimate(values, errors, gaps, failure, unfinished)


def average(parts: Sequence[Estimate]) -> Estimate:
    return combined(parts, "average", higher_is_better=True)


def combined(parts: Sequence[Estimate], how: Combination, higher_is_better: bool) -> Estimate:
    """Seed by seed, on the seeds that have every part. Only an undefined part is left out."""

    def on(seed: int) -> tuple[int, float | str, SamplingError | None]:
        gaps = (part.gaps.get(seed, NOT_RUN) for part in parts if seed not in part.values)
        gap = next((gap for gap in gaps if gap != UNDEFINED), None)
        known = [(one.values[seed], one.errors.get(seed)) for one in parts if seed in one.values]
        if gap or (value := combine((v for v, _ in known), how, higher_is_better)) is None:
            return seed, gap or UNDEFINED, None
        if how == "average":
            return seed, value, of_average([error for _, error in known])
        return seed, value, of_quantile(value, known)

    seeds = sorted({seed for part in parts for seed in (*part.values, *part.gaps)})
    choices = max((part.choices for part in parts), default=1)
    return _made_of(parts, estimate(map(on, seeds)))._replace(choices=choices)


def worst(by_domain: Mapping[str, Estimate], higher_is_better: bool) -> Estimate:
    """The domain with the worst mean, which is unknown while any is missing."""
    sign = 1 if higher_is_better else -1
    ranks = {
        domain: -math.inf if (mean := part.mean) is None else sign * mean
        for domain, part in by_domain.items()
        if part.values or part.missing != UNDEFINED
    }
    domain = min(ranks, key=ranks.__getitem__, default=next(iter(by_domain)))
    stands_out = by_domain[domain].values and (len(ranks) == 1 or len(set(ranks.values())) > 1)
    found = _made_of([*by_domain.values()], by_domain[domain])
    return found._replace(choices=max(len(ranks), 1), worst_domain=domain if stands_out else None)


def _made_of(parts: Sequence[Estimate], whole: Estimate) -> Estimate:
    failure = next((part.failure for part in parts if part.failure), "")
    return whole._replace(
        failure=failure,
        unfinished=any(part.unfinished for part in parts),
        untestable=any(part.untestable for part in parts),
    )
