"""One figure of a table: its value on each seed, and how it stands in its column."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from dgbench.harness.core.settings import Combination
from dgbench.harness.metrics.domains import combine
from dgbench.harness.results.sampling_error import SamplingError, of_average, of_quantile
from dgbench.harness.results.statistics import Difference

NOT_RUN = "not run"
NOT_RECORDED = "not recorded"
NO_MATCHES = "no matches"  # the method has no match table, and so nothing is missing
UNDEFINED = "undefined"  # the metric has no value on these examples, as AUROC on one class
NOT_FINITE = "not finite"
FAILURES = ("diverged", "failed", NOT_FINITE)
SEEDS_ONLY, BY_PREDICTIONS, BY_SCORES = "seeds", "seeds and test set", "seeds and test set's size"


@dataclass
class Score:
    values: dict[int, float] = field(default_factory=dict)  # by seed
    gaps: dict[int, str] = field(default_factory=dict)  # why each other seed of the table has none
    unfinished: bool = False
    failure: str = ""  # why it lacks figures that would have been poor, so that the rest flatter it
    errors: dict[int, SamplingError] = field(default_factory=dict)  # by seed, where known
    choices: int = 1  # how many domains it was picked from, for being the worst
    leads: bool = False  # whether it has its column's best mean
    tied: bool = False  # or else whether it can't be told from that
    difference: Difference | None = None  # from the baseline
    domain: str | None = None  # in the figure of the worst domain: which that is

    def add(self, seed: int, figure: float | str, error: SamplingError | None = None) -> None:
        """A seed's value, or why it has none."""
        if isinstance(figure, str):
            self.gaps[seed] = figure
            self.failure = figure if figure in FAILURES else self.failure
        else:
            self.values[seed] = figure
            self.errors |= {seed: error} if error else {}

    @property
    def best(self) -> bool:
        return self.leads or self.tied

    @property
    def covers(self) -> str:
        """What an interval of it allows for."""
        if len(self.errors) < len(self.values) or not self.values:
            return SEEDS_ONLY
        is_known = all(error.moves is not None for error in self.errors.values())
        return BY_PREDICTIONS if is_known else BY_SCORES

    @property
    def mean(self) -> float | None:
        return fmean(self.values.values()) if self.values else None

    @property
    def reason(self) -> str:
        return ", ".join(sorted(set(self.gaps.values())))


def average(scores: Sequence[Score]) -> Score:
    return combined(scores, "average", higher_is_better=True)


def combined(scores: Sequence[Score], how: Combination, higher_is_better: bool) -> Score:
    """Seed by seed, on the seeds that have every part. Only an undefined part is left out."""
    result = Score(unfinished=any(score.unfinished for score in scores))
    result.failure = next((score.failure for score in scores if score.failure), "")
    result.choices = max((score.choices for score in scores), default=1)
    for seed in sorted({seed for score in scores for seed in (*score.values, *score.gaps)}):
        gaps = (score.gaps.get(seed, NOT_RUN) for score in scores if seed not in score.values)
        gap = next((gap for gap in gaps if gap != UNDEFINED), None)
        figure = combine((score.values.get(seed) for score in scores), how, higher_is_better)
        errors = [(s.values[seed], s.errors.get(seed)) for s in scores if seed in s.values]
        if gap or figure is None:
            result.add(seed, gap or UNDEFINED)
        elif how == "average":
            result.add(seed, figure, of_average([error for _, error in errors]))
        else:
            result.add(seed, figure, of_quantile(figure, errors))
    return result


def worst(scores: Mapping[str, Score], higher_is_better: bool) -> Score:
    """The domain with the worst mean, which is unknown while any is missing."""
    sign = 1 if higher_is_better else -1
    ranks = {
        domain: -math.inf if (mean := score.mean) is None else sign * mean
        for domain, score in scores.items()
        if score.values or score.reason != UNDEFINED
    }
    domain = min(ranks, key=ranks.__getitem__, default=next(iter(scores)))
    found = scores[domain]
    stands_out = found.values and (len(ranks) == 1 or len(set(ranks.values())) > 1)
    unfinished = any(score.unfinished for score in scores.values())
    named = domain if stands_out else None
    failure = next((score.failure for score in scores.values() if score.failure), "")
    return replace(
        found, unfinished=unfinished, failure=failure, choices=max(len(ranks), 1), domain=named
    )
