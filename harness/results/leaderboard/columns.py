"""The table of scores, pivoted: a column for each metric in each domain and their combinations."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import get_args

from dgbench.harness.core.records import MetricFacts
from dgbench.harness.core.settings import Combination
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.metrics import WORST_DOMAIN
from dgbench.harness.results.missing import UNDEFINED
from dgbench.harness.results.scores import CONSTANT, Score
from dgbench.harness.results.scores.layout import Layout
from dgbench.harness.results.stats.estimates import average, combined, estimate, worst
from dgbench.harness.results.stats.verdicts import Column

AVERAGE = "average"
COMBINATIONS: tuple[str, ...] = get_args(Combination)
Key = tuple[str, str]  # a metric, and a domain's heading or one of COMBINATIONS


def columns_of(
    scores: Sequence[Score], layout: Layout, facts: Callable[[str], MetricFacts]
) -> Iterator[tuple[Key, Column]]:
    for metric, own in group_by(scores, attrgetter("metric")).items():
        found = {d: _column(some) for d, some in group_by(own, attrgetter("domain")).items()}
        by_domain = {domain: column for domain, column in found.items() if domain is not None}
        rows = {
            label: {domain: column[label] for domain, column in by_domain.items()}
            for label in next(iter(found.values()))
        }
        if layout.has_domain_columns(metric):
            yield from (((metric, h), by_domain[name]) for h, name in headings(own).items())
        averages = {label: average([*parts.values()]) for label, parts in rows.items()}
        yield (metric, AVERAGE), averages
        if not layout.has_combinations(metric):
            continue
        if None in found:
            yield (metric, "pooled"), found[None]
        higher = facts(metric).higher_is_better
        lowest = {label: worst(parts, higher) for label, parts in rows.items()}
        yield (metric, "worst"), lowest
        yield (
            (metric, "p10"),
            {k: combined([*row.values()], "p10", higher) for k, row in rows.items()},
        )
        if metric == "accuracy" and len(layout.targets) > 1:
            yield (WORST_DOMAIN, AVERAGE), lowest


def headings(scores: Sequence[Score]) -> dict[str, str]:
    """Each domain by its heading, since one may be called "average"."""
    domains = dict.fromkeys(score.domain for score in scores)
    found = {}
    for domain in (name for name in domains if name is not None):
        heading = domain
        while heading in COMBINATIONS or (heading != domain and heading in domains):
            heading += " (domain)"
        found[heading] = domain
    return found


def _column(scores: Sequence[Score]) -> Column:
    """A row fails where its metric is undefined and another's is not, as on constant outputs."""
    defined = {one.seed for one in scores if one.value is not None and one.row.label != CONSTANT}
    column = {}
    for label, own in group_by(scores, lambda one: one.row.label).items():
        by_seed = ((s.seed, s.missing if s.value is None else s.value, s.error) for s in own)
        found = estimate(by_seed, unfinished=any(one.unfinished for one in own))
        if not found.failure and any(s.missing == UNDEFINED and s.seed in defined for s in own):
            found = found._replace(failure=UNDEFINED)
        column[label] = found._replace(untestable=any(one.untestable for one in own))
    return column
