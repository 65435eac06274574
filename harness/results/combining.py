"""Several result folders as one: like cells merged, and unlike ones told apart."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import StudyIndex
from dgbench.harness.results.ablation import ablation_notes, searched_setting, split_rows
from dgbench.harness.results.domainbed import Sweep
from dgbench.harness.results.domainbed_files import SweepFolder
from dgbench.harness.results.migrations import upgrade_index
from dgbench.harness.results.pooling import pool_cells
from dgbench.harness.results.store import Store
from dgbench.harness.results.titled_cell import Folder, TitledCell


class Results:
    def __init__(self, locations: Sequence[str | Path], by: str | None = None) -> None:
        """`by` is a searched setting: each of its values gets a row."""
        if not locations:
            raise InputError("Name at least one results folder.")
        opened = _open({store.location: store for store in map(Store, locations)}.values())
        self.folders = list(opened)
        self.studies = [study for studies in opened.values() for study in studies]
        cells = [
            TitledCell(cell, cell.dataset, cell.backbone, cell.label, [study], [folder])
            for folder, studies in opened.items()
            for study in studies
            for cell in study.cells
        ]
        self._named = {t for one in cells for c in one.cell.candidates for t in c.trials()}
        self.cells, self._disputed = pool_cells(cells)
        for titled in self.cells:
            if titled.side is None:
                others = (folder for folder in self.folders if folder not in titled.folders)
                titled.others = sorted(others, key=lambda folder: folder.location)
        self.by = None if by is None else searched_setting(self.cells, by)
        if self.by:
            self.cells = split_rows(self.cells, self.by)

    def warnings(self) -> list[str]:
        """What could not be read so far."""
        return [
            f"Skipped {'part of ' * isinstance(folder, Sweep)}{folder.describe(name)}, "
            f"which is damaged ({why})."
            for folder in self.folders
            for name, why in folder.damaged.items()
        ]

    def notes(self) -> list[str]:
        notes = [note for study in self.studies for note in study.notes]
        notes += ablation_notes(self.cells, self.by) if self.by else []
        notes += [
            f"{', '.join(labels)}: their folders hold the same trial with different figures, "
            "as after a change of code or of machine. So each has its own row."
            for labels in self._disputed
        ]
        if unnamed := set().union(*(folder.ids() for folder in self.folders)) - self._named:
            notes.append(f"Trials left out, because no study now asks for them: {len(unnamed)}.")
        return notes


def _open(stores: Iterable[Store]) -> dict[Folder, list[StudyIndex]]:
    """DomainBed's folders are read as one, since a sweep may be split over several."""
    opened: dict[Folder, list[StudyIndex]] = {}
    sweep = Sweep()
    for store in stores:
        if store.is_local and not Path(store.location).is_dir():
            raise InputError(f"There is no folder {store.location}. Name the `--out` of a run.")
        if store.names("studies"):
            opened[store] = [upgrade_index(study) for study in store.studies() if study.cells]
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
