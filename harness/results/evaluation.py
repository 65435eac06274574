"""From stored cells to the table of scores. Records are read once, a cell at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from dgbench.harness.core.index import Cell, Rule
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.results import metrics, missing
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.measuring import Measurement, Measurer, Pooled, Value
from dgbench.harness.results.models import Model, select
from dgbench.harness.results.scores import CONSTANT, Score
from dgbench.harness.results.sources.cells import RowKey, StoredCell
from dgbench.harness.results.stats import sampling_error
from dgbench.harness.results.trials import Trial, trials_of

MOST_DOMAINS = 20  # that get a column or a curve each
# By label and seed: the measurement of each cell, and of all of them pooled.
Measured = dict[tuple[str, int], tuple[list[Measurement], Pooled]]


@dataclass(frozen=True)
class Layout:
    """The seeds and the targets of one dataset and backbone."""

    cells: Sequence[Cell]
    seeds: list[int]
    targets: list[str]
    folds: int  # how many sets of targets are held out in turn

    @classmethod
    def of(cls, stored: Sequence[StoredCell]) -> "Layout":
        cells = [one.cell for one in stored if one.cell.role != "search"]
        folds = {frozenset(cell.targets) for cell in cells}
        targets = natural_order(target for fold in folds for target in fold)
        return cls(cells, sorted({cell.seed for cell in cells}), targets, len(folds))

    @property
    def has_large_folds(self) -> bool:
        return len(self.targets) > max(self.folds, MOST_DOMAINS)

    def places(self) -> list[str]:
        """The domains under which a figure stands that each cell has once."""
        if self.folds == 1:
            return [""]
        firsts = (min(cell.targets) for cell in self.cells)
        return sorted(set(firsts)) if self.has_large_folds else self.targets


@dataclass(frozen=True)
class Evaluation:
    """All that a report is made from."""

    asked_metrics: Sequence[str]
    cells: Sequence[StoredCell]
    scores: Sequence[Score]  # of every row, domain and seed, if only to say why it is missing
    models: Sequence[Model]
    trials: Sequence[Trial]
    preparations: Mapping[RowKey, Mapping[str, TrialRecord]]


def evaluate(
    cells: Sequence[StoredCell], rules: Sequence[Rule], asked_metrics: Sequence[str] = ()
) -> Evaluation:
    """`asked_metrics` replace the studies' own wherever they suit the task."""
    metrics.check_suited(asked_metrics, [one.cell for one in cells])
    scores: list[Score] = []
    models: list[Model] = []
    trials: list[Trial] = []
    for (dataset, backbone), table in group_by(cells, lambda one: one.row[:2]).items():
        layout, shown = (
            Layout.of(table),
            metrics.shown_metrics(asked_metrics, [c.cell for c in table]),
        )
        is_narrow = len(layout.targets) <= MOST_DOMAINS
        blocks = sampling_error.BLOCKS if is_narrow else sampling_error.FEWER_BLOCKS
        measurer = Measurer(shown, blocks, averages_sources=layout.folds > 1)
        measured: dict[Rule, Measured] = {rule: {} for rule in rules}
        for row, own in group_by(table, attrgetter("row")).items():
            by_seed: dict[tuple[Rule, int], list[Measurement]] = defaultdict(list)
            for stored, records, selections in select(own, rules, shown):
                trials += trials_of(stored, records)
                models += (one for one in selections.values() if isinstance(one, Model))
                for rule, one in selections.items() if stored.cell.role != "search" else ():
                    by_seed[rule, stored.cell.seed].append(
                        measurer.measure(one, records)
                        if isinstance(one, Model)
                        else Measurement(stored.cell, otherwise=one)
                    )
            for (rule, seed), found in by_seed.items():
                measured[rule] |= _pooled(measurer, row.label, seed, found, measured[rule])
        for rule in rules:
            key = RowKey(dataset, backbone, CONSTANT)
            has_predictions = any(
                "predictions" in model.record.digests
                for model in models
                if (model.rule, model.stored.row[:2]) == (rule, key[:2])
            )
            scores += _scores(key, rule, layout, shown, measured[rule], has_predictions)
    known = {name for model in models for name in model.record.metric_facts}
    metrics.check_known(asked_metrics, known.union(*(one.cell.metrics for one in cells)))
    preparations = {
        row: dict(_preparations(own)) for row, own in group_by(cells, attrgetter("row")).items()
    }
    tables = tuple(cells), tuple(scores), tuple(models), tuple(trials)
    return Evaluation(asked_metrics, *tables, preparations)


def _pooled(
    measurer: Measurer, label: str, seed: int, cells: list[Measurement], so_far: Measured
) -> Measured:
    """A row's seed, without its predictions. Its labels may also score the constant predictor."""
    found = {label: (cells, measurer.pool(cells))}
    known, _ = so_far.get((CONSTANT, seed), ([], {}))
    if len(cells) > len(known) and (constant := measurer.constant(cells)):
        found[CONSTANT] = constant
    return {
        (name, seed): ([replace(one, held_out=missing.NO_PREDICTIONS) for one in own], pooled)
        for name, (own, pooled) in found.items()
    }


def _scores(
    table: RowKey,
    rule: Rule,
    layout: Layout,
    shown: Sequence[str],
    measured: Measured,
    has_predictions: bool,
) -> Iterator[Score]:
    real = [one for (label, _), (own, _) in measured.items() if label != CONSTANT for one in own]
    domains_of = dict(_domains(layout, shown, real))
    # A round accuracy hides its domain's size, which the others show.
    sizes: Counter[str] = Counter()
    for one in real:
        sizes |= Counter(one.sizes)

    for label in dict.fromkeys(label for label, _ in measured):
        row = table._replace(label=label)
        for seed in layout.seeds:
            cells, pooled = measured.get((label, seed), ([], {}))
            absent = Measurement(layout.cells[0], otherwise=missing.NOT_RUN)
            whole = cells[0] if cells and layout.folds == 1 else absent
            by_target = {target: one for one in cells for target in one.cell.targets}
            for metric in shown if label == CONSTANT else domains_of:
                gap = ""
                for domain in domains_of[metric]:
                    cell = by_target.get(domain, whole)
                    value, error = (
                        cell.value(metric, domain),
                        cell.errors.get(metric, {}).get(domain),
                    )
                    if isinstance(value, str):
                        gap = gap or (value if value != missing.UNDEFINED else "")
                    elif metric == "accuracy" and domain in cell.sizes and sizes[domain] > 1:
                        error = sampling_error.from_accuracy(value, sizes[domain])
                    yield Score(
                        row, rule, metric, domain, seed, *_split(value), error, cell.unfinished
                    )
                if has_predictions and has_combinations(layout, shown, metric):
                    value, error = (gap, None) if gap else pooled[metric]
                    unfinished = any(one.unfinished for one in cells)
                    yield Score(row, rule, metric, None, seed, *_split(value), error, unfinished)


def has_combinations(layout: Layout, shown: Sequence[str], metric: str) -> bool:
    """Whether its domains are also pooled and ranked, and not only averaged."""
    return metric in shown and bool(layout.targets or metric not in metrics.GROUP_METRICS)


def _domains(
    layout: Layout, shown: Sequence[str], cells: list[Measurement]
) -> Iterator[tuple[str, list[str]]]:
    """Each metric of a table, with its domains."""

    def values(metric: str) -> list[object]:
        return [one.values[metric] for one in cells if metric in one.values]

    def recorded(metric: str) -> set[str]:
        return {domain for own in values(metric) if isinstance(own, Mapping) for domain in own}

    first = layout.cells[0]
    for metric in dict.fromkeys([*shown, *filter(values, metrics.GROUP_METRICS)]):
        # With no targets every domain has a test split, and one cell covers them all.
        yield metric, layout.targets or natural_order(recorded(metric) or first.sources)
    for metric in (metrics.SOURCE + name for name in shown):
        own = recorded(metric) or first.validation_domains or first.sources
        yield metric, natural_order(own) if layout.folds == 1 else layout.places()
    for metric in (*metrics.STABLE_METRICS, *metrics.MATCH_METRICS):
        if set(values(metric)) - {missing.NO_MATCHES}:
            yield metric, layout.places()


def _split(value: Value) -> tuple[float | None, str]:
    return (None, value) if isinstance(value, str) else (value, "")


def _preparations(row: Sequence[StoredCell]) -> Iterator[tuple[str, TrialRecord]]:
    named = {n: one for one in row for c in one.cell.candidates for n in c.preparations}
    for name, stored in named.items():
        if record := stored.record(name, "preparation"):
            yield name, record.model_copy(update={"gallery": []})
