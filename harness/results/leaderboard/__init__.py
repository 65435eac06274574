"""One dataset and backbone under one rule: its scores as means over seeds, with their verdicts."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import AUTO_SEEDS, Rule
from dgbench.harness.core.records import MetricFacts
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard.columns import (
    AVERAGE,
    COMBINATIONS,
    Key,
    columns_of,
    headings,
)
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.metrics import facts_of
from dgbench.harness.results.scores import CONSTANT, Score
from dgbench.harness.results.scores.constant import guessed
from dgbench.harness.results.scores.evaluation import Evaluation
from dgbench.harness.results.scores.layout import Layout
from dgbench.harness.results.selection.models import Model
from dgbench.harness.results.selection.trial_summaries import Trial
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.domainbed import Sweep
from dgbench.harness.results.stats.estimates import Estimate, estimate
from dgbench.harness.results.stats.new_domains import Targets
from dgbench.harness.results.stats.sampling_error import SamplingError
from dgbench.harness.results.stats.sequential import Pair, Prospect, prospects, seeds_wanted
from dgbench.harness.results.stats.verdicts import Column, clears, judge, judge_new_domains

DEFAULT_BASELINE = "erm"
SMALL_GAP = 1.0  # points, within which no seeds are spent on a gap
MOST_UNSORTED = 12  # rows that keep the study's order; more are put best first


@dataclass(frozen=True, eq=False)
class Leaderboard:
    dataset: str
    backbone: str
    rule: Rule
    layout: Layout
    baseline: str | None
    margin: float | None  # in the headline's unit: a smaller gap counts as none
    scores: Sequence[Score]
    by_label: Mapping[str, Row]  # in the study's order
    shown: Sequence[str] = ()  # if not every row. All of them count in the tests

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.backbone}"

    @property
    def metrics(self) -> list[str]:
        return self.layout.metrics

    @property
    def headline(self) -> str:
        return self.metrics[0]

    @cached_property
    def cells(self) -> list[StoredCell]:
        return [one for row in self.by_label.values() for one in row.cells]

    @cached_property
    def models(self) -> list[Model]:
        return [model for row in self.by_label.values() for model in row.models]

    @cached_property
    def candidates(self) -> list[Trial]:
        """Each cell's trials that have a record, but for the leave-one-out ones."""
        trials = (t for row in self.rows for t in row.trials if t.run and t.left_out is None)
        return list({(trial.stored, trial.id): trial for trial in trials}.values())

    @cached_property
    def plotted(self) -> str:
        """The metric of the curves: the headline, unless the trials did not record it."""
        counts = Counter(model.plotted for model in self.models)
        return max(counts, key=counts.__getitem__, default=self.headline)

    @property
    def from_domainbed(self) -> bool:
        return isinstance(self.cells[0].folders[0], Sweep)

    @cached_property
    def rows(self) -> list[Row]:
        """In the order in which tables show them."""
        if self.shown:
            return [self.by_label[label] for label in self.shown]
        labels = list(self.by_label)
        if len(labels) > MOST_UNSORTED and not any(one.by_value for one in self.cells):
            labels = [*self.ranking(self.headline), *labels]
        return [self.by_label[label] for label in dict.fromkeys(labels)]

    @cached_property
    def columns(self) -> dict[Key, Column]:
        """A metric has three families of tests: its main column, its domains, and the rest."""
        judged: dict[Key, Column] = {}
        for (metric, *_), keys in group_by(self._means, self._family).items():
            higher = self.facts(metric).higher_is_better
            how = self.baseline, higher, self.margin_of(metric), self.layout.looks
            for key, column in zip(keys, judge([*map(self._unjudged, keys)], *how), strict=True):
                judged[key] = column
                if metric in self.metrics and key in (self.main(metric), (metric, AVERAGE)):
                    judged[key] = judge_new_domains(column, self.targets(metric), *how)
        return {key: judged[key] for key in self._means}

    def facts(self, metric: str) -> MetricFacts:
        return self._facts.get(metric) or facts_of(metric, self._recorded_facts)

    def domains(self, metric: str) -> dict[str, str]:
        """Those that have a column, by their headings."""
        return self._domains.get(metric, {})

    def targets(self, metric: str) -> Targets:
        """None are held out where every domain has its own test split."""
        held_out = self.domains(metric) if self.layout.targets else {}
        by_name = {name: self._means[metric, heading] for heading, name in held_out.items()}
        return Targets(self._unjudged((metric, AVERAGE)), by_name, self.layout.overlap)

    def main(self, metric: str) -> Key:
        """The column that ranks the rows: the average, unless the study names another."""
        key = metric, self.cells[0].cell.headline_over
        return key if key in self._means else (metric, AVERAGE)

    def main_column(self, metric: str) -> Column:
        return self.columns[self.main(metric)]

    def margin_of(self, metric: str) -> float | None:
        unit = self.facts(self.headline).unit
        is_alike = metric == self.headline or (unit and self.facts(metric).unit == unit)
        return self.margin if is_alike else None

    def ranking(self, metric: str) -> dict[str, float]:
        """The main figure of each row that has one and no failure, the best first."""
        column = self.main_column(metric).items()
        means = {k: mean for k, one in column if (mean := one.mean) is not None and not one.failure}
        order = sorted(means, key=means.__getitem__, reverse=self.facts(metric).higher_is_better)
        return {label: means[label] for label in order}

    def floor(self, metric: str) -> tuple[str | None, Estimate] | None:
        """What a method must beat to have learnt anything: a constant, by label, or guessing."""
        column = self._means[self.main(metric)]
        for label in (*(k for k, row in self.by_label.items() if row.is_constant), CONSTANT):
            if label in column and column[label].values:
                return label, column[label]
        cards = (model.record.model for model in self.models)
        classes = max((len(card.classes) for card in cards if card), default=0)
        if (value := guessed(metric, classes)) is None:
            return None
        return None, estimate((seed, value, SamplingError(0.0)) for seed in self.layout.seeds)

    def chance(self, metric: str) -> float | None:
        return floor[1].mean if (floor := self.floor(metric)) else None

    def at_chance(self, metric: str) -> list[str]:
        """The rows that do not clear the floor, but for the floor's own."""
        if (floor := self.floor(metric)) is None:
            return []
        labels = [label for label in self.ranking(metric) if not self.by_label[label].is_constant]
        how = floor[1], 1 if self.facts(metric).higher_is_better else -1, len(labels)
        return [label for label in labels if not clears(self.main_column(metric)[label], *how)]

    def leader(self, metric: str) -> str | None:
        """None while no row has a figure, and where all are at chance."""
        ranking, low = self.ranking(metric), self.at_chance(metric)
        has_learnt = any(k not in low and not self.by_label[k].is_constant for k in ranking)
        return next(iter(ranking), None) if has_learnt or not low else None

    def outlooks(self, metric: str) -> dict[str, Prospect]:
        """What it would take to settle each row's gap to the baseline, or else to the leader."""
        has_baseline = self.baseline in self.ranking(metric)
        found = self.prospects(metric).items()
        return {
            label: one
            for (label, other), one in found
            if not has_baseline or other == self.baseline
        }

    def seeds_wanted(self) -> dict[str, int]:
        """By the rows that `seeds: auto` carries on with."""
        found = self.prospects(self.headline)
        return seeds_wanted(self.main_column(self.headline), found, self._most_seeds)

    def prospects(self, metric: str) -> dict[Pair, Prospect]:
        column = self.main_column(metric)
        ranked = {k: column[k] for k in self.ranking(metric)} if self.leader(metric) else {}
        small = SMALL_GAP if self.facts(metric).unit == "%" else None
        return prospects(ranked, self.baseline, self._most_seeds, self.margin_of(metric) or small)

    @property
    def _most_seeds(self) -> int:
        return self.layout.most_seeds or AUTO_SEEDS

    def _unjudged(self, key: Key) -> Column:
        return {label: self._means[key][label] for label in self.by_label}

    @cached_property
    def _means(self) -> dict[Key, Column]:
        return dict(columns_of(self.scores, self.layout, self.facts))

    @cached_property
    def _domains(self) -> dict[str, dict[str, str]]:
        by_metric = group_by(self.scores, attrgetter("metric"))
        return {
            metric: {h: name for h, name in headings(own).items() if (metric, h) in self._means}
            for metric, own in by_metric.items()
        }

    @cached_property
    def _facts(self) -> dict[str, MetricFacts]:
        names = {score.metric for score in self.scores}
        return {name: facts_of(name, self._recorded_facts) for name in names}

    @cached_property
    def _recorded_facts(self) -> dict[str, MetricFacts]:
        return {k: facts for model in self.models for k, facts in model.record.metric_facts.items()}

    def _family(self, key: Key) -> tuple[str, bool, bool]:
        return key[0], key == self.main(key[0]), key[1] in COMBINATIONS


def leaderboard(
    evaluation: Evaluation, rule: Rule, baseline: str | None = None, margin: float | None = None
) -> Leaderboard:
    """Rows that are surely within `margin` of the baseline are the same as it."""
    cells, scores = evaluation.cells, [one for one in evaluation.scores if one.rule == rule]
    models = group_by(evaluation.models, lambda one: (one.rule, one.stored.row))
    trials = group_by(evaluation.trials, lambda one: one.stored.row)
    rows = {
        key.label: Row(
            key.label,
            own,
            models.get((rule, key), ()),
            trials.get(key, ()),
            evaluation.preparations[key],
        )
        for key, own in group_by(cells, attrgetter("row")).items()
    }
    (dataset, backbone, _), baseline = cells[0].row, _baseline(cells, baseline)
    return Leaderboard(dataset, backbone, rule, evaluation.layout, baseline, margin, scores, rows)


def check_comparison(
    cells: Sequence[StoredCell], baseline: str | None, margin: float | None
) -> None:
    if margin is not None and not 0 < margin < math.inf:
        raise InputError(
            f"--margin is {margin:g}. Give the largest gap that does not matter to you, above 0 "
            "and in the headline metric's unit, such as 1 for one point of accuracy."
        )
    if baseline is not None and _baseline(cells, baseline) is None:
        known = suggest(baseline, {one.row.label for one in cells})
        raise InputError(f"--baseline: no row is labelled '{baseline}'. {known}")


def _baseline(cells: Sequence[StoredCell], wanted: str | None) -> str | None:
    """The row with that label, or else the first that was split from it or is of that method."""
    fitting = (
        *(one for one in cells if one.row.label == wanted),
        *(one for one in cells if wanted and one.split_from == wanted),
        *(one for one in cells if one.cell.method == (wanted or DEFAULT_BASELINE)),
    )
    return fitting[0].row.label if fitting else None
