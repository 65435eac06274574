"""A chosen checkpoint's figures: from its predictions, from its curves, or why there are none."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Cell
from dgbench.harness.core.metric import Metric, NotKept
from dgbench.harness.core.records import Part, TrialRecord
from dgbench.harness.metrics.predictions import Predictions, join_predictions
from dgbench.harness.results.metric_catalog import ONLY_RECORDED, MetricCatalog
from dgbench.harness.results.sampling_error import examples_behind
from dgbench.harness.results.scores import NOT_FINITE, NOT_RECORDED, UNDEFINED
from dgbench.harness.results.selection import Choice
from dgbench.harness.results.titled_cell import TitledCell

T = TypeVar("T")
ByDomain = dict[str, float | None]  # None where the metric is undefined

# Why a trial that finished cannot give a metric, and what to do about it.
NO_PREDICTIONS = "no predictions"
NO_PROBABILITIES = "no probabilities"
DAMAGED_PREDICTIONS = "damaged predictions"
OTHER_CHECKPOINT = "other checkpoint"
NEEDS_PLUGIN = "needs plugin"
NO_CHOICE = "no validation score"
_RECORD_IT = "Name the metric under the study's `metrics`, and run it into a new folder."
ADVICE = {
    NO_PREDICTIONS: "Results of format 1 and DomainBed's hold only accuracies. To get other "
    "figures, run the study into a new folder.",
    NO_PROBABILITIES: "With this many classes and examples, a trial keeps only the probabilities "
    f"of the predicted and the true class. {_RECORD_IT}",
    DAMAGED_PREDICTIONS: "A trial's file of predictions is damaged or gone. Run the study again, "
    "which trains that trial anew.",
    OTHER_CHECKPOINT: "Predictions are kept at the checkpoint that source-val chooses, and this "
    f"rule chose another. Use --select source-val. Or, for each domain's figure: {_RECORD_IT}",
    NEEDS_PLUGIN: "It has to be computed, and the metric's code is not loaded. Name its file with "
    "--plugin.",
    NOT_FINITE: "The model gave NaN or infinity for a held-out example. Look for inputs far "
    "outside the sources' range.",
    NO_CHOICE: "The validation metric is undefined on all that this rule chooses by, as AUROC is "
    "on one class. Set `validation_over: pooled` or another `validation_metric`, under `train`.",
}


class ChosenModel:
    """Each figure is a value, or else the reason for its absence as a string."""

    def __init__(self, titled: TitledCell, choice: Choice) -> None:
        self.history, self.evaluation = choice.record.history, choice.evaluation
        self._current = current_metrics(titled.cell, choice.record)
        self._parts: dict[Part, Predictions] = {}
        self.predictions: Predictions | str
        if "predictions" not in choice.record.digests:
            self.predictions = NO_PREDICTIONS
        elif choice.evaluation != choice.record.kept:
            self.predictions = OTHER_CHECKPOINT
        else:
            self.predictions = titled.predictions(choice.record) or DAMAGED_PREDICTIONS

    def of(self, part: Part) -> Predictions | str:
        if isinstance(self.predictions, str):
            return self.predictions
        if part not in self._parts:
            self._parts[part] = self.predictions.of(part)
        return self._parts[part]

    def recorded(self, metric: str, part: Part) -> ByDomain | None:
        if (
            metric not in self._current
            or (curves := self.history.metrics[metric].get(part)) is None
        ):
            return None
        return {domain: curve[self.evaluation] for domain, curve in curves.items()}

    def fewest_examples(self, part: Part) -> dict[str, int]:
        """That each domain can have, by the digits of its accuracy's curve."""
        curves = self.history.metrics.get("accuracy", {}).get(part, {})
        return {name: size for name, curve in curves.items() if (size := examples_behind(curve))}

    def recorded_pooled(self, part: Part) -> dict[str, float | str]:
        """By metric."""
        return {
            metric: _or_undefined(parts[part][self.evaluation])
            for metric, parts in self.history.pooled.items()
            if part in parts and metric in self._current
        }

    def not_finite(self, part: Part) -> set[str]:
        """The domains in which it gave NaN or infinity."""
        if isinstance(own := self.of(part), str):
            return set()
        outputs = own.outputs
        numbers = outputs.prediction if outputs.confidence is None else outputs.confidence
        return {own.domains[domain] for domain in np.unique(own.domain[~np.isfinite(numbers)])}

    def is_constant(self) -> bool:
        """Whether it is known to give every example the same outputs."""
        if isinstance(self.predictions, str):
            return False
        outputs = self.predictions.outputs
        arrays = (outputs.prediction, outputs.confidence)
        return not any(np.ptp(array) for array in arrays if array is not None)


def current_metrics(cell: Cell, record: TrialRecord) -> set[str]:
    """Those in a trial's curves, but for any whose code has changed since."""
    then, now = record.spec.metric_versions, cell.metric_versions
    return {name for name in record.history.metrics if now.get(name) in (None, then.get(name))}


def by_domain(
    predictions: Predictions | str, metric: str, catalog: MetricCatalog
) -> ByDomain | str:
    return _computed(Predictions.by_domain, predictions, metric, catalog)


def pooled(predictions: Predictions | str, metric: str, catalog: MetricCatalog) -> float | str:
    figure = _computed(Predictions.pooled, predictions, metric, catalog)
    return figure if isinstance(figure, str) else _or_undefined(figure)


def joined(parts: Sequence[Predictions | str]) -> Predictions | str:
    """The predictions of several cells as one, or why one of them has none."""
    present = [part for part in parts if not isinstance(part, str)]
    if len(present) < len(parts):
        return next(part for part in parts if isinstance(part, str))
    return present[0] if len(present) == 1 else join_predictions(present)


def _computed(
    compute: Callable[[Predictions, Metric], T],
    predictions: Predictions | str,
    metric: str,
    catalog: MetricCatalog,
) -> T | str:
    if metric in ONLY_RECORDED:
        return NOT_RECORDED
    if isinstance(predictions, str):
        return predictions
    if (code := catalog.code(metric)) is None:
        return NEEDS_PLUGIN
    try:
        return compute(predictions, code)
    except NotKept:
        return NO_PROBABILITIES
    except Exception as error:
        raise InputError(
            f"The metric '{metric}' failed with {error!r:.300}. Repair {type(code).__name__}."
            "compute, which should return NaN where the metric is undefined."
        ) from error


def _or_undefined(figure: float | None) -> float | str:
    return UNDEFINED if figure is None else figure
