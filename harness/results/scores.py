"""One figure of a table: its value on each seed, and how it stands in its column."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from dgbench.harness.results.statistics import Difference, compare


@dataclass
class Score:
    values: dict[int, float] = field(default_factory=dict)  # by seed
    gaps: dict[int, str] = field(default_factory=dict)  # why each other seed of the table has none
    unfinished: bool = False
    best: bool = False  # the best of its column, or not told from it
    difference: Difference | None = None  # from the baseline

    @property
    def mean(self) -> float | None:
        return fmean(self.values.values()) if self.values else None

    @property
    def reason(self) -> str:
        return ", ".join(sorted(set(self.gaps.values())))


def average(scores: Sequence[Score]) -> Score:
    """Seed by seed, on the seeds that have every part: a part never drops out of a mean."""
    result = Score(unfinished=any(score.unfinished for score in scores))
    for seed in sorted({seed for score in scores for seed in (*score.values, *score.gaps)}):
        if lacking := [score for score in scores if seed not in score.values]:
            result.gaps[seed] = lacking[0].gaps.get(seed, "not run")
        else:
            result.values[seed] = fmean(score.values[seed] for score in scores)
    return result


def worst(scores: Sequence[Score]) -> Score:
    """The one with the lowest mean, which is unknown while any is missing."""
    lowest = min(scores, key=lambda score: -1 if score.mean is None else score.mean)
    return Score(lowest.values, lowest.gaps, any(score.unfinished for score in scores))


def judge(column: Mapping[str, Score], baseline: str | None, lower_is_better: bool = False) -> None:
    """Run a column's two families of tests: against the baseline, and against the best."""

    def against(reference: str) -> dict[str, Difference]:
        others = {label: score.values for label, score in column.items() if label != reference}
        return compare(others, column[reference].values)

    if baseline is not None and baseline in column:
        for label, difference in against(baseline).items():
            column[label].difference = difference
    means = {label: mean for label, score in column.items() if (mean := score.mean) is not None}
    if len(means) < 2:
        return
    leader = (min if lower_is_better else max)(means, key=means.__getitem__)
    one_seed = len(column[leader].values) + len(column[leader].gaps) == 1
    told_apart = {label for label, gap in against(leader).items() if gap.significant}
    for label, mean in means.items():  # a row with too few seeds to test is not told apart
        column[label].best = mean == means[leader] if one_seed else label not in told_apart
