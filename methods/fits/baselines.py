"""A constant and a linear model: what a network must beat. Both fit the sources pooled."""

import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from dgbench.harness.core import Method, Needs, Network, register_method, setting
from dgbench.harness.core.method import NetworkShape

Array: TypeAlias = NDArray[Any]
Layer: TypeAlias = tuple[Array, Array]  # weights and biases

UNSEEN = -30.0  # the logit of a class with no training example; finite, as every output must be
MAX_ITERATIONS = 10_000
PENALTIES = [10 ** (half / 2) for half in range(10, -7, -1)]  # from 100,000 down to 0.001
OVERFIT = 0.05  # the path ends where the validation loss is by this share above its lowest
SPARSE = 0.2  # the share of values other than zero


class SameForAll(nn.Module):
    outputs: Tensor

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.register_buffer("outputs", torch.zeros(n_outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs.repeat(len(x), 1)


@register_method("constant")
class Constant(Method):
    """Predicts the commonest class of the sources, or their mean."""

    takes_steps = False
    ignores_inputs = True
    needs = Needs(tasks=("classification", "regression"))

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        return Network(SameForAll(shape.n_outputs), nn.Identity(), shape.n_outputs)

    def after_training(self) -> None:
        y = self.task.labels()
        if self.task.regression:
            outputs = y.mean(0, keepdim=True)
        else:
            outputs = (y.bincount(minlength=self.task.n_classes) / len(y)).log().clamp(min=UNSEEN)
        self.network.features.load_state_dict({"outputs": outputs})


@register_method("linear")
class LinearModel(Method):
    """Logistic or ridge regression on a table's columns, or on frozen features."""

    class Settings(Method.Settings):
        penalty: float | None = setting(None, gt=0)  # None: chosen on source validation

    settings: Settings
    version = 3
    takes_steps = False
    needs = Needs(inputs=("rows",), tasks=("classification", "regression"))

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        (n_inputs,) = shape.inputs
        return Network(nn.Identity(), nn.Linear(n_inputs, shape.n_outputs), n_inputs)

    def after_training(self) -> None:
        self._take_best(self._path(design_matrix(self.task.embed(self.network.features))))

    def _path(self, x: Any) -> Iterator[Layer]:
        path = self._ridge_path if self.task.regression else self._logistic_path
        penalty = self.settings.penalty
        return path(x, self.task.labels().numpy(), [penalty] if penalty else PENALTIES)

    def _take_best(self, *paths: Iterator[Layer]) -> None:
        """By the validation loss, as a count of right answers is too noisy to tell them apart."""
        self._take(min(chain(*map(self._scored, paths)), key=itemgetter(0))[1])

    def _scored(self, path: Iterator[Layer]) -> Iterator[tuple[float, Layer]]:
        lowest = np.inf
        for layer in path:
            self._take(layer)
            if (loss := self.task.validation_loss(self.network)) > (1 + OVERFIT) * lowest:
                return
            lowest = min(lowest, loss)
            yield loss, layer

    def _take(self, layer: Layer) -> None:
        weight, bias = map(torch.from_numpy, layer)
        self.network.head.load_state_dict({"weight": weight, "bias": bias})

    def _ridge_path(self, x: Any, y: Array, penalties: list[float]) -> Iterator[Layer]:
        from sklearn.linear_model import Ridge

        for penalty in penalties:
            model = _fitted(Ridge(alpha=penalty, tol=1e-6), x, y)
            yield model.coef_[None], np.array([model.intercept_])

    def _logistic_path(self, x: Any, y: Array, penalties: list[float]) -> Iterator[Layer]:
        from sklearn.linear_model import LogisticRegression

        model, seen = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True), np.unique(y)
        for penalty in penalties:
            weight = np.zeros((self.task.n_classes, x.shape[1]))
            bias = np.full(self.task.n_classes, UNSEEN)
            bias[seen] = 0
            if len(seen) > 1:
                _fitted(model.set_params(C=1 / penalty), x, y)
                # Of two classes, only the second has weights.
                fitted = seen[-len(model.coef_) :]
                weight[fitted], bias[fitted] = model.coef_, model.intercept_
            yield weight, bias


def design_matrix(chunks: Iterable[Array]) -> Any:
    """The rows in float64. Sparse if most values are zero, as with a column of many categories."""
    from scipy import sparse

    parts = [
        sparse.csr_array(chunk) if np.count_nonzero(chunk) < SPARSE * chunk.size else chunk
        for chunk in chunks
    ]
    if not any(map(sparse.issparse, parts)):
        return np.concatenate(parts, dtype=np.float64)
    return sparse.vstack([sparse.csr_array(part) for part in parts], "csr", np.float64)


def _fitted(model: Any, x: Any, y: Array) -> Any:
    from sklearn.exceptions import ConvergenceWarning

    with (
        # A sparse product runs on one thread, and the others would only wait for it, busily.
        threadpool_limits(torch.get_num_threads() if isinstance(x, np.ndarray) else 1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return model.fit(x, y)
