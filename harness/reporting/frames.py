"""A folder's trials and its held-out predictions, as DataFrames."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.metrics.predictions import FEW_CLASSES, Predictions, join_predictions
from dgbench.harness.reporting.text.findings import findings, outdated
from dgbench.harness.results.missing import ADVICE
from dgbench.harness.results.selection.models import Model, select, selected_models
from dgbench.harness.results.selection.trials import trials_of
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.folders import open_results
from dgbench.harness.results.sources.lookup import find_row


def trials(*folders: str | Path) -> pd.DataFrame:
    """A row for each trial: its cell, its state, each setting and each score.

    Scores are averages over the domains, at the checkpoint that source validation chose:
    `accuracy` on the targets and `source_accuracy` on validation, and so for each metric.
    """
    by_cell: dict[StoredCell, list[dict[str, Any]]]
    by_cell = {stored: [] for stored in open_results(folders).cells}
    for stored, records, selections in select(by_cell, ["source-val"]):
        cell, model = stored.cell, selections["source-val"]
        found = " ".join(findings([cell])) or None
        for trial in trials_of(stored, records):
            record = records.get(trial.id)
            row = {
                "id": trial.id,
                "dataset": stored.row.dataset,
                "backbone": stored.row.backbone,
                "method": cell.method,
                "label": stored.row.label,
                "targets": cell.targets,
                "left_out": trial.left_out,
                "seed": cell.seed,
                "state": trial.state,
                "chosen": isinstance(model, Model) and model.candidate.trial == trial.id,
                "data_findings": found,
                "outdated": outdated(trial.outdated),
                "seconds": trial.cost.seconds if record else None,
                "step": trial.step,
                **trial.scores,
                **trial.values,
                **(_settings(record.spec) if record else {}),
            }
            by_cell[stored].append(row)
    rows: dict[tuple[str, int | None], dict[str, Any]] = {}
    for stored, own in by_cell.items():
        for row in own:  # cells may share a trial
            rows.setdefault((row["id"], stored.side), row)
    return pd.DataFrame(list(rows.values()))


def predictions(
    *folders: str | Path,
    method: str,
    seed: int | None = None,
    dataset: str | None = None,
    backbone: str | None = None,
    target: str | None = None,
) -> pd.DataFrame:
    """A row for each held-out example of the trials that source validation chose for a row.

    `method` is the row's label, and `seed` by default its first. The others narrow the choice.
    """
    cells = open_results(folders).cells
    row = find_row(cells, "{}=", method=method, dataset=dataset, backbone=backbone, target=target)
    models = selected_models(row, target, seed)
    held_out = join_predictions(list(map(_held_out, models)))
    frame = example_table(held_out[order := np.argsort(held_out.example, kind="stable")])
    if (names := models[0].stored.example_names(models[0].record)) is not None:
        frame["example"] = names.take(frame["example"].to_numpy()).to_numpy()
    if 0 < len(held_out.classes) <= FEW_CLASSES:
        frame[[f"p({name})" for name in held_out.classes]] = held_out.outputs.probabilities[order]
    return frame if target is None else frame[frame["domain"] == str(target)].reset_index(drop=True)


def example_table(predictions: Predictions, **more: Any) -> pd.DataFrame:
    """Each example's place, and by name its domain, label and prediction."""
    names = np.array(predictions.classes + predictions.unseen_classes, object)
    labels, said = predictions.labels, predictions.outputs.prediction
    columns = {
        "example": predictions.example,
        "domain": np.array(predictions.domains, object)[predictions.domain],
        "label": names[labels] if predictions.classes else labels,
        "prediction": names[said] if predictions.classes else said,
    }
    return pd.DataFrame(columns | more)


def _held_out(model: Model) -> Predictions:
    if isinstance(found := model.predictions(), str):
        raise InputError(f"'{model.label}' gives no predictions. {ADVICE[found]}")
    return found.of(model.cell.scored_on)


def _settings(spec: TrialSpec) -> dict[str, Any]:
    """Under the keys that a search gives them, such as `train.lr`."""

    def flattened(prefix: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in settings.items():
            if isinstance(value, dict):
                yield from flattened(f"{prefix}{key}.", value)
            else:
                yield prefix + key, value

    groups = {"train": spec.train, "method": spec.method.settings, "backbone": spec.backbone}
    return dict(flattened("", {**groups, "dataset": spec.dataset.settings}))
