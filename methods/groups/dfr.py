"""Deep feature reweighting (Kirichenko, Izmailov and Wilson, 2022)."""

import warnings
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import nn

from dgbench.harness.core import Needs, register_method, setting
from dgbench.harness.core.matches import Tags
from dgbench.methods.erm import ERM
from dgbench.methods.fits.baselines import UNSEEN
from dgbench.methods.layers import split_head

Array: TypeAlias = NDArray[Any]

PENALTIES = [1 / c for c in (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)]
FEW_EXAMPLES = 10  # of a group


@register_method("dfr")
class DFR(ERM):
    """ERM, with its last layer fitted again on group-balanced validation examples."""

    class Settings(ERM.Settings):
        # No search space: a search would judge it on the examples that it was fitted to.
        penalty: float | None = setting(None, gt=0)  # None: chosen on held-back halves
        fits: int = setting(10, ge=1)

    settings: Settings
    version = 2
    disclosures = ("group_labels", "fits_on_validation")
    needs = Needs()

    def after_training(self) -> None:
        task, (hidden, last) = self.task, split_head(self.network.head)
        below = nn.Sequential(self.network.features, hidden)
        parts = [self._examples(below, task.validation, task.validation.labels >= 0)]
        # A class with no validation example would never be predicted.
        if (unvalidated := ~np.isin(task.train.labels, task.validation.labels)).any():
            parts.append(self._examples(below, task.train, unvalidated))
        x, y, groups = map(np.concatenate, zip(*parts, strict=True))

        centre, scale = x.mean(0), x.std(0)
        scale[scale < 1e-6] = 1  # a unit that is never active
        x = (x - centre) / scale
        rng = np.random.default_rng(self.task.seed)
        penalty = self.settings.penalty or self._choose_penalty(x, y, groups, rng)
        subsets = (balanced_subset(groups, rng) for _ in range(self.settings.fits))
        fits = [self._fit(x[rows], y[rows], penalty) for rows in subsets]
        weight, bias = (np.mean(part, axis=0) for part in zip(*fits, strict=True))
        layer = {"weight": weight / scale, "bias": bias - (weight / scale) @ centre}
        last.load_state_dict({key: torch.from_numpy(value) for key, value in layer.items()})

    def _choose_penalty(self, x: Array, y: Array, groups: Array, rng: Generator) -> float:
        """Fit on one half of every group, and go by the worst group of the other halves."""
        members = [rng.permutation(np.flatnonzero(groups == group)) for group in np.unique(groups)]
        held_back = [rows[: len(rows) // 2] for rows in members if len(rows) > 1]
        rest = np.concatenate([rows[len(rows) // 2 :] for rows in members])
        fitted = rest[balanced_subset(groups[rest], rng)]

        def worst_accuracy(penalty: float) -> float:
            weight, bias = self._fit(x[fitted], y[fitted], penalty)
            right = (x @ weight.T + bias).argmax(1) == y
            return float(min((right[rows].mean() for rows in held_back), default=0))

        return max(PENALTIES, key=worst_accuracy)

    def _fit(self, x: Array, y: Array, penalty: float) -> tuple[Array, Array]:
        """Logistic regression with an L1 penalty: of each class against the rest, if over two."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        weight = np.zeros((self.task.n_classes, x.shape[1]))
        bias = np.full(self.task.n_classes, UNSEEN)
        seen = np.unique(y)
        bias[seen] = 0
        for label in seen if len(seen) > 2 else seen[1:]:
            model = LogisticRegression(
                C=1 / penalty, l1_ratio=1, solver="liblinear", random_state=0
            )
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(x, y == label)
            weight[label], bias[label] = model.coef_[0], model.intercept_[0]
        return weight, bias

    def _examples(self, below: nn.Module, tags: Tags, wanted: Array) -> tuple[Array, Array, Array]:
        """Their features, labels and groups."""
        x = np.concatenate(list(self.task.embed(below, tags)))[wanted].astype(np.float64)
        return x, tags.labels[wanted], (tags.domains * self.task.n_classes + tags.labels)[wanted]


def balanced_subset(groups: Array, rng: Generator) -> Array:
    """The places of equally many examples of each group: as many as the smallest has.

    A tiny group's are repeated instead, or it would leave the others too few to fit.
    """
    names, sizes = np.unique(groups, return_counts=True)
    size = max(sizes.min(), min(FEW_EXAMPLES, sizes.max()))
    members = (np.flatnonzero(groups == name) for name in names)
    drawn = (rng.choice(rows, min(size, len(rows)), replace=False) for rows in members)
    return np.concatenate([np.resize(rows, size) for rows in drawn])
