"""`dgbench add`: a row from the predictions of a model that was trained elsewhere.

The row is a study of its own in the folder, so that no later run replaces it.
"""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from dgbench.harness.commands.added_predictions import Answers, read_predictions
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import content_digest, digest
from dgbench.harness.core.index import OUTSIDE, Candidate, Cell, StudyIndex
from dgbench.harness.core.records import Component, History, Part, TrialRecord
from dgbench.harness.identity.rows import cell_key
from dgbench.harness.metrics.classification import WorstGroupAccuracy
from dgbench.harness.metrics.domains import combine
from dgbench.harness.reporting.api import Outputs, write_outputs
from dgbench.harness.results.metrics import WORST_GROUP
from dgbench.harness.results.sources.folders import open_results
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.lock import sole_driver
from dgbench.harness.results.store.predictions import encode_predictions

LONGEST_LABEL = 60


def add(folder: str | Path, predictions: str | Path, *, label: str) -> Outputs:
    """Add a row to a results folder, or replace one that was added under this label.

    `predictions` is a table with `example`, `target` and `seed` as `data_splits` gives them,
    `prediction`, and `p(CLASS)` if any. Raises `InputError` before anything is stored.
    """
    results, store, label = open_results([folder]), Store(folder), label.strip()
    trained = [one for one in results.cells if OUTSIDE not in one.cell.disclosures]
    if not 0 < len(label) <= LONGEST_LABEL:
        raise InputError(f"Give a --label of 1 to {LONGEST_LABEL} characters.")
    if any(label in (one.cell.row_title, one.row.label) for one in (*trained, *results.references)):
        raise InputError(f"{store.location} has trained a row '{label}'. Give another --label.")
    answers = read_predictions(Path(predictions).expanduser(), trained)
    files = [encode_predictions(one.predictions) for one in answers]
    settings = digest([OUTSIDE, *map(content_digest, files)])
    records = [_record(one, digest([settings, i])) for i, one in enumerate(answers)]
    cells = [
        cell
        for one, record in zip(answers, records, strict=True)
        for cell in _cells(one, label, settings, record.spec.id)
    ]
    name = f"added-{digest(label)}"
    with sole_driver(store):
        for record, content in zip(records, files, strict=True):
            store.write_artifact(record, "predictions", content)
            store.save_record(record)
        datasets, old = {cell.dataset for cell in cells}, store.study(name)
        kept = [cell for cell in (old.cells if old else []) if cell.dataset not in datasets]
        store.save_study(StudyIndex(name=name, config={}, selection=[], cells=kept + cells))
        return write_outputs(store)


def _record(answers: Answers, trial: str) -> TrialRecord:
    """As of a fit that took no steps. Its figures follow from its predictions."""
    like, history = answers.split.record, History(step=[0], epoch=[0], loss=[None], score=[0])
    if WORST_GROUP in like.history.metrics and not answers.split.cells[0].targets:
        parts: list[Part] = ["target", "target_80"]  # trials record it over the whole test split
        by_domain = {p: answers.predictions.of(p).by_domain(WorstGroupAccuracy()) for p in parts}
        history.metrics[WORST_GROUP] = {
            part: {"test": [combine(own.values(), "worst", True)]}
            for part, own in by_domain.items()
        }
    spec = like.spec.model_validate(
        like.spec.model_dump(include={"dataset", "fingerprint", "seed", "metric_versions"})
        | {"id": trial, "backbone": {"name": OUTSIDE}}
        | {"method": Component(name=OUTSIDE, version="", settings={})}
        | {"train": {"validation_metric": answers.split.cells[0].metrics[0]}}
    )
    return TrialRecord(
        spec=spec,
        state="done",
        finished_at=datetime.now(UTC),
        history=history,
        kept=0,
        weights_kept=False,
        metric_facts=like.metric_facts,
    )


def _cells(answers: Answers, label: str, settings: str, trial: str) -> Iterator[Cell]:
    """One in the table of each backbone."""
    for like in answers.split.cells:
        own = Cell(
            **like.model_dump(exclude={"method", "label", "settings_key", *_OF_THE_ROW}),
            method=OUTSIDE,
            label=label,
            backbone_key="",  # it stays in the table, whatever becomes of that backbone
            settings_key=settings,
            disclosures=[OUTSIDE],
            candidates=[Candidate(trial=trial)],
            run=OUTSIDE,
        )
        yield own.model_copy(update={"key": cell_key(own)})


_OF_THE_ROW = (
    *("disclosures", "findings", "candidates", "run", "in_reserve", "backbone_key"),
    *("role", "merges", "algorithm", "scheduler", "size"),
)
