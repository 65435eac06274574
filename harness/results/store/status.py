"""The state of every trial that a folder's studies plan."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Cell
from dgbench.harness.core.records import Role
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.lock import may_have_driver

COLUMNS = [
    *("id", "method", "label", "dataset", "backbone", "targets", "left_out", "seed"),
    *("state", "finished_at", "seconds", "node", "error", "advice"),
]


@dataclass(frozen=True)
class Status:
    trials: pd.DataFrame
    preparations: pd.DataFrame
    damaged: list[str]  # files that are damaged or missing; their trials count as pending


def status(folder: str | Path) -> Status:
    """A row for each trial and each preparation. Optuna's trials appear as they are drawn."""
    store = Store(folder)
    cells = [cell for study in store.studies() for cell in study.cells]
    if not cells:
        raise InputError(f"{store.location} holds no study. Give the --out folder of a run.")
    begun = {name.removesuffix(".json") for name in store.names("running")}
    running = begun if begun and may_have_driver(store) else set()
    rows: dict[Role, dict[str, dict[str, Any]]] = {"trial": {}, "preparation": {}}

    def add(role: Role, trial: str, cell: Cell, left_out: str | None = None) -> str:
        if trial not in rows[role]:
            titles = cell.model_dump(include=set(COLUMNS)) | {"label": cell.row_title}
            progress = _progress(store, trial, role, trial in running)
            rows[role][trial] = {"id": trial, "left_out": left_out, **titles, **progress}
        return str(rows[role][trial]["state"])

    prepared = store.ids("preparation") | begun
    for cell in cells:
        for candidate in cell.candidates:
            can_win = add("trial", candidate.trial, cell) not in ("stopped", "diverged")
            for domain, extra in candidate.left_out.items() if can_win else ():
                add("trial", extra, cell, domain)
            for preparation in candidate.preparations:
                if can_win or preparation in prepared:
                    add("preparation", preparation, cell)
    tables = (pd.DataFrame(list(by_id.values()), columns=COLUMNS) for by_id in rows.values())
    return Status(next(tables), next(tables), [store.describe(name) for name in store.damaged])


def _progress(store: Store, trial: str, role: Role, begun: bool) -> dict[str, Any]:
    record = store.record(trial, role)
    if record is None or (begun and record.state != "done") or store.damaged_artifacts(record):
        return {"state": "running" if begun else "pending"}
    return {
        "state": record.state,
        "finished_at": record.finished_at and record.finished_at.isoformat(),
        "seconds": record.cost.seconds,
        "node": record.node,
        "error": record.failure and record.failure.message,
        "advice": record.failure and record.failure.advice,
    }
