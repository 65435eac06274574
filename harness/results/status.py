"""The state of every trial that a folder's studies plan, and of the run that is training them."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Candidate, Cell, StudyIndex
from dgbench.harness.core.records import Role
from dgbench.harness.results.selection.leaders import Entry, entry_of, leaders
from dgbench.harness.results.sources.cells import RowKey, StoredCell
from dgbench.harness.results.sources.merging import merge_cells
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.lock import Driver, last_driver

COLUMNS = [
    *("id", "method", "label", "dataset", "backbone", "targets", "left_out", "seed"),
    *("state", "finished_at", "seconds", "node", "error", "advice"),
]
NUMBER = re.compile(r"0x[0-9a-f]+|\b[0-9a-f]{16,}\b|-?\d[\d.,]*(e[-+]?\d+)?")
READERS = 16  # at once, of an object store


@dataclass(frozen=True)
class Status:
    trials: pd.DataFrame
    preparations: pd.DataFrame
    damaged: list[str]  # files that are damaged or missing; their trials count as pending
    undrawn: int  # trials that wait on a result to be drawn, and are not yet in `trials`
    driver: Driver | None  # of a run that is under way, or that died
    leaders: pd.DataFrame

    @property
    def failures(self) -> pd.DataFrame:
        """A row for each cause, the commonest first. Errors that differ in numbers are one."""
        failed = self.trials[self.trials["state"] == "failed"]
        causes = [NUMBER.sub("#", str(error).partition("\n")[0]) for error in failed["error"]]
        found = failed.groupby(pd.Series(causes, failed.index, str), sort=False).agg(
            trials=("id", "size"),
            labels=("label", lambda labels: list(labels.value_counts().index)),
            example=("id", "first"),
            error=("error", "first"),
            advice=("advice", "first"),
        )
        return found.sort_values("trials", ascending=False, kind="stable", ignore_index=True)


class _Place(NamedTuple):
    cell: Cell
    candidate: Candidate
    left_out: str | None = None


def status(folder: str | Path) -> Status:
    """A row for each trial and each preparation. Optuna's trials appear as they are drawn.

    Weights and predictions are checked only when no run is under way, as a run has checked them.
    """
    store = Store(folder)
    studies = list(store.studies())
    cells = [cell for study in studies for cell in study.cells]
    if not cells:
        raise InputError(f"{store.location} holds no study. Give the --out folder of a run.")
    driver = last_driver(store)
    is_live = driver is not None and driver.is_alive
    begun = {name.removesuffix(".json") for name in store.names("running")}
    entries: dict[str, Entry] = {}

    def read(role: Role, trial: str, place: _Place) -> dict[str, Any]:
        cell, is_running = place.cell, is_live and trial in begun
        row = {key: getattr(cell, key) for key in ("method", "dataset", "backbone", "seed")}
        row |= {"id": trial, "label": cell.row_title, "targets": list(cell.targets)}
        row |= {"left_out": place.left_out, "state": "running" if is_running else "pending"}
        record = store.record(trial, role) if trial in stored[role] else None
        if record is None or (is_running and record.state != "done"):
            return row
        if not is_live and store.damaged_artifacts(record):
            return row
        if trial == place.candidate.trial and (entry := entry_of(cell, record)):
            entries[trial] = entry
        return row | {
            "state": record.state,
            "finished_at": record.finished_at and record.finished_at.isoformat(),
            "seconds": record.cost.seconds,
            "node": record.node,
            "error": record.failure and record.failure.message,
            "advice": record.failure and record.failure.advice,
        }

    def read_all(role: Role, named: list[tuple[str, _Place]]) -> dict[str, dict[str, Any]]:
        first = dict(reversed(named))
        with ThreadPoolExecutor(READERS) as pool:
            rows = (map if store.is_local else pool.map)(lambda t: read(role, t, first[t]), first)
            return {row["id"]: row for row in rows}

    stored = {"trial": store.ids(), "preparation": store.ids("preparation")}
    places = [_Place(cell, candidate) for cell in cells for candidate in cell.candidates]
    own = read_all("trial", [(place.candidate.trial, place) for place in places])
    trials, preparations = [], []
    for place in places:
        trials.append((place.candidate.trial, place))
        can_win = own[place.candidate.trial]["state"] not in ("stopped", "diverged")
        for domain, extra in place.candidate.left_out.items() if can_win else ():
            trials.append((extra, place._replace(left_out=domain)))
        for one in place.candidate.preparations:
            if can_win or one in stored["preparation"] or one in begun:
                preparations.append((one, place))
    own |= read_all("trial", [pair for pair in trials if pair[0] not in own])
    return Status(
        _table(trials, own),
        _table(preparations, read_all("preparation", preparations)),
        [store.describe(name) for name in store.damaged],
        _undrawn(cells, own),
        driver,
        leaders(_as_reported(studies, store), entries),
    )


def _as_reported(studies: list[StudyIndex], store: Store) -> list[Cell]:
    """Studies may share a cell, or give one title to two things."""
    stored = [
        StoredCell(cell, RowKey(cell.dataset, cell.backbone, cell.label), (study,), (store,))
        for study in studies
        for cell in study.cells
    ]
    return [one.cell.model_copy(update=one.row._asdict()) for one in merge_cells(stored)]


def _undrawn(cells: list[Cell], rows: dict[str, dict[str, Any]]) -> int:
    """A search that ended with no winner has none to train again."""
    lost = {
        cell.place[:4]
        for cell in cells
        if cell.role == "search" and len(cell.candidates) == cell.size
        if all(rows[one.trial]["state"] in ("failed", "diverged") for one in cell.candidates)
    }
    return sum(max(c.size - len(c.candidates), 0) for c in cells if c.place[:4] not in lost)


def _table(named: list[tuple[str, _Place]], rows: dict[str, dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame([rows[trial] for trial in dict(named)], columns=COLUMNS)
