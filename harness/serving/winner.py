"""Finds the trials that source validation chose for one row of a study's table."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Cell
from dgbench.harness.core.names import natural_order
from dgbench.harness.results.board import Board
from dgbench.harness.results.combining import Results
from dgbench.harness.results.leaderboard import aggregate
from dgbench.harness.results.migrations import upgrade_index
from dgbench.harness.results.selection import Choice, choose
from dgbench.harness.results.store import Store

StudyCell = tuple[str, Cell]  # a study's name, and one of its cells
MOST_LISTED = 12


@dataclass(frozen=True)
class WinningTrial:
    study: str
    cell: Cell
    choice: Choice
    unfinished: int  # trials of its search that could still take its place


class ResultsRow:
    """The cells of one method, dataset and backbone, over their targets and seeds."""

    def __init__(
        self,
        store: Store,
        *,
        method: str,
        dataset: str | None,
        backbone: str | None,
        study: str | None,
    ) -> None:
        cells = [
            (one.name, cell) for one in map(upgrade_index, store.studies()) for cell in one.cells
        ]
        if not cells:
            raise InputError(f"{store.location} holds no study. Give the folder that `run` wrote.")
        if study is not None:
            cells = _narrow(cells, "study", study, lambda entry: [entry[0]])
        cells = _narrow(cells, "method", method, lambda entry: [entry[1].label, entry[1].method])
        cells = _narrow(cells, "dataset", dataset, lambda entry: [entry[1].dataset])
        cells = _narrow(cells, "backbone", backbone, lambda entry: [entry[1].backbone])
        self.store = store
        self.searches = [cell for _, cell in cells if cell.role == "search"]
        self.cells = [entry for entry in cells if entry[1].role != "search"]

    def targets(self) -> list[str]:
        """A name for each set of domains that is held out together."""
        return list(dict.fromkeys(_target_names(cell)[0] for _, cell in self.cells))

    def seeds(self) -> list[int]:
        return list(dict.fromkeys(cell.seed for _, cell in self.cells))

    def winner(self, target: str | None, seed: int | None) -> WinningTrial:
        cells = _narrow(self.cells, "target", target, lambda entry: _target_names(entry[1]))
        wanted = str(cells[0][1].seed if seed is None else seed)
        cells = _narrow(cells, "seed", wanted, lambda entry: [str(entry[1].seed)])
        if len({cell.key for _, cell in cells}) > 1:  # the same titles over other settings
            cells = _narrow(cells, "study", None, lambda entry: [entry[0]])

        name, cell = cells[0]
        candidates = [candidate for _, twin in cells for candidate in twin.candidates]
        if choice := choose("source-val", candidates, self.store.record):
            return WinningTrial(name, cell, choice, self._unfinished(cell))
        if cell.role == "rerun" and candidates and all(c.rule != "source-val" for c in candidates):
            raise InputError(
                "This study re-ran only another rule's winners. Add `source-val` to its "
                "`selection` and run it again."
            )
        raise InputError(
            f"No trial of '{cell.label}' has finished for seed {cell.seed}. `dgbench status` "
            "says why, and running the study again runs what is missing."
        )

    def board(self, winner: WinningTrial, metrics: list[str]) -> Board:
        """The winner's row alone, as a report has it."""
        results = Results([self.store.location])
        titles = attrgetter("dataset", "backbone", "label")
        own = (one for one in results.cells if one.cell.label == winner.cell.label)
        wanted = next(titles(one) for one in own if one.cell.key == winner.cell.key)
        results.cells = [one for one in results.cells if titles(one) == wanted]
        return aggregate(results, "source-val", metrics=metrics).boards[0]

    def _unfinished(self, cell: Cell) -> int:
        if cell.role == "rerun":
            own = (one for one in self.searches if one.targets == cell.targets)
            cell = next((one for one in own if one.seed == cell.seed or not cell.merges), cell)
        records = (self.store.record(candidate.trial) for candidate in cell.candidates)
        return cell.size - sum(
            record is not None and record.state != "failed" for record in records
        )


def _narrow(
    entries: list[StudyCell],
    option: str,
    wanted: str | None,
    names: Callable[[StudyCell], list[str]],
) -> list[StudyCell]:
    """The entries that answer to `wanted`. They must agree on their first name, the full one."""

    def choices(among: list[StudyCell]) -> list[str]:
        return natural_order(names(entry)[0] for entry in among)

    if wanted is not None:
        exact = [entry for entry in entries if str(wanted) == names(entry)[0]]
        found = exact or [entry for entry in entries if str(wanted) in names(entry)]
        if not found:
            raise InputError(
                f"Found no {option} '{wanted}'. {suggest(str(wanted), choices(entries))}"
            )
        entries = found
    if len(choices(entries)) > 1:
        shown = [
            f"'{name.partition(',')[0] if option == 'target' else name}'"
            for name in choices(entries)
        ]
        listed = ", ".join(shown[:MOST_LISTED]) + ", ..." * (len(shown) > MOST_LISTED)
        raise InputError(f"Several models fit. Choose one with --{option}: {listed}.")
    return entries


def _target_names(cell: Cell) -> list[str]:
    return [",".join(cell.targets) or "none", *cell.targets]
