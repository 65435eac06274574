"""The floor of every table: what one answer for all examples scores, worked out from the labels."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.metrics.predictions import Predictions

Answer = NDArray[np.float64]  # each class's share, or the mean label alone


def constant_answer(validation: Predictions) -> Answer | None:
    """From the validation labels, since those of the training examples are not stored."""
    if not (classes := len(validation.classes)):
        return np.array([validation.labels.mean()]) if len(validation) else None
    counts = np.bincount(validation.labels, minlength=classes)[:classes]
    return counts / counts.sum() if counts.any() else None


def answered(predictions: Predictions, answer: Answer) -> Predictions:
    """The same examples, each given that answer."""
    size = len(predictions)
    if not predictions.classes:
        return replace(predictions, outputs=ModelOutputs(np.full(size, answer[0])))
    shares, is_kept = answer.astype(np.float32), predictions.outputs.kept_probabilities is not None
    outputs = ModelOutputs(
        prediction=np.full(size, shares.argmax()),
        confidence=np.full(size, shares.max()),
        label_probability=np.pad(shares, (0, len(predictions.unseen_classes)))[predictions.labels],
        kept_probabilities=np.broadcast_to(shares, (size, len(shares))) if is_kept else None,
    )
    return replace(predictions, outputs=outputs)


def guessed(metric: str, classes: int) -> float | None:
    """What guessing scores, for where the constant's figure is unknown or undefined."""
    return {"accuracy": 100 / classes if classes else None, "pearson": 0.0}.get(metric)
