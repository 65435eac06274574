"""What a folder's index keeps when its study is run again with changes."""

import functools
import logging
from typing import TypeAlias

from dgbench.harness.core.index import Cell, StudyIndex
from dgbench.harness.results.store import Store, study_file

log = logging.getLogger("dgbench")

# Sources, validation domains and targets.
Division: TypeAlias = tuple[frozenset[str], frozenset[str], frozenset[str]]


def with_earlier_cells(new: StudyIndex, store: Store) -> StudyIndex:
    """Keep the methods, targets and seeds that were run before and are not named now.

    A row whose settings changed replaces its earlier self, and a target that is held out another
    way replaces its column. The records stay, so going back trains nothing.
    """
    old = store.study(new.name)
    if old is None:
        if (name := study_file(new.name)) in store.damaged:
            log.warning(
                "%s is damaged, so the tables will have only the rows of this run. Earlier trials "
                "are unharmed: name their rows again to bring them back.",
                store.describe(name),
            )
        return new
    rows = {_titles(cell): _settings(cell) for cell in new.cells}
    retitled = set(rows.values())
    keys, stored = {cell.key for cell in new.cells}, store.ids()
    splits = {(cell.dataset, _split(cell)) for cell in new.cells}

    @functools.cache
    def is_replaced(dataset: str, split: Division) -> bool:
        return any(title == dataset and _clash(split, other) for title, other in splits)

    def is_kept(cell: Cell) -> bool:
        if is_replaced(cell.dataset, _split(cell)):
            return False
        if _titles(cell) in rows:
            in_place = rows[_titles(cell)] == _settings(cell) and cell.key not in keys
        else:
            in_place = _settings(cell) not in retitled
        return in_place and any(candidate.trial in stored for candidate in cell.candidates)

    store.add_draws(old.cells)
    kept = list(filter(is_kept, old.cells))
    take_headlines(kept, new.cells)
    # Rows keep their places in the tables.
    order = {titles: i for i, titles in enumerate(dict.fromkeys(map(_titles, old.cells)))}
    cells = new.cells + kept
    if kept:
        cells.sort(key=lambda cell: order.get(_titles(cell), len(order)))
    return new.model_copy(update={"cells": cells})


def take_headlines(cells: list[Cell], latest: list[Cell]) -> None:
    """A table has one list of metrics: that of its latest run."""
    by_table = {(cell.dataset, cell.task): cell for cell in latest}
    for cell in cells:
        neighbour = by_table.get((cell.dataset, cell.task), cell)
        cell.metrics, cell.metric_versions = neighbour.metrics, neighbour.metric_versions


def _titles(cell: Cell) -> tuple[str, str, str]:
    return cell.dataset, cell.backbone, cell.label


def _split(cell: Cell) -> Division:
    return frozenset(cell.sources), frozenset(cell.validation_domains), frozenset(cell.targets)


def _clash(one: Division, other: Division) -> bool:
    """Whether the two splits would need the same column, or different tables."""
    side_by_side = one[-1] and other[-1] and one[-1].isdisjoint(other[-1])
    return not side_by_side and one != other


def _settings(cell: Cell) -> tuple[str, str, str, frozenset[str], frozenset[str]]:
    domains = frozenset(cell.sources + cell.targets)
    return (
        cell.data_key,
        cell.backbone_key,
        cell.settings_key,
        domains,
        frozenset(cell.validation_domains),
    )
