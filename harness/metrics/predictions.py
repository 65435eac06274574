"""A trial's outputs beside the labels, from which any metric follows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.matches import Indices
from dgbench.harness.core.metric import Metric, ModelOutputs
from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import Part

# Every example is in one of these. `target` is the two in the middle together.
PARTS: tuple[Part, ...] = ("validation", "target_20", "target_80", "left_out")
FEW_CLASSES = 20
MOST_PROBABILITIES = 2**20  # that a trial with more classes than that stores


@dataclass(frozen=True)
class Predictions:
    classes: list[str]  # that the model knows, in natural order; none for regression
    unseen_classes: list[str]  # numbered after those
    domains: list[str]
    example: Indices  # its place in the dataset
    part: Indices  # a place in PARTS
    domain: Indices
    group: Indices  # shared by examples of one object or split group, which are not independent
    labels: NDArray[Any]
    outputs: ModelOutputs

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Self:
        columns = ("example", "part", "domain", "group", "labels", "outputs")
        return replace(self, **{name: getattr(self, name)[index] for name in columns})

    def of(self, part: Part) -> Self:
        names = ("target_20", "target_80") if part == "target" else (part,)
        return self[np.flatnonzero(np.array([name in names for name in PARTS])[self.part])]

    def pooled(self, metric: Metric) -> float | None:
        """None where the metric is undefined. Raises `NotKept` if it needs more than was kept."""
        return _figure(metric, self.labels, self.outputs) if len(self) else None

    def by_domain(self, metric: Metric) -> dict[str, float | None]:
        """As `pooled`, for each domain that has examples here."""
        if len(self.domains) == 1:  # as a target usually is, so nothing need be sorted or copied
            return {self.domains[0]: self.pooled(metric)} if len(self) else {}
        return {
            domain: _figure(metric, self.labels[rows], self.outputs[rows])
            for domain, rows in self.rows_by_domain().items()
        }

    def rows_by_domain(self) -> dict[str, Indices]:
        order = self.domain.argsort(kind="stable")
        ends = itertools.accumulate(np.bincount(self.domain).tolist(), initial=0)
        spans = enumerate(itertools.pairwise(ends))
        return {self.domains[d]: order[start:end] for d, (start, end) in spans if start < end}

    def bounded(self) -> Self:
        """What is stored: all, or without the probability of every class where those are many."""
        width = len(self.classes)
        if width <= FEW_CLASSES or width * len(self) <= MOST_PROBABILITIES:
            return self
        return replace(self, outputs=replace(self.outputs, kept_probabilities=None))


def join_predictions(parts: Sequence[Predictions]) -> Predictions:
    """Several trials' as one. A model gives no probability to a class that it does not know."""
    classes = natural_order(name for part in parts for name in part.classes)
    unseen = natural_order({name for part in parts for name in part.unseen_classes} - {*classes})
    domains = natural_order(name for part in parts for name in part.domains)
    parts = [_renumbered(part, classes, unseen, domains) for part in parts]

    def joined(holders: Sequence[Any], name: str) -> Any:
        arrays = [getattr(holder, name) for holder in holders]
        return None if any(array is None for array in arrays) else np.concatenate(arrays)

    outputs = [part.outputs for part in parts]
    return replace(
        parts[0],
        **{name: joined(parts, name) for name in ("example", "part", "domain", "group", "labels")},
        outputs=ModelOutputs(**{name: joined(outputs, name) for name in vars(outputs[0])}),
    )


def _renumbered(
    old: Predictions, classes: list[str], unseen: list[str], domains: list[str]
) -> Predictions:
    new = replace(old, domains=domains, domain=places_in(domains, old.domains)[old.domain])
    if not classes:
        return new
    places = places_in(classes + unseen, old.classes + old.unseen_classes)
    outputs = replace(old.outputs, prediction=places[old.outputs.prediction])
    if outputs.kept_probabilities is not None:
        wider = np.zeros((len(old), len(classes)), np.float32)
        wider[:, places[: len(old.classes)]] = outputs.kept_probabilities
        outputs = replace(outputs, kept_probabilities=wider)
    labels = places[old.labels]
    return replace(new, classes=classes, unseen_classes=unseen, labels=labels, outputs=outputs)


def places_in(names: Sequence[str], wanted: Sequence[str]) -> Indices:
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in wanted], np.int64)


def _figure(metric: Metric, labels: NDArray[Any], outputs: ModelOutputs) -> float | None:
    figure = float(metric.compute(labels, outputs))
    return figure if math.isfinite(figure) else None
