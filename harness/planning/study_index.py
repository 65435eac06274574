"""A study's index: the cells of this run, and those of earlier runs that the folder keeps."""

import functools
import logging
from typing import TypeAlias

from dgbench.harness.config.reading import Study
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Cell, StoredRun, StudyIndex
from dgbench.harness.results.store import Store, study_file

log = logging.getLogger("dgbench")

# Overriding only these leaves a study comparable with the figures that it cites.
PROTOCOL_NEUTRAL = {
    *("seeds", "selection", "diagnostics", "in_domain", "loggers"),
    *("resources", "retries", "checkpoint_seconds", "keep_weights"),
}
# Sources, validation domains and targets.
Division: TypeAlias = tuple[frozenset[str], frozenset[str], frozenset[str]]


def make_index(
    study: Study, cells: list[Cell], notes: list[str], bfloat16: bool, store: Store
) -> StudyIndex:
    """It takes in what the folder holds at this moment."""
    run = StoredRun(
        config=study.portable_config(),
        folder=str(study.backbone_folder),
        plugins=[plugin.to_stored() for plugin in study.plugins],
        bfloat16=bfloat16,
    )
    key = digest(run.model_dump(mode="json"))
    index = StudyIndex(
        name=study.name,
        config=run.config,
        selection=study.config.selection,
        cells=[cell.model_copy(update={"run": key}) for cell in cells],
        published=study.config.published if study.document.overridden <= PROTOCOL_NEUTRAL else [],
        notes=notes,
    )
    old = store.study(study.name)
    if old is None and (name := study_file(study.name)) in store.damaged:
        log.warning(
            "%s is damaged, so the tables will have only the rows of this run. Earlier trials "
            "are unharmed: name their rows again to bring them back.",
            store.describe(name),
        )
    if study.earlier:
        old = old or study.earlier.index
        if not (study.earlier.is_latest or "metrics" in study.document.overridden):
            _take_headlines(index.cells, old.cells)
        index = _in_place_of(old, index, study.earlier.is_latest)
    elif old:
        index.cells = _with_earlier_cells(index, old, store)
    runs = (old.runs if old else {}) | {key: run}
    used = {key, *(cell.run for cell in index.cells)}
    index.runs = {name: run for name, run in runs.items() if name in used}
    return index


def _in_place_of(old: StudyIndex, new: StudyIndex, is_latest: bool) -> StudyIndex:
    """A folder that is run again keeps every cell, in its order."""
    cells = {cell.place: cell for cell in old.cells}
    is_unchanged = all(cells.get(cell.place, cell).key == cell.key for cell in new.cells)
    changes = {
        "format_version": new.format_version,
        "cells": list((cells | {cell.place: cell for cell in new.cells}).values()),
        "published": old.published if is_unchanged else [],
    }
    return (new if is_latest else old).model_copy(update=changes)


def _with_earlier_cells(new: StudyIndex, old: StudyIndex, store: Store) -> list[Cell]:
    """Keep the methods, targets and seeds that were run before and are not named now.

    A row whose settings changed replaces its earlier self, and a target that is held out another
    way replaces its column. The records stay, so going back trains nothing.
    """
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
    _take_headlines(kept, new.cells)
    # Rows keep their places in the tables.
    order = {titles: i for i, titles in enumerate(dict.fromkeys(map(_titles, old.cells)))}
    cells = new.cells + kept
    if kept:
        cells.sort(key=lambda cell: order.get(_titles(cell), len(order)))
    return cells


def _take_headlines(cells: list[Cell], latest: list[Cell]) -> None:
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
    # Forward targets each have other domains, and `data_key` covers them all.
    domains = frozenset(cell.sources + cell.targets if cell.time is None else ())
    return (
        cell.data_key,
        cell.backbone_key,
        cell.settings_key,
        domains,
        frozenset(cell.validation_domains),
    )
