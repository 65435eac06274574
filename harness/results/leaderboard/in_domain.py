"""The in-domain reference beside a leaderboard, and what it says of the baseline's drop.

It saw the targets' labels, so it is no row of the board: nothing ranks, tests or recommends it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from dgbench.harness.core.index import FOLDS, IN_DOMAIN
from dgbench.harness.core.records import Cost
from dgbench.harness.metrics.predictions import join_predictions
from dgbench.harness.results import missing
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE, Key, columns_of
from dgbench.harness.results.metrics import SOURCE
from dgbench.harness.results.scores import tabulate
from dgbench.harness.results.scores.measuring import Measurement, Measurer
from dgbench.harness.results.selection.models import select
from dgbench.harness.results.selection.rules import reported_part
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.stats.estimates import Difference, Estimate, average
from dgbench.harness.results.stats.significance import gap_between
from dgbench.harness.results.stats.verdicts import clears, judge


class Drop(NamedTuple):
    """The baseline's figures on the seeds that the reference has. Each gap is above 0 for worse."""

    validation: float | None
    in_domain: float
    held_out: float
    harder: float | None  # from validation to the reference
    recoverable: Difference  # from the reference to held out
    is_clear: bool  # whether that is above 0 by more than luck


@dataclass(frozen=True)
class Reference:
    board: Leaderboard
    baseline: str
    cells: Sequence[StoredCell]
    columns: Mapping[Key, Estimate]

    @property
    def label(self) -> str:
        return self.baseline + IN_DOMAIN

    def costs(self) -> list[Cost]:
        records = (one.record(c.trial) for one in self.cells for c in one.cell.candidates)
        return [record.cost for record in records if record]

    def targets(self, metric: str) -> list[str]:
        """The headings of those where both have a figure on some seed."""
        both = (
            (h, self.board.columns[metric, h][self.baseline]) for h in self.board.domains(metric)
        )
        return [h for h, one in both if one.values.keys() & self.columns[metric, h].values.keys()]

    def drop(self, metric: str, targets: Sequence[str]) -> Drop | None:
        """On average over these targets."""
        own, base = (self._average(metric, targets, label) for label in (None, self.baseline))
        higher, sign = self._direction(metric)
        [column] = judge([{self.baseline: base, self.label: own}], self.baseline, higher)
        if (gap := column[self.label].difference) is None:
            return None
        is_clear = gap.verdict == "better" or (gap.p is None and clears(own, base, sign, 1))
        if gap.low is not None and gap.high is not None:
            low, high = sorted((sign * gap.low, sign * gap.high))
            gap = gap._replace(low=low, high=high)
        # Validation has a column for each target only where each has a model of its own.
        has_own = self.board.layout.folds > 1 and self.board.domains(SOURCE + metric)
        source = self._average(SOURCE + metric, targets if has_own else [AVERAGE], self.baseline)
        seeds = own.values.keys() & base.values.keys()
        in_domain, held_out = (fmean(one.values[seed] for seed in seeds) for one in (own, base))
        known = seeds <= source.values.keys()
        validation = fmean(source.values[seed] for seed in seeds) if known else None
        harder = None if validation is None else sign * (validation - in_domain)
        gap = gap._replace(mean=sign * gap.mean)
        return Drop(validation, in_domain, held_out, harder, gap, is_clear)

    def closed(self, metric: str) -> dict[str, float]:
        """Each other row's share of what can be won back. None has one of a gap that may be 0."""
        targets, (_, sign) = self.targets(metric), self._direction(metric)
        if not ((drop := self.drop(metric, targets)) and drop.is_clear):
            return {}
        base = self._average(metric, targets, self.baseline)
        return {
            label: sign * gap.mean / drop.recoverable.mean
            for label in self.board.ranking(metric)
            if label != self.baseline
            and (gap := gap_between(self._average(metric, targets, label), base))
        }

    def _average(self, metric: str, headings: Sequence[str], label: str | None) -> Estimate:
        """Of a row, or else of the reference."""
        keys, rows = [(metric, heading) for heading in headings], self.board.columns
        return average([self.columns[k] if label is None else rows[k][label] for k in keys])

    def _direction(self, metric: str) -> tuple[bool, int]:
        higher = self.board.facts(metric).higher_is_better
        return higher, 1 if higher else -1


def reference_of(board: Leaderboard, references: Sequence[StoredCell]) -> Reference | None:
    rows = {row.cells[0].row for row in board.by_label.values()}
    by_row = group_by((one for one in references if one.row in rows), lambda one: one.row)
    if not by_row:
        return None
    row, cells = next(iter(by_row.items()))
    layout = replace(board.layout, seeds=sorted({one.cell.seed for one in cells}))
    measurer, by_seed = Measurer(layout), defaultdict(list)
    for one in _measured(cells, board, measurer):
        by_seed[one.cell.seed].append(one)
    measured = {(row, seed): measurer.pool(own) for seed, own in by_seed.items()}
    scores = [one for one in tabulate(layout, board.rule, measured) if one.metric in board.metrics]
    columns = {key: one[row.label] for key, one in columns_of(scores, layout, board.facts)}
    return Reference(board, row.label, cells, columns)


def _measured(
    cells: Sequence[StoredCell], board: Leaderboard, measurer: Measurer
) -> Iterator[Measurement]:
    """The folds of each target and seed together. Under any rule, they chose by validation."""
    for folds in group_by(cells, lambda one: (*one.cell.targets, one.cell.seed)).values():
        models = [found["source-val"] for *_, found in select(folds, ["source-val"])]
        found = [one if isinstance(one, str) else one.predictions() for one in models]
        cell, whole = folds[0].cell, [one for one in found if not isinstance(one, str)]
        if len(whole) < FOLDS:
            why = next((one for one in found if isinstance(one, str)), missing.NOT_RUN)
            yield Measurement(cell, otherwise=why)
        else:
            part = reported_part(board.rule, cell)
            yield measurer.of_predictions(cell, join_predictions([one.of(part) for one in whole]))
