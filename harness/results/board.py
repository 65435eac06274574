"""The figures of one dataset and backbone: a score for each row, metric and domain."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import get_args

from dgbench.harness.core.index import Disclosure, Published
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import MetricFacts, TrialRecord
from dgbench.harness.core.settings import Combination
from dgbench.harness.results.cell_results import CellResult
from dgbench.harness.results.constant_predictor import guessed
from dgbench.harness.results.domainbed import Sweep
from dgbench.harness.results.metric_catalog import MetricCatalog
from dgbench.harness.results.sampling_error import SamplingError
from dgbench.harness.results.scores import Score
from dgbench.harness.results.verdicts import clears

AVERAGE = "average"
COMBINATIONS: tuple[str, ...] = get_args(Combination)
MOST_DOMAINS = 20  # that get a column or a curve each
STABLE_METRICS = {
    "overlap": MetricFacts(title="overlap", unit="%"),
    "top10_overlap": MetricFacts(title="top-10", unit="%"),
    "mean_rank": MetricFacts(title="mean rank", higher_is_better=False),
}
MATCH_METRICS = {
    "true_matches": MetricFacts(title="true matches", unit="%"),
    "examples_used": MetricFacts(title="examples used", unit="%"),
}

Column = tuple[str, str]  # a metric, and a domain's heading or one of COMBINATIONS
Pooled = tuple[float | str, SamplingError | None]


@dataclass
class Row:
    """One method on one dataset and backbone."""

    label: str
    method: str
    reported: list[CellResult] = field(default_factory=list)
    searches: list[CellResult] = field(default_factory=list)  # the cells that chose among trials
    pooled: dict[tuple[str, int], Pooled] = field(default_factory=dict)  # by metric and seed
    scores: dict[Column, Score] = field(default_factory=dict)
    trials: set[str] = field(default_factory=set)
    preparations: set[str] = field(default_factory=set)
    examples_seen: int = 0
    device_seconds: float = 0.0
    devices: set[str] = field(default_factory=set)
    failures: Counter[tuple[str, str]] = field(default_factory=Counter)  # message and advice
    preparation_notes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def budget(self) -> set[int]:
        """How many candidates its cells choose among."""
        return {search.cell.size for search in self.searches}

    @property
    def takes_steps(self) -> bool:
        """Whether a trial of it is known to have taken a gradient step."""
        return any(result.takes_steps for result in self.reported if result.chosen)

    @property
    def is_constant(self) -> bool:
        return {result.is_constant for result in self.reported if result.chosen} == {True}

    @property
    def disclosures(self) -> list[Disclosure]:
        return sorted({one for result in self.reported for one in result.cell.disclosures})

    @property
    def outdated(self) -> tuple[str, ...]:
        """Why its figures are known to be wrong."""
        return tuple(dict.fromkeys(why for result in self.reported for why in result.outdated))

    def by_target(self) -> dict[str, dict[int, CellResult]]:
        """The reported cells, by target and seed."""
        found: dict[str, dict[int, CellResult]] = defaultdict(dict)
        for result in self.reported:
            for target in result.cell.targets:
                found[target][result.cell.seed] = result
        return found

    def charge(self, record: TrialRecord) -> None:
        cost = record.cost
        self.examples_seen += cost.examples_seen
        self.device_seconds += cost.seconds * (cost.gpus or cost.cpus)
        if record.state == "failed" and record.failure:
            self.failures[record.failure.message, record.failure.advice] += 1
        elif cost.device:
            self.devices.add(cost.device)


@dataclass
class Board:
    """The rows of one dataset and backbone. `board_columns.filled` gives them their scores."""

    dataset: str
    backbone: str
    rows: list[Row]
    baseline: str | None
    metrics: list[str]  # each has a table; the first is the headline
    catalog: MetricCatalog
    margin: float | None = None  # in the headline's unit: a smaller gap counts as none
    constant: Row | None = None  # the constant predictor's figures, which no trial gave

    def __post_init__(self) -> None:
        self.results = [result for row in self.rows for result in row.reported]
        self.seeds = sorted({result.cell.seed for result in self.results})
        groups = {frozenset(result.cell.targets) for result in self.results}
        self.groups = len(groups)  # how many sets of targets are held out in turn
        self.targets = natural_order(target for group in groups for target in group)
        self.from_domainbed = isinstance(self.results[0].titled.folders[0], Sweep)
        self.columns: list[Column] = []
        self.facts: dict[str, MetricFacts] = {}  # of every metric in `columns`
        self.names: dict[str, str] = {}  # of the domain under each heading
        self.arguments: list[str] = []  # with which `dgbench report` gives it
        self._by_target = {row.label: row.by_target() for row in self.rows}

    @property
    def title(self) -> str:
        return f"{self.dataset}, {self.backbone}"

    @property
    def headline(self) -> str:
        return self.metrics[0]

    def main(self, metric: str) -> Column:
        """The column that ranks the rows: the average, unless the study names another."""
        column = metric, self.results[0].cell.headline_over
        return column if column in self.rows[0].scores else (metric, AVERAGE)

    def margin_of(self, metric: str) -> float | None:
        unit = self.facts[self.headline].unit
        is_alike = metric == self.headline or (unit and self.facts[metric].unit == unit)
        return self.margin if is_alike else None

    def ranked(self, metric: str) -> list[tuple[Row, float]]:
        """The rows that have a main figure and no failure, the best first."""
        scores = ((row, row.scores[self.main(metric)]) for row in self.rows)
        means = ((row, score.mean) for row, score in scores if not score.failure)
        known = [(row, mean) for row, mean in means if mean is not None]
        return sorted(known, key=lambda pair: pair[1], reverse=self.facts[metric].higher_is_better)

    def floor(self, metric: str) -> tuple[str, Score] | None:
        """The name and the main figure of what a method must beat to have learnt anything."""
        constants = [row for row in self.rows if row.is_constant]
        for row in filter(None, (*constants, self.constant)):
            if (score := row.scores.get(self.main(metric))) and score.values:
                return row.label, score
        if (figure := guessed(metric, max(result.classes for result in self.results))) is None:
            return None
        exact = dict.fromkeys(self.seeds, SamplingError(0.0))
        return "guessing", Score(dict.fromkeys(self.seeds, figure), errors=exact)

    def chance(self, metric: str) -> float | None:
        return floor[1].mean if (floor := self.floor(metric)) else None

    def at_chance(self, metric: str) -> list[Row]:
        """The rows that do not clear the floor, but for the floor's own."""
        if (floor := self.floor(metric)) is None:
            return []
        rows = [row for row, _ in self.ranked(metric) if not row.is_constant]
        how = floor[1], 1 if self.facts[metric].higher_is_better else -1, len(rows)
        return [row for row in rows if not clears(row.scores[self.main(metric)], *how)]

    def leader_on(self, metric: str) -> Row | None:
        """None while no row has a figure, and where all are at chance."""
        ranked, low = self.ranked(metric), {row.label for row in self.at_chance(metric)}
        has_learnt = any(row.label not in low and not row.is_constant for row, _ in ranked)
        return ranked[0][0] if has_learnt or (ranked and not low) else None

    @property
    def leader(self) -> Row | None:
        return self.leader_on(self.headline)

    def domains(self, metric: str) -> list[str]:
        """Their headings."""
        return [d for name, d in self.columns if name == metric and d not in COMBINATIONS]

    def cells(self, row: Row, domain: str) -> dict[int, CellResult]:
        """By seed, those that give a row's figures in a domain."""
        if self.groups == 1:
            return {result.cell.seed: result for result in row.reported}
        return self._by_target[row.label].get(domain, {})

    def published(self) -> list[Published]:
        """The published figures of the studies behind these rows, under the rows' titles."""
        found: dict[tuple[str, str], Published] = {}
        for result in self.results:
            cell = result.cell
            for study in result.titled.studies:
                for paper in study.published:
                    if (paper.dataset or cell.dataset) != cell.dataset:
                        continue
                    if (paper.backbone or cell.backbone) != cell.backbone:
                        continue
                    key = paper.source, paper.metric
                    if key not in found:
                        found[key] = paper.model_copy(deep=True)
                    if cell.label in paper.figures:
                        found[key].figures[result.titled.label] = paper.figures[cell.label]
        return list(found.values())
