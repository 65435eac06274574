"""Every domain's figures at an evaluation. The only part of a trial that holds the targets."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import safetensors.numpy
import safetensors.torch
from torch import Tensor, nn

from dgbench.harness.core.matches import Indices
from dgbench.harness.core.method import Method
from dgbench.harness.core.records import History, Part, TrialRecord
from dgbench.harness.core.registry import METRICS
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.coded_table import code_table
from dgbench.harness.data.splits import Split
from dgbench.harness.metrics.predictions import PARTS, Predictions, join_predictions
from dgbench.harness.results.store import Store
from dgbench.harness.results.store.predictions import encode_predictions
from dgbench.harness.training.inputs import DeviceInputs
from dgbench.harness.training.outputs import ScoredExamples
from dgbench.harness.training.plot_data import decision_regions, match_gallery
from dgbench.harness.training.task import SourceTask

WORST_GROUP = "worst_group_accuracy"
Evaluation = dict[Part, Predictions]  # of `validation`, and of `target` and `left_out` if any


class Diverged(Exception):
    """The loss or the outputs are no longer finite."""


@dataclass
class OwnScorer:
    """For a class under `register_preparation`: its own `score` and `result`."""

    method: Method
    split: Split
    task: SourceTask
    record: TrialRecord

    def score(self, network: nn.Module) -> float:
        return self.method.score()

    def keep(self) -> None: ...

    def save(self, store: Store, weights: dict[str, Tensor] | None) -> None:
        result = {key: np.ascontiguousarray(array) for key, array in self.method.result().items()}
        store.write_artifact(self.record, "weights", safetensors.numpy.save(result))
        if self.method.matches is not None:
            self.record.gallery = match_gallery(self.method.matches, self.split, self.task)


@dataclass
class Evaluator:
    """Scores by source validation, and notes the figures of every part in the record."""

    trial: Trial
    method: Method
    split: Split
    table: pd.DataFrame
    inputs: DeviceInputs
    task: SourceTask
    record: TrialRecord
    _latest: Evaluation | None = None
    _kept: Evaluation | None = None  # None after resuming, until a better one

    def __post_init__(self) -> None:
        self.task.check_metric()
        self.record.metric_facts = {name: METRICS[name].facts(name) for name in self.metrics}

    def score(self, network: nn.Module) -> float:
        self._latest = self.predict(network)
        self.note(self._latest, self.record.history)
        return self.task.score(self._latest["validation"])

    def keep(self) -> None:
        """The network that was scored last is the best so far."""
        self._kept = self._latest

    def save(self, store: Store, weights: dict[str, Tensor] | None) -> None:
        """With the kept weights, unless they are not wanted. The method's network has them."""
        record, network = self.record, self.method.network
        record.weights_kept = weights is not None
        if weights is not None:
            on_cpu = {key: tensor.cpu().contiguous() for key, tensor in weights.items()}
            store.write_artifact(record, "weights", safetensors.torch.save(on_cpu))
        if self.trial.is_reported:
            predictions = self.to_store(self._kept or self.predict(network))
            store.write_artifact(record, "predictions", encode_predictions(predictions))
            record.regions = decision_regions(network, self.split, self.inputs, self.task)

    @functools.cached_property
    def metrics(self) -> list[str]:
        always = [] if self.task.regression else ["accuracy", *[WORST_GROUP] * self.task.grouped]
        named = [self.task.training.validation_metric, *self.trial.spec.metrics]
        return list(dict.fromkeys([*always, *named]))

    def predict(self, network: nn.Module) -> Evaluation:
        evaluation: Evaluation = {}
        for part, examples in self._scored.items():
            outputs = examples.outputs_of(network)
            if part == "validation" and not outputs.isfinite().all():
                raise Diverged
            evaluation[part] = examples.predictions(outputs)
        return evaluation

    def note(self, evaluation: Evaluation, history: History) -> None:
        """Add one value to each of the metrics' curves."""
        parts = dict(evaluation)
        if "target" in parts:
            parts |= {part: parts["target"].of(part) for part in ("target_20", "target_80")}
        for part, predictions in parts.items():
            figures = {name: predictions.by_domain(METRICS[name]()) for name in self.metrics}
            if self.task.grouped and part.startswith("target") and len(predictions):
                figures |= self._over_groups(predictions, figures[WORST_GROUP].values())
            for name, by_domain in figures.items():
                curves = history.metrics.setdefault(name, {}).setdefault(part, {})
                for domain, figure in by_domain.items():
                    history.extend(curves, domain, figure)
            for name in self.metrics:
                pooled = predictions.pooled(METRICS[name]())
                history.extend(history.pooled.setdefault(name, {}), part, pooled)

    def to_store(self, evaluation: Evaluation) -> Predictions:
        joined = join_predictions(list(evaluation.values())).bounded()
        if self.trial.dataset.independent_examples:
            return joined
        return replace(joined, group=code_table(self.table).groups[joined.example])

    @functools.cached_property
    def _scored(self) -> dict[Part, ScoredExamples]:
        scored: dict[Part, ScoredExamples] = {"validation": self.task.validation_set}
        if not self.trial.is_reported:
            return scored
        places = np.zeros(len(self.table), np.int64)
        for place, part in enumerate(PARTS):
            places[self.split.parts.get(part, [])] = place
        for part in ("target", "left_out"):
            if (rows := self.split.parts.get(part)) is not None and len(rows):
                scored[part] = ScoredExamples(
                    rows, places[rows], self.inputs, self.split, self.table
                )
        return scored

    def _over_groups(
        self, predictions: Predictions, worst_by_domain: Iterable[float | None]
    ) -> dict[str, dict[str, float | None]]:
        """A given test split is judged as one, on its (domain, class) groups."""
        right = self._tally(
            predictions.example[predictions.outputs.prediction == predictions.labels]
        )
        total = self._tally(predictions.example)
        shares = self._tally(self.split.train)[total > 0]
        worst = min(figure for figure in worst_by_domain if figure is not None)
        figures: dict[str, dict[str, float | None]] = {WORST_GROUP: {"test": worst}}
        if shares.any():
            weighted = np.average(100 * right[total > 0] / total[total > 0], weights=shares)
            figures["weighted_accuracy"] = {"test": float(weighted)}
        return figures

    def _tally(self, examples: Indices) -> Indices:
        """The size of each group. Classes that no source has count as one."""
        tags, width = self.split.tags[examples], len(self.split.classes) + 1
        groups = tags.domains * width + tags.labels + 1
        return np.bincount(groups, minlength=len(self.split.domains) * width)
