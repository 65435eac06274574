"""What the tests say of a table's columns: who is better than the baseline, and who ties."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy import special

from dgbench.harness.results.scores import Score
from dgbench.harness.results.significance import SEED_COUNTS, Gap, gap_between, holm
from dgbench.harness.results.statistics import ALPHA, Difference, Verdict

Scores = Mapping[str, Score]  # a column, by label
Place = tuple[int, str]  # a column's number, and a label
CHANCE_LEVEL = 0.005  # that a board of rows at chance has one that passes for better


def judge(
    columns: Sequence[Scores],
    baseline: str | None,
    higher_is_better: bool = True,
    margin: float | None = None,
) -> None:
    """Mark the scores. All of these columns together get one 5% chance of a false finding."""
    sign = 1 if higher_is_better else -1
    gaps = {
        (i, label): _unless_flattered(gap, score, column[baseline], sign)
        for i, column in enumerate(columns)
        if baseline is not None and baseline in column
        for label, score in column.items()
        if label != baseline and (gap := gap_between(score, column[baseline]))
    }
    failed = {(i, k) for i, k in gaps for one in (k, baseline) if one and columns[i][one].failure}
    differences = _differences(gaps, sign, margin, failed)
    for (i, label), difference in differences.items():
        columns[i][label].difference = difference
    tested = [one for one in differences.values() if one.p is not None]
    # Unless they found something, the tests against the baseline have spent the 5%.
    is_spent = tested and not any(one.significant for one in tested)
    _mark_best(columns, baseline, sign, ALPHA / 10 if is_spent else ALPHA)


def _unless_flattered(gap: Gap, score: Score, baseline: Score, sign: int) -> Gap:
    """A lead that rests on the seeds that survived is not tested."""
    ahead = score if sign * gap.mean > 0 else baseline
    return Gap(gap.mean, gap.n, None) if ahead.failure else gap


def _differences(
    gaps: Mapping[Place, Gap], sign: int, margin: float | None, failed: set[Place]
) -> dict[Place, Difference]:
    tested = {place: (gap.mean, gap.uncertainty) for place, gap in gaps.items() if gap.uncertainty}
    ps = {place: noise.p(abs(mean)) for place, (mean, noise) in tested.items()}
    corrected, p_same = holm(ps), {}
    if margin is not None:  # two one-sided tests, of which that of the nearer edge decides
        room = {place: (margin - abs(mean), noise) for place, (mean, noise) in tested.items()}
        p_same = holm({place: n.p(r) / 2 if r > 0 else 1.0 for place, (r, n) in room.items()})
    found = {}
    for place, gap in gaps.items():
        if gap.uncertainty is None:
            found[place] = Difference(gap.mean, gap.n)
            continue
        verdict: Verdict = "can't tell"
        if p_same.get(place, 1) < ALPHA and place not in failed:
            verdict = "same"
        elif corrected[place] < ALPHA:
            verdict = "better" if sign * gap.mean > 0 else "worse"
        half = gap.uncertainty.half_width()
        ends = gap.mean - half, gap.mean + half
        found[place] = Difference(gap.mean, gap.n, *ends, ps[place], corrected[place], verdict)
    return found


def _mark_best(columns: Sequence[Scores], baseline: str | None, sign: int, level: float) -> None:
    ps, pairs = {}, 0
    for i, column in enumerate(columns):
        known = {k: sign * m for k, score in column.items() if (m := score.mean) is not None}
        means = {label: mean for label, mean in known.items() if not column[label].failure}
        if len(known) < 2 or not means:
            continue
        # The leader is picked after seeing the figures, so every pair of rows counts as a test.
        pairs += math.comb(len(means), 2)
        leader = max(means, key=means.__getitem__)
        own, is_one_seed = column[leader].difference, _seeds(column[leader]) == 1
        for label, mean in means.items():
            score = column[label]
            score.leads = math.isclose(mean, means[leader], rel_tol=1e-12)
            is_beaten = _shows(score.difference, -sign) or (label == baseline and _shows(own, sign))
            score.tied = not (score.leads or is_beaten or is_one_seed)
            if is_beaten:
                ps[i, label] = 0.0
            elif score.tied and baseline not in (label, leader):
                gap = gap_between(column[leader], score)
                if gap and gap.uncertainty:
                    ps[i, label] = gap.uncertainty.p(max(sign * gap.mean, 0))
    for (i, label), p in holm(ps, pairs).items():
        columns[i][label].tied &= p >= level


def _shows(difference: Difference | None, sign: int) -> bool:
    return difference is not None and difference.significant and sign * difference.mean > 0


def _seeds(score: Score) -> int:
    return len(score.values) + len(score.gaps)


@dataclass(frozen=True)
class Outlook:
    """What it would take to settle a gap, if it is as large as it seems."""

    seeds: int | None = None  # in all; None if no likely number will do
    is_beyond_test_set: bool = False  # whether no number at all will
    margin: float | None = None  # the least under which the two are the same already


def outlook(score: Score, other: Score, tests: int, margin: float | None) -> Outlook:
    gap = gap_between(score, other)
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


def clears(score: Score, floor: Score, sign: int, rows: int) -> bool:
    """Whether a score stands above a floor by more than the test set's luck.

    It is no finding, and asks less than one: two seeds at 90% and 95% are not at chance.
    """
    if score.mean is None or floor.mean is None:
        return False
    gap = gap_between(score, floor)
    if gap and (noise := gap.uncertainty):
        variance = noise.churn / noise.seeds + noise.test_set or noise.variance
    else:
        errors = (next(iter(one.errors.values()), None) for one in (score, floor))
        variance = sum(error.variance for error in errors if error)
    lead = round(sign * (score.mean - floor.mean), 10)
    return bool(lead > -special.ndtri(CHANCE_LEVEL / rows) * math.sqrt(variance))
