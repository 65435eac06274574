"""From stored cells to the table of scores. Records are read once, a cell at a time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dgbench.harness.core.index import Rule
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.metrics import check_known, check_suited
from dgbench.harness.results.scores import CONSTANT, Score, tabulate
from dgbench.harness.results.scores.layout import Layout
from dgbench.harness.results.scores.measuring import Measurement, Measurer, SeedMeasurements
from dgbench.harness.results.selection.models import Model, select
from dgbench.harness.results.selection.trial_summaries import Trial, trials_of
from dgbench.harness.results.sources.cells import RowKey, StoredCell


@dataclass(frozen=True)
class Evaluation:
    """All that is known of one dataset and backbone, under each rule that was asked for."""

    layout: Layout
    cells: Sequence[StoredCell]
    scores: Sequence[Score]
    models: Sequence[Model]
    trials: Sequence[Trial]
    preparations: Mapping[RowKey, Mapping[str, TrialRecord]]


def evaluate(
    cells: Sequence[StoredCell], rules: Sequence[Rule], metrics: Sequence[str] = ()
) -> list[Evaluation]:
    """`metrics` replace the studies' own wherever they suit the task."""
    check_suited(metrics, [one.cell for one in cells])
    tables = group_by(cells, lambda one: (one.row.dataset, one.row.backbone)).values()
    found = [_evaluate(own, rules, metrics) for own in tables]
    recorded = {name for one in found for model in one.models for name in model.record.metric_facts}
    check_known(metrics, recorded.union(*(one.cell.metrics for one in cells)))
    return found


def _evaluate(cells: list[StoredCell], rules: Sequence[Rule], metrics: Sequence[str]) -> Evaluation:
    layout = Layout.of([one.cell for one in cells], metrics)
    measurer, rows = Measurer(layout), group_by(cells, lambda one: one.row)
    models: list[Model] = []
    trials: list[Trial] = []
    measured: dict[Rule, dict[tuple[RowKey, int], SeedMeasurements]] = defaultdict(dict)
    for row, own in rows.items():  # one row's predictions are in memory at a time
        by_seed: dict[tuple[Rule, int], list[Measurement]] = defaultdict(list)
        for stored, records, selections in select(own, rules, layout.metrics):
            trials += trials_of(stored, records)
            models += (one for one in selections.values() if isinstance(one, Model))
            for rule, one in selections.items() if stored.cell.role != "search" else ():
                by_seed[rule, stored.cell.seed].append(measurer.measure(stored.cell, one, records))
        for (rule, seed), found in by_seed.items():
            measured[rule][row, seed] = measurer.pool(found)
            # The row that has the most targets lends the constant predictor its labels.
            known = measured[rule].get(place := (row._replace(label=CONSTANT), seed))
            if len(found) > len(known.cells if known else ()) and (new := measurer.constant(found)):
                measured[rule][place] = new
    scores = tuple(score for rule in rules for score in tabulate(layout, rule, measured[rule]))
    preparations = {row: dict(_preparations(own)) for row, own in rows.items()}
    return Evaluation(layout, tuple(cells), scores, tuple(models), tuple(trials), preparations)


def _preparations(row: Sequence[StoredCell]) -> Iterator[tuple[str, TrialRecord]]:
    named = {name: one for one in row for c in one.cell.candidates for name in c.preparations}
    for name, stored in named.items():
        if record := stored.record(name, "preparation"):
            yield name, record.model_copy(update={"gallery": []})
