"""A folder's trials and its held-out predictions, as DataFrames."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Candidate, Cell
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import Part, TrialRecord
from dgbench.harness.metrics.predictions import FEW_CLASSES, Predictions, join_predictions
from dgbench.harness.reporting import data_notes
from dgbench.harness.results.board import STABLE_METRICS
from dgbench.harness.results.cell_results import mean_of
from dgbench.harness.results.chosen_model import ADVICE, ChosenModel, current_metrics
from dgbench.harness.results.combining import Results
from dgbench.harness.results.migrations import corrections
from dgbench.harness.results.scores import NOT_RUN
from dgbench.harness.results.selection import Choice, choose
from dgbench.harness.results.store import examples_file
from dgbench.harness.results.titled_cell import TitledCell


def trials(*folders: str | Path) -> pd.DataFrame:
    """A row for each trial: its cell, its state, each setting and each score.

    Scores are averages over the domains, at the checkpoint that source validation chose:
    `accuracy` on the targets and `source_accuracy` on validation, and so for each metric.
    """
    found: dict[str, dict[str, Any]] = {}
    cells = Results(folders).cells
    for titled in cells:
        for row in _trial_rows(titled, _contenders(titled, cells)):
            found.setdefault(f"{row['id']} {titled.side}", row)
    return pd.DataFrame(list(found.values()))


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
    every = Results(folders).cells
    cells = [titled for titled in every if titled.cell.role != "search"]
    if not any(titled.label == method for titled in cells):
        labels = {titled.label for titled in cells if titled.cell.method == method}
        method = labels.pop() if len(labels) == 1 else method
    cells = _only(cells, "method", method, lambda titled: [titled.label])
    for noun, wanted in {"dataset": dataset, "backbone": backbone}.items():
        titles = natural_order(getattr(titled, noun) for titled in cells)
        if wanted is None and len(titles) > 1:
            raise InputError(f"Several rows fit. Choose one with {noun}=: {', '.join(titles)}.")
        cells = _only(cells, noun, wanted or titles[0], lambda t, noun=noun: [getattr(t, noun)])  # type: ignore[misc]
    if target is not None:
        cells = _only(cells, "target", str(target), lambda titled: titled.cell.targets)
    seed = cells[0].cell.seed if seed is None else seed
    cells = _only(cells, "seed", str(seed), lambda titled: [str(titled.cell.seed)])

    choices = [_choice(titled, _contenders(titled, every)) for titled in cells]
    held_out = join_predictions(list(map(_held_out, cells, choices)))
    held_out = held_out[np.argsort(held_out.example, kind="stable")]
    frame = _frame(held_out, example_names(cells[0], choices[0].record))
    return frame if target is None else frame[frame["domain"] == str(target)].reset_index(drop=True)


def _contenders(titled: TitledCell, cells: list[TitledCell]) -> list[Candidate]:
    """The candidates that a report chooses among: a rerun follows its search."""
    place = attrgetter("dataset", "backbone", "label", "cell.targets")
    if sum(candidate.rule == "source-val" for candidate in titled.cell.candidates) > 1:
        for search in cells:
            if search.cell.role == "search" and place(search) == place(titled):
                won = choose("source-val", search.cell.candidates, search.record)
                return titled.following(
                    won.candidate if won else None, "source-val"
                ).cell.candidates
    return titled.cell.candidates


def _trial_rows(titled: TitledCell, contenders: list[Candidate]) -> Iterator[dict[str, Any]]:
    cell = titled.cell
    named = {trial for candidate in cell.candidates for trial in candidate.trials()}
    records = {trial: titled.record(trial) for trial in named}
    choice = choose("source-val", contenders, records.get)

    found = " ".join(data_notes.findings([cell])) or None

    def row(candidate: Candidate, trial: str, left_out: str | None) -> dict[str, Any]:
        record, absent = records[trial], titled.why_absent(trial).replace(NOT_RUN, "pending")
        return {
            "id": trial,
            "dataset": titled.dataset,
            "backbone": titled.backbone,
            "method": cell.method,
            "label": titled.label,
            "targets": cell.targets,
            "left_out": left_out,
            "seed": cell.seed,
            "state": record.state if record else absent,
            "chosen": choice is not None and choice.candidate.trial == trial,
            "data_findings": found,
            "outdated": _outdated(titled, candidate, record),
            **(dict(_scores(cell, record)) if record else {}),
            **candidate.values,
            **(dict(_settings(record)) if record else {}),
        }

    for candidate in cell.candidates:
        yield (own := row(candidate, candidate.trial, None))
        for domain, extra in candidate.left_out.items():
            if records[extra] or own["state"] not in ("stopped", "diverged"):
                yield row(candidate, extra, domain)


def _outdated(titled: TitledCell, candidate: Candidate, record: TrialRecord | None) -> str | None:
    if record is None or record.state != "done":
        return None
    causes = corrections(titled.studies[0], titled.cell, candidate, record, record.history.best())
    return data_notes.outdated(causes) or None


def _scores(cell: Cell, record: TrialRecord) -> Iterator[tuple[str, float]]:
    history = record.history
    yield "seconds", record.cost.seconds
    if record.state not in ("done", "stopped") or history.choosable_from >= len(history.score):
        return
    best = history.best()
    yield "step", history.step[best]
    current = current_metrics(cell, record)
    named: dict[str, Part] = {"": cell.scored_on, "source_": "validation", "left_out_": "left_out"}
    for metric, parts in history.metrics.items():
        for prefix, part in named.items():
            if part in parts and metric in current:
                yield prefix + metric, mean_of(record, part, metric, best)
    if record.stable_features:
        yield from ((name, getattr(record.stable_features, name)) for name in STABLE_METRICS)
    if record.match_quality:
        yield from record.match_quality


def _settings(record: TrialRecord) -> Iterator[tuple[str, Any]]:
    """Under the keys that a search gives them, such as `train.lr`."""

    def flattened(prefix: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in settings.items():
            if isinstance(value, dict):
                yield from flattened(f"{prefix}{key}.", value)
            else:
                yield prefix + key, value

    spec = record.spec
    groups = {"train": spec.train, "method": spec.method.settings, "backbone": spec.backbone}
    return flattened("", {**groups, "dataset": spec.dataset.settings})


def _only(
    cells: list[TitledCell], noun: str, wanted: str, names: Callable[[TitledCell], list[str]]
) -> list[TitledCell]:
    if found := [titled for titled in cells if wanted in names(titled)]:
        return found
    known = {name for titled in cells for name in names(titled)}
    raise InputError(f"Found no {noun} '{wanted}'. {suggest(wanted, known)}")


def _choice(titled: TitledCell, contenders: list[Candidate]) -> Choice:
    if choice := choose("source-val", contenders, titled.record):
        return choice
    held_out = f" with {titled.cell.targets[0]} held out" if titled.cell.targets else ""
    raise InputError(
        f"'{titled.label}' has no trial chosen by source-val for seed {titled.cell.seed}"
        f"{held_out}. `dgbench status` says why. Finish the study, or choose one target=."
    )


def _held_out(titled: TitledCell, choice: Choice) -> Predictions:
    found = ChosenModel(titled, choice).of(titled.cell.scored_on)
    if isinstance(found, str):
        raise InputError(f"'{titled.label}' gives no predictions. {ADVICE[found]}")
    return found


def example_names(titled: TitledCell, record: TrialRecord) -> pa.ChunkedArray | None:
    """None for generated data, whose examples are known by their places."""
    name = examples_file(record.spec.fingerprint)
    for store in titled.stores():
        if content := store.read(name):
            try:
                return pq.ParquetFile(pa.BufferReader(content)).read()["example"]
            except (pa.ArrowException, OSError) as error:
                raise InputError(
                    f"{store.describe(name)} is damaged. Delete it and run the study again, "
                    "which writes it without training."
                ) from error
    return None


def _frame(held_out: Predictions, names: pa.ChunkedArray | None) -> pd.DataFrame:
    outputs, classes = (
        held_out.outputs,
        np.array(held_out.classes + held_out.unseen_classes, object),
    )
    columns = {
        "example": held_out.example if names is None else names.take(held_out.example).to_numpy(),
        "domain": np.array(held_out.domains, object)[held_out.domain],
        "label": classes[held_out.labels] if held_out.classes else held_out.labels,
        "prediction": classes[outputs.prediction] if held_out.classes else outputs.prediction,
    }
    if 0 < len(held_out.classes) <= FEW_CLASSES:
        chances = zip(held_out.classes, outputs.probabilities.T, strict=True)
        columns |= {f"p({name})": column for name, column in chances}
    return pd.DataFrame(columns)
