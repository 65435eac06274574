"""The long table that the figures of every report and export come from."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dgbench.harness.core.index import Rule
from dgbench.harness.core.names import natural_order
from dgbench.harness.results.metrics import GROUP_METRICS, MATCH_METRICS, SOURCE, STABLE_METRICS
from dgbench.harness.results.missing import NO_MATCHES, NOT_RUN, UNDEFINED
from dgbench.harness.results.scores.layout import Layout
from dgbench.harness.results.scores.measuring import Figure, Measurement, SeedMeasurements
from dgbench.harness.results.sources.cells import RowKey
from dgbench.harness.results.stats.sampling_error import SamplingError, from_accuracy

CONSTANT = ""  # the label of the constant predictor, which no trial gave


class Score(NamedTuple):
    """One metric of one row's model, in one domain and on one seed."""

    row: RowKey
    rule: Rule
    metric: str  # with `source_` before it on validation
    domain: str | None  # None: all of the seed's held-out examples, pooled
    seed: int
    value: float | None
    missing: str  # why there is no value
    error: SamplingError | None
    unfinished: bool  # whether trials to come may change which model this is
    untestable: bool  # whether it is of held-out examples whose luck is not known


def tabulate(
    layout: Layout, rule: Rule, measured: Mapping[tuple[RowKey, int], SeedMeasurements]
) -> Iterator[Score]:
    """A score for every row, metric, domain and seed, if only to say why it is missing."""
    real = (own for (row, _), own in measured.items() if row.label != CONSTANT)
    cells = [one for own in real for one in own.cells]
    domains, sizes = dict(_domains(layout, cells)), Counter[str]()
    for one in cells:  # a round accuracy hides its domain's size, which the others show
        sizes |= Counter(one.sizes)
    is_pooled = any(one.has_predictions for one in cells)
    absent = Measurement(layout.cells[0], otherwise=NOT_RUN)

    def figures(
        own: SeedMeasurements, metric: str
    ) -> Iterator[tuple[str | None, Figure, bool, bool]]:
        by_target = {target: one for one in own.cells for target in one.cell.targets}
        gap = ""
        for domain in domains[metric]:
            one = by_target.get(domain, own.cells[0] if layout.folds == 1 else absent)
            value, error = one.figure(metric, domain)
            if isinstance(value, str):
                gap = gap or (value if value != UNDEFINED else "")
            elif metric == "accuracy" and domain in one.sizes and sizes[domain] > 1:
                error = from_accuracy(value, sizes[domain])
            # The binomial's error is too small where examples are right or wrong together.
            yield domain, (value, error), one.unfinished, error is None or one.may_be_linked
        if is_pooled and layout.has_combinations(metric):  # only where no domain is missing
            pooled = (gap, None) if gap else own.pooled[metric]
            yield None, pooled, any(one.unfinished for one in own.cells), pooled[1] is None

    for row in dict.fromkeys(row for row, _ in measured):
        # Under `seeds: auto` a row lacks nothing for having fewer seeds than another.
        begun = [seed for seed in layout.seeds if (row, seed) in measured]
        for seed in begun if layout.most_seeds else layout.seeds:
            own = measured.get((row, seed), SeedMeasurements([absent], {}))
            for metric in layout.metrics if row.label == CONSTANT else domains:
                for domain, (found, error), unfinished, is_unsure in figures(own, metric):
                    value, why = (None, found) if isinstance(found, str) else (found, "")
                    marks = unfinished, is_unsure and not why and metric in layout.metrics
                    yield Score(row, rule, metric, domain, seed, value, why, error, *marks)


def _domains(layout: Layout, cells: Sequence[Measurement]) -> Iterator[tuple[str, list[str]]]:
    """Each metric of a table, with its domains."""

    def values(metric: str) -> list[object]:
        return [one.values[metric] for one in cells if metric in one.values]

    def recorded(metric: str) -> set[str]:
        return {domain for own in values(metric) if isinstance(own, Mapping) for domain in own}

    first = layout.cells[0]
    for metric in dict.fromkeys([*layout.metrics, *filter(values, GROUP_METRICS)]):
        # With no targets every domain has a test split, and one cell covers them all.
        yield metric, layout.targets or natural_order(recorded(metric) or first.sources)
    for metric in (SOURCE + name for name in layout.metrics):
        own = recorded(metric) or first.validation_domains or first.sources
        yield metric, natural_order(own) if layout.folds == 1 else layout.places()
    for metric in (*STABLE_METRICS, *MATCH_METRICS):
        if set(values(metric)) - {NO_MATCHES}:
            yield metric, layout.places()
