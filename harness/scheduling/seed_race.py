"""`seeds: auto`. This alone in the scheduler sees target scores, and all that it makes of them is
which of the planned cells run."""

from collections.abc import Iterator, Sequence
from typing import get_args

from dgbench.harness.core.index import OUTSIDE, Cell, Rule, StudyIndex
from dgbench.harness.planning.plan import CellPlan
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import leaderboard
from dgbench.harness.results.scores.evaluation import evaluate
from dgbench.harness.results.sources.cells import RowKey, StoredCell
from dgbench.harness.results.store import Store
from dgbench.harness.scheduling.cell_search import CellSearch


class SeedRace:
    """Of the rows of one table. Once all that was released is over, the scores decide on more."""

    def __init__(
        self, plans: Sequence[CellPlan], store: Store, known: set[str], stored: Sequence[Cell]
    ) -> None:
        """Seeds that the folder's tables have, by the `known` keys, are released from the start.

        The study's `stored` rows that this run does not name are compared with, and never run.
        """
        self._store, self._plans = store, plans
        labels, targets = {p.cell.label for p in plans}, {tuple(p.cell.targets) for p in plans}
        self._rivals = [
            cell
            for cell in stored
            if _table(cell) == _table(plans[0].cell) and tuple(cell.targets) in targets
            if cell.label not in labels and cell.fold is None and cell.run != OUTSIDE
        ]
        begun = {(p.cell.label, p.cell.seed) for p in plans if p.cell.key in known}
        self.held = {
            plan
            for plan in plans
            if plan.cell.in_reserve and (plan.cell.label, plan.cell.seed) not in begun
        }
        self._open = [plan for plan in plans if plan not in self.held]

    def is_due(self, searches: dict[CellPlan, CellSearch]) -> bool:
        while self._open and searches[self._open[-1]].is_over:
            self._open.pop()
        return not self._open

    def release(self, searches: dict[CellPlan, CellSearch]) -> list[CellPlan]:
        """The next cells, or none when the race has ended."""
        wanted = self._seeds_wanted([searches[p] for p in self._plans if p not in self.held])
        held = (plan for plan in self._plans if plan in self.held)
        released = [plan for plan in held if plan.cell.seed < wanted.get(plan.cell.label, 0)]
        self.held -= set(released)
        self._open = list(released)
        return released

    def _seeds_wanted(self, searches: list[CellSearch]) -> dict[str, int]:
        study = self._plans[0].study
        rule = min(study.config.selection, key=get_args(Rule).index)  # as a report opens with
        index = StudyIndex(name=study.name, config={}, selection=study.config.selection, cells=[])
        own = (
            one.plan.cell.model_copy(update={"candidates": [d.candidate for d in one.draws]})
            for one in searches
        )
        cells = [
            StoredCell(cell, RowKey(*cell.place[:3]), (index,), (self._store,))
            for cell in (*own, *self._rivals)
        ]
        (evaluation,) = evaluate(cells, [rule])
        return leaderboard(evaluation, rule).seeds_wanted()


def seed_races(plans: Sequence[CellPlan], store: Store) -> Iterator[SeedRace]:
    ranked = (plan for plan in plans if plan.cell.fold is None)  # not the in-domain reference
    tables = group_by(ranked, lambda plan: (plan.study.name, _table(plan.cell))).values()
    if racing := [own for own in tables if any(plan.cell.in_reserve for plan in own)]:
        stored = {study.name: study.cells for study in store.studies()}
        known = {cell.key for cells in stored.values() for cell in cells}
        known |= {name.rpartition("-")[0] for name in store.names("draws")}
        yield from (
            SeedRace(own, store, known, stored.get(own[0].study.name, [])) for own in racing
        )


def _table(cell: Cell) -> tuple[str, ...]:
    return cell.dataset, cell.backbone, cell.data_key, cell.backbone_key
