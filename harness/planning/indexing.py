"""A plan's cells as an index, with all that it takes to run them again."""

from dgbench.harness.config.reading import Study
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.index import Cell, StoredRun, StudyIndex
from dgbench.harness.core.records import FORMAT_VERSION
from dgbench.harness.planning.earlier_cells import take_headlines
from dgbench.harness.results.store import Store

# Overriding only these leaves a study comparable with the figures that it cites.
PROTOCOL_NEUTRAL = {
    *("seeds", "selection", "diagnostics"),
    *("resources", "retries", "checkpoint_seconds", "keep_weights"),
}


def make_index(
    study: Study, cells: list[Cell], notes: list[str], bfloat16: bool, store: Store | None
) -> StudyIndex:
    run = StoredRun(
        config=study.portable_config(),
        folder=str(study.backbone_folder),
        plugins=[plugin.to_stored() for plugin in study.plugins],
        bfloat16=bfloat16,
        format_version=study.rerun.run.format_version if study.rerun else FORMAT_VERSION,
    )
    key = digest(run.model_dump(mode="json"))
    is_comparable = study.document.overridden <= PROTOCOL_NEUTRAL
    index = StudyIndex(
        name=study.name,
        config=run.config,
        selection=study.config.selection,
        cells=[cell.model_copy(update={"run": key}) for cell in cells],
        published=study.config.published if is_comparable else [],
        notes=notes,
        runs={key: run},
    )
    old = store.study(study.name) if store else None
    if study.rerun:
        old = old or study.rerun.index
        if not (study.rerun.is_latest or "metrics" in study.document.overridden):
            take_headlines(index.cells, old.cells)
        index = _in_place_of(old, index, study.rerun.is_latest)
    if old:  # some of its cells may stay in the folder
        used = {cell.run for cell in old.cells}
        index.runs = {k: r for k, r in old.runs.items() if k in used} | index.runs
    return index


def _in_place_of(old: StudyIndex, new: StudyIndex, is_latest: bool) -> StudyIndex:
    """A folder that is run again keeps every cell, in its order."""
    cells, is_unchanged = {cell.place: cell for cell in old.cells}, True
    for cell in new.cells:
        is_unchanged &= cells.get(cell.place, cell).key == cell.key
        cells[cell.place] = cell
    changes = {
        "format_version": new.format_version,
        "cells": list(cells.values()),
        "published": old.published if is_unchanged else [],
        "runs": new.runs,
    }
    return (new if is_latest else old).model_copy(update=changes)
