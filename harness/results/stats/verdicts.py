"""What the tests say of a table's columns: who is better than the baseline, and who ties."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import special

from dgbench.harness.results.stats.estimates import ALPHA, Difference, Estimate, Verdict
from dgbench.harness.results.stats.significance import SEED_COUNTS, gap_between, holm

Column = Mapping[str, Estimate]  # by label
Place = tuple[int, str]  # a column's number, and a label
CHANCE_LEVEL = 0.005  # that a table of rows at chance has one that passes for better


def judge(
    columns: Sequence[Column],
    baseline: str | None,
    higher_is_better: bool = True,
    margin: float | None = None,
) -> list[Column]:
    """The columns with their verdicts. Together they get one 5% chance of a false finding."""
    sign = 1 if higher_is_better else -1
    differences = _differences(columns, baseline, sign, margin) if baseline is not None else {}
    leaders, ties = _best(columns, baseline, sign, differences)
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


def _differences(
    columns: Sequence[Column], baseline: str, sign: int, margin: float | None
) -> dict[Place, Difference]:
    found, tested, has_failure = {}, {}, set()
    for i, column in enumerate(columns):
        for label, one in column.items() if baseline in column else ():
            if label == baseline or not (gap := gap_between(one, other := column[baseline])):
                continue
            found[i, label] = Difference(gap.mean, gap.n)
            # A lead that rests on the seeds that survived is not tested.
            if gap.uncertainty and not (one if sign * gap.mean > 0 else other).failure:
                tested[i, label] = gap.mean, gap.uncertainty
            if one.failure or other.failure:
                has_failure.add((i, label))
    ps = {place: noise.p(abs(mean)) for place, (mean, noise) in tested.items()}
    corrected, p_same = holm(ps), {}
    if margin is not None:  # two one-sided tests, of which that of the nearer edge decides
        room = {place: (margin - abs(mean), noise) for place, (mean, noise) in tested.items()}
        p_same = holm({place: n.p(r) / 2 if r > 0 else 1.0 for place, (r, n) in room.items()})
    for place, (mean, noise) in tested.items():
        verdict: Verdict = "can't tell"
        if p_same.get(place, 1) < ALPHA and place not in has_failure:
            verdict = "same"
        elif corrected[place] < ALPHA:
            verdict = "better" if sign * mean > 0 else "worse"
        half = noise.half_width()
        ends = mean - half, mean + half
        found[place] = Difference(mean, noise.seeds, *ends, ps[place], corrected[place], verdict)
    return found


def _best(
    columns: Sequence[Column],
    baseline: str | None,
    sign: int,
    differences: Mapping[Place, Difference],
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
    return leaders, ties - {place for place, p in holm(ps, pairs).items() if p < level}


@dataclass(frozen=True)
class Outlook:
    """What it would take to settle a gap, if it is as large as it seems."""

    seeds: int | None = None  # in all; None if no likely number will do
    is_beyond_test_set: bool = False  # whether no number at all will
    margin: float | None = None  # the least under which the two are the same already


def outlook(own: Estimate, other: Estimate, tests: int, margin: float | None) -> Outlook:
    gap = gap_between(own, other)
    if gap is None or (noise := gap.uncertainty) is None:
        is_early = gap is None or gap.n < SEED_COUNTS[0]
        return Outlook(SEED_COUNTS[0]) if is_early else Outlook(is_beyond_test_set=True)
    size, level = abs(gap.mean), ALPHA / tests
    aims = [(size, level)]
    if margin is not None and margin > size:
        aims.append((margin - size, 2 * level))
    aims = [aim for aim in aims if not noise.is_beyond_test_set(*aim)]
    counts = filter(None, (noise.seeds_for(*aim) for aim in aims))
    return Outlook(min(counts, default=None), not aims, size + noise.half_width(2 * level))


def clears(own: Estimate, floor: Estimate, sign: int, rows: int) -> bool:
    """Whether a figure stands above a floor by more than the test set's luck.

    It is no finding, and asks less than one: two seeds at 90% and 95% are not at chance.
    """
    if own.mean is None or floor.mean is None:
        return False
    gap = gap_between(own, floor)
    if gap and (noise := gap.uncertainty):
        variance = noise.churn / noise.seeds + noise.test_set or noise.variance
    else:
        errors = (next(iter(one.errors.values()), None) for one in (own, floor))
        variance = sum(error.variance for error in errors if error)
    lead = round(sign * (own.mean - floor.mean), 10)
    return bool(lead > -special.ndtri(CHANCE_LEVEL / rows) * math.sqrt(variance))
