"""Several result folders as one: like cells merged, and unlike ones told apart."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import OUTSIDE, Cell, StudyIndex
from dgbench.harness.results.sources.ablation import searched_setting, split_rows
from dgbench.harness.results.sources.cells import Folder, RowKey, StoredCell
from dgbench.harness.results.sources.domainbed import Sweep
from dgbench.harness.results.sources.domainbed_files import SweepFolder
from dgbench.harness.results.sources.merging import merge_cells
from dgbench.harness.results.store import Store


@dataclass(frozen=True)
class Results:
    folders: Sequence[Folder]
    studies: Sequence[StudyIndex]
    cells: Sequence[StoredCell]
    references: Sequence[StoredCell]  # the in-domain cells, which are kept apart from every row
    by: Sequence[str] = ()  # searched settings, of which each set of values has a row
    stale: Sequence[str] = ()  # the labels of added rows that no longer fit their table

    def damage(self) -> list[str]:
        """What could not be read so far, or used."""
        return [
            f"Left out the added row '{label}': its study's data or splits have changed since. "
            "Add it again."
            for label in self.stale
        ] + [
            f"Skipped {'part of ' * isinstance(folder, Sweep)}{folder.describe(name)}, "
            f"which is damaged ({why})."
            for folder in self.folders
            for name, why in folder.damaged.items()
        ]

    def unasked_trials(self) -> set[str]:
        """Those that are stored, and that no study names any more."""
        cells = (cell for study in self.studies for cell in study.cells)
        named = {trial for cell in cells for one in cell.candidates for trial in one.trials()}
        return {trial for folder in self.folders for trial in folder.ids()} - named


def open_results(locations: Sequence[str | Path], by: Sequence[str] = ()) -> Results:
    if not locations:
        raise InputError("Name at least one results folder.")
    opened = _open({store.location: store for store in map(Store, locations)}.values())
    cells = [
        StoredCell(cell, RowKey(cell.dataset, cell.backbone, cell.label), (study,), (folder,))
        for folder, studies in opened.items()
        for study in studies
        for cell in study.cells
    ]
    stale = _stale(cells)
    cells = merge_cells([one for one in cells if one not in stale])
    folders = sorted(opened, key=lambda folder: folder.location)
    cells = [
        replace(one, others=tuple(folder for folder in folders if folder not in one.folders))
        if one.side is None
        else one
        for one in cells
    ]
    cells.sort(key=lambda one: OUTSIDE in one.cell.disclosures)  # added rows come last
    references = [one for one in cells if one.cell.fold is not None]
    cells = [one for one in cells if one.cell.fold is None]
    if by := list(dict.fromkeys(searched_setting(cells, name) for name in by)):
        cells = split_rows(cells, by)
    studies = [study for own in opened.values() for study in own]
    return Results([*opened], studies, cells, references, by, sorted({c.cell.label for c in stale}))


def _stale(cells: Sequence[StoredCell]) -> set[StoredCell]:
    """Added cells whose trained neighbours a later run has replaced."""

    def split(cell: Cell) -> Hashable:
        return cell.dataset, cell.backbone, cell.data_key, tuple(cell.sources), tuple(cell.targets)

    added = {one for one in cells if OUTSIDE in one.cell.disclosures}
    trained = {split(one.cell) for one in cells if added and one not in added}
    return {one for one in added if split(one.cell) not in trained}


def _open(stores: Iterable[Store]) -> dict[Folder, list[StudyIndex]]:
    """DomainBed's folders are read as one, since a sweep may be split over several."""
    opened: dict[Folder, list[StudyIndex]] = {}
    sweep = Sweep()
    for store in stores:
        if store.is_local and not Path(store.location).is_dir():
            raise InputError(f"There is no folder {store.location}. Name the `--out` of a run.")
        if store.names("studies"):
            opened[store] = [study for study in store.studies() if study.cells]
            if not opened[store]:
                raise _nothing_in(store, store.damaged)
        else:
            folder = SweepFolder(store)
            if not folder.runs:
                raise _nothing_in(store, folder.damaged)
            sweep.add(folder)
            opened[sweep] = []
    if sweep in opened:
        opened[sweep] = sweep.studies()
        if not opened[sweep]:
            raise _nothing_in(folder.store, folder.damaged)
    return opened


def _nothing_in(store: Store, damaged: dict[str, str]) -> InputError:
    for name, why in damaged.items():
        return InputError(f"{store.describe(name)} is damaged ({why}), and no results are left.")
    inner = next((n for n in store.names("") if store.read(f"{n}/report.html")), None)
    return InputError(
        f"{store.location} holds no results. "
        + (f"Did you mean {store.describe(inner)}? " if inner else "")
        + "Name the `--out` of a run, or a DomainBed sweep with one test environment per run."
    )
