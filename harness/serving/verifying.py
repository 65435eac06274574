"""An export must predict what its trial stored, from the same examples."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from dgbench.harness.core.dataset import Dataset, Examples
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.records import TrialRecord, TrialSpec
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.loading import load_verified
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.predictions import decode_predictions
from dgbench.harness.serving.predicting import predict

SAMPLE = 64
# Of a probability, or of the labels' deviation. Other hardware rounds otherwise.
TOLERANCES = {"float32": 0.02, "tf32": 0.05, "bfloat16": 0.2}
MOST_OFF = 0.05  # a share of the sample


def verify(record: TrialRecord, store: Store, model: Path) -> int:
    """How many examples were compared: none without the data, or where a batch decides them."""
    spec, card, content = record.spec, record.model, store.read_artifact(record, "predictions")
    stored = content and decode_predictions(content)
    if not stored or not card or card.joint_batch or not (data := data_of(spec)):
        return 0
    sample = stored[np.linspace(0, len(stored) - 1, min(SAMPLE, len(stored))).astype(int)]
    with warnings_off():
        answers = predict(model, modality_of(data[1].inputs).as_given(sample.example))
    outputs = sample.outputs
    if outputs.confidence is None:
        gaps = (answers["label"].to_numpy() - outputs.prediction) / card.label_scale[1]
    else:
        chances = answers[[f"p({name})" for name in sample.classes]].to_numpy()
        gaps = chances[np.arange(len(sample)), outputs.prediction] - outputs.confidence
    off = np.count_nonzero(~(abs(gaps) <= TOLERANCES[spec.train["precision"]]))
    if off > MOST_OFF * len(sample):
        raise InputError(
            f"The model differs from its trial, {spec.id}, on {off} of {len(sample)} examples, so "
            "nothing was exported. Its code or a library may have changed since it was trained. "
            "Run the study into a new folder, or export with --refit."
        )
    return len(sample)


def data_of(spec: TrialSpec) -> tuple[Dataset, Examples] | None:
    """None if it is gone, or is no longer what the trial had."""
    try:
        dataset = DATASETS[spec.dataset.name].model_validate(spec.dataset.settings)
        roles = spec.dataset.written_roles
        return dataset, load_verified(dataset, spec.seed, spec.fingerprint, roles)
    except (InputError, OSError, ValueError):
        return None


@contextmanager
def warnings_off() -> Iterator[None]:
    """They would be about a sample that the user did not give."""
    log = logging.getLogger("dgbench")
    was_disabled, log.disabled = log.disabled, True
    try:
        yield
    finally:
        log.disabled = was_disabled
