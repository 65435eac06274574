"""What the tests say of a table's columns: who is better than the baseline, and who ties."""

import math
from collections.abc import Callable, Mapping, Sequence

from scipy import special

from dgbench.harness.results.stats.estimates import ALPHA, Difference, Estimate, Verdict
from dgbench.harness.results.stats.new_domains import Targets
from dgbench.harness.results.stats.significance import Gap, gap_between, holm

Column = Mapping[str, Estimate]  # by label
Place = tuple[int, str]  # a column's number, and a label
CHANCE_LEVEL = 0.005  # that a table of rows at chance has one that passes for better


def judge(
    columns: Sequence[Column],
    baseline: str | None,
    higher_is_better: bool = True,
    margin: float | None = None,
    looks: int = 1,
) -> list[Column]:
    """The columns with their verdicts. Together they get one 5% chance of a false finding.

    Where the scores decided how many seeds ran, that is shared among the `looks` at them.
    """
    sign = 1 if higher_is_better else -1

    def gap(i: int, label: str, other: str) -> Gap | None:
        return gap_between(columns[i][label], columns[i][other])

    differences = _differences(columns, gap, baseline, sign, margin, looks)
    leaders, ties = _best(columns, baseline, sign, differences, looks)
    return [
        {
            label: one._replace(
                leads=(i, label) in leaders,
                tied=(i, label) in ties,
                difference=differences.get((i, label)),
            )
            for label, one in column.items()
        }
        for i, column in enumerate(columns)
    ]


def judge_new_domains(
    column: Column,
    targets: Targets,
    baseline: str | None,
    higher_is_better: bool = True,
    margin: float | None = None,
    looks: int = 1,
) -> Column:
    """A judged column with the second claim, which has a 5% of its own."""
    if baseline is None:
        return column
    sign = 1 if higher_is_better else -1
    how = baseline, sign, margin, looks
    found = _differences([targets.average], lambda _, *pair: targets.gap(*pair), *how)
    return {
        label: one._replace(new_domains=gap, wins=targets.wins(label, baseline, sign))
        if (gap := found.get((0, label)))
        else one
        for label, one in column.items()
    }


def _differences(
    columns: Sequence[Column],
    gap_of: Callable[[int, str, str], Gap | None],
    baseline: str | None,
    sign: int,
    margin: float | None,
    looks: int,
) -> dict[Place, Difference]:
    found, tested, has_failure = {}, {}, set()
    for i, column in enumerate(columns):
        if baseline is None or (other := column.get(baseline)) is None:
            continue
        for label, one in column.items():
            if label == baseline or not (gap := gap_of(i, label, baseline)):
                continue
            found[i, label] = Difference(gap.mean, gap.n)
            # A lead that rests on the seeds that survived is not tested.
            if gap.uncertainty and not (one if sign * gap.mean > 0 else other).failure:
                tested[i, label] = gap.mean, gap.uncertainty
            if one.failure or other.failure:
                has_failure.add((i, label))
    ps = {place: noise.p(abs(mean)) for place, (mean, noise) in tested.items()}
    corrected, p_same = {place: min(p * looks, 1.0) for place, p in holm(ps).items()}, {}
    if margin is not None:  # two one-sided tests, of which that of the nearer edge decides
        room = {place: (margin - abs(mean), noise) for place, (mean, noise) in tested.items()}
        p_same = holm({place: n.p(r) / 2 if r > 0 else 1.0 for place, (r, n) in room.items()})
    for place, (mean, noise) in tested.items():
        verdict: Verdict = "can't tell"
        if p_same.get(place, 1) * looks < ALPHA and place not in has_failure:
            verdict = "same"
        elif corrected[place] < ALPHA:
            verdict = "better" if sign * mean > 0 else "worse"
        half = noise.half_width(ALPHA / looks)
        ends = mean - half, mean + half
        found[place] = Difference(mean, noise.seeds, *ends, ps[place], corrected[place], verdict)
    return found


def _best(
    columns: Sequence[Column],
    baseline: str | None,
    sign: int,
    differences: Mapping[Place, Difference],
    looks: int,
) -> tuple[set[Place], set[Place]]:
    """Those with a column's best mean, and those that can't be told from it."""

    def shows(place: Place, direction: int) -> bool:
        gap = differences.get(place)
        return gap is not None and gap.significant and direction * gap.mean > 0

    leaders, ties, ps, pairs = set(), set(), {}, 0
    for i, column in enumerate(columns):
        known = {k: sign * mean for k, one in column.items() if (mean := one.mean) is not None}
        means = {label: mean for label, mean in known.items() if not column[label].failure}
        if len(known) < 2 or not means:
            continue
        # The leader is picked after seeing the figures, so every pair of rows counts as a test.
        pairs += math.comb(len(means), 2)
        leader = max(means, key=means.__getitem__)
        is_one_seed = len(column[leader].values) + len(column[leader].gaps) == 1
        for label, mean in means.items():
            if leads := math.isclose(mean, means[leader], rel_tol=1e-12):
                leaders.add((i, label))
            if shows((i, label), -sign) or (label == baseline and shows((i, leader), sign)):
                ps[i, label] = 0.0
            elif not (leads or is_one_seed):
                ties.add((i, label))
                is_new = baseline not in (label, leader)
                gap = gap_between(column[leader], column[label]) if is_new else None
                if gap and gap.uncertainty:
                    ps[i, label] = gap.uncertainty.p(max(sign * gap.mean, 0))
    # Unless they found something, the tests against the baseline have spent the 5%.
    tested = [one for one in differences.values() if one.p is not None]
    level = ALPHA / 10 if tested and not any(one.significant for one in tested) else ALPHA
    return leaders, ties - {place for place, p in holm(ps, pairs).items() if p * looks < level}


def clears(own: Estimate, floor: Estimate, sign: int, rows: int) -> bool:
    """Whether a figure stands above a floor by more than the test set's luck.

    It is no finding, and asks less than one: two seeds at 90% and 95% are not at chance.
    """
    if own.mean is None or floor.mean is None:
        return False
    gap = gap_between(own._replace(untestable=False), floor._replace(untestable=False))
    if gap and (noise := gap.uncertainty):
        variance = noise.churn / noise.seeds + noise.test_set or noise.variance
    else:
        errors = (next(iter(one.errors.values()), None) for one in (own, floor))
        variance = sum(error.variance for error in errors if error)
    lead = round(sign * (own.mean - floor.mean), 10)
    return bool(lead > -special.ndtri(CHANCE_LEVEL / rows) * math.sqrt(variance))
