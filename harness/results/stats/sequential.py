"""Which gaps more seeds could still settle, and so which rows `seeds: auto` gives them to."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from dgbench.harness.core.index import SEED_STEPS, seed_steps
from dgbench.harness.results.stats.estimates import ALPHA, Estimate
from dgbench.harness.results.stats.significance import gap_between
from dgbench.harness.results.stats.verdicts import Column

# What an unsettled gap takes: more seeds, a larger test set, or more seeds than it is worth.
Prospect = Literal["more seeds", "test set", "too close"]
Pair = tuple[str, str]  # a row, and the baseline or the leader
HOPE = 0.5  # standard errors by which a gap may yet grow: a chance of about 3 in 10


def prospects(
    ranked: Column, baseline: str | None, most: int, margin: float | None
) -> dict[Pair, Prospect]:
    """Of the unsettled comparisons with the baseline and the leader, given `most` seeds at most.

    `ranked` has been judged, and has the leader first.
    """
    looks, leader = len(seed_steps(most)), next(iter(ranked), "")
    levels: dict[Pair, float] = {}
    if baseline is not None and baseline in ranked:
        gaps = {label: one.difference for label, one in ranked.items() if one.difference}
        left = [label for label, gap in gaps.items() if not gap.is_settled]
        levels = {(label, baseline): ALPHA / len(left) for label in left}
    for label, one in ranked.items():
        is_open = one.best or len(one.values) == 1
        if is_open and label != leader and baseline not in (label, leader):
            levels[label, leader] = ALPHA / math.comb(len(ranked), 2)
    return {
        pair: found
        for pair, level in levels.items()
        if (found := _prospect(ranked[pair[0]], ranked[pair[1]], level / looks, most, margin))
    }


def seeds_wanted(ranked: Column, found: Mapping[Pair, Prospect], most: int) -> dict[str, int]:
    """For each row that is still in the race: the next step after the seeds that a pair shares."""
    wanted: dict[str, int] = {}
    for pair in (pair for pair, prospect in found.items() if prospect == "more seeds"):
        shared = min(len(ranked[label].values) for label in pair)
        step = next((step for step in seed_steps(most) if step > shared), most)
        wanted |= {label: max(step, wanted.get(label, 0)) for label in pair}
    return wanted


def _prospect(
    own: Estimate, other: Estimate, level: float, most: int, margin: float | None
) -> Prospect | None:
    """None where no number of seeds would bring a test."""
    if (gap := gap_between(own, other)) is None or own.untestable or other.untestable:
        return None
    if gap.n < SEED_STEPS[0]:
        return "more seeds"
    if (now := gap.uncertainty) is None:
        return None
    size, spread = abs(gap.mean), max(now.between_seeds, now.churn)
    if gap.n < most and not (margin and size + now.half_width(2 * level) < margin):
        growth = HOPE * math.sqrt(spread * (1 / gap.n - 1 / most))
        if size + growth > replace(now, seeds=most, between_seeds=spread).half_width(level):
            return "more seeds"
    return "test set" if now.is_beyond_test_set(size, level) else "too close"
