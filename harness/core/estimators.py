"""Any scikit-learn classifier or regressor as a method."""

import contextlib
import math
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import ConfigDict, create_model, model_validator
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import Method, Needs, Network, NetworkShape
from dgbench.harness.core.registry import register_method
from dgbench.harness.core.settings import Settings

UNLIKELY = -30.0  # the logit of a class that has no chance; finite, as every output must be
ENTRY_KEYS = ("name", "label", "train")  # which a study reads itself
READ_COLUMNS = ColumnTransformer, CountVectorizer, HashingVectorizer
PROBES = 256  # rows at once


def register_estimator(name: str, estimator: Any) -> type[Method]:
    """Make a method of a scikit-learn classifier, regressor or Pipeline.

    Its parameters are the method's settings, under the names that `get_params` gives them.
    """
    is_estimator = isinstance(estimator, BaseEstimator)
    if not (is_estimator and (is_classifier(estimator) or is_regressor(estimator))):
        raise InputError(
            f"'{name}' must be an instance of a scikit-learn classifier or regressor, such as "
            f"RandomForestClassifier(), and is {estimator!r}."
        )
    for part in estimator.get_params().values():
        if isinstance(part, READ_COLUMNS):
            raise InputError(
                f"'{name}' gets one array of encoded columns, so leave its {type(part).__name__} "
                "out. The dataset `table` encodes them, with TF-IDF for its `text_columns`."
            )
    module = sys._getframe(1).f_globals["__name__"]  # the class is the caller's, as are its ids
    fields: dict[str, Any] = {
        key: (Any, list(value) if isinstance(value, tuple) else value)  # as a study has them
        for key, value in estimator.get_params().items()
        if _is_plain(value) and key.rpartition("__")[2] != "random_state"
        if not (key in ENTRY_KEYS or key.startswith("_") or "." in key or hasattr(Settings, key))
    }
    settings = create_model("Settings", __base__=Parameters, __module__=module, **fields)
    settings.template = clone(estimator)
    members = {
        "__module__": module,
        "__qualname__": f"register_estimator.<locals>.{name}",
        "__doc__": f"The estimator {type(estimator).__name__}.",
        "Settings": settings,
        "needs": Needs(
            inputs=("rows",),
            tasks=("classification" if is_classifier(estimator) else "regression",),
        ),
    }
    return register_method(name)(type(name, (Estimator,), members))


class Parameters(Settings):
    model_config = ConfigDict(protected_namespaces=())  # a Pipeline's step may be called `model`

    template: ClassVar[Any]

    def to_estimator(self) -> Any:
        given, changed = self.template.get_params(), self.model_dump(exclude_defaults=True)
        tuples = (k for k, v in changed.items() if type(v) is list and type(given[k]) is not list)
        return clone(self.template).set_params(**changed | {k: tuple(changed[k]) for k in tuples})

    @model_validator(mode="after")
    def _is_accepted(self) -> Self:
        """By the checks that scikit-learn would make only in `fit`."""
        estimator = self.to_estimator()
        for key, part in {"": estimator, **estimator.get_params()}.items():
            if key.endswith("class_weight") and isinstance(part, dict):
                raise ValueError(f"the estimator gets classes as numbers, so give {key}: balanced")
            if isinstance(part, BaseEstimator) and hasattr(part, "_parameter_constraints"):
                part._validate_params()
        return self


class Fitted(nn.Module):
    """Maps rows to logits, or to one standardised number. Only its `layer` is stored."""

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.layer = nn.Linear(n_inputs, n_outputs)
        self.n_outputs = n_outputs
        self.estimator: Any = None
        self.classes: NDArray[Any] | None = None  # that its own numbers stand for
        self.label_scale = 0.0, 1.0

    def forward(self, x: Tensor) -> Tensor:
        if self.estimator is None:
            return torch.as_tensor(self.layer(x))
        rows = x.cpu().numpy().astype(np.float64)
        with threadpool_limits(torch.get_num_threads()):
            outputs = self._outputs(rows, self._scores)
        return torch.from_numpy(outputs).float().to(x.device)

    def copy_into_layer(self, rows: NDArray[Any]) -> bool:
        """Whether the estimator is linear, so that the layer now gives what it does."""
        last = self.estimator[-1] if isinstance(self.estimator, Pipeline) else self.estimator
        sums = "predict" if self.classes is None else "decision_function"
        if not (hasattr(last, "coef_") and hasattr(last, sums)):
            return False
        with contextlib.suppress(ValueError):  # from a step that takes only some values
            width = rows.shape[1]
            bias = self._outputs(np.zeros((1, width)), self._margins)
            units = (np.eye(PROBES, width, start) for start in range(0, width, PROBES))
            weight = np.vstack([self._outputs(some, self._margins) for some in units]) - bias
            state = {"weight": torch.tensor(weight[:width].T), "bias": torch.tensor(bias[0])}
            self.layer.load_state_dict(state)
            near = torch.tensor(rows[:: len(rows) // PROBES + 1]).to(self.layer.weight)
            x = torch.cat([near, -10 * near])  # a step may clip what training never had
            own, copied = self(x), self.layer(x)
            if self.classes is not None:
                own, copied = own.softmax(1), copied.softmax(1)
            return torch.allclose(own, copied, rtol=1e-4, atol=1e-4)
        return False

    def _outputs(self, rows: NDArray[Any], scores: Callable[..., NDArray[Any]]) -> NDArray[Any]:
        if self.classes is None:
            predicted = np.reshape(self.estimator.predict(rows), (-1, 1))
            return (predicted - self.label_scale[0]) / self.label_scale[1]
        outputs = np.full((len(rows), self.n_outputs), UNLIKELY)
        outputs[:, self.classes] = scores(rows)
        return outputs

    def _margins(self, rows: NDArray[Any]) -> NDArray[Any]:
        scores: NDArray[Any] = self.estimator.decision_function(rows)
        return np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores

    def _scores(self, rows: NDArray[Any]) -> NDArray[Any]:
        """Highest for the class that it predicts, even where it has a threshold of its own."""
        assert self.classes is not None
        predicted, n_classes = np.ravel(self.estimator.predict(rows)).astype(int), len(self.classes)
        each, scores = np.arange(len(rows)), None
        if hasattr(self.estimator, "predict_proba"):
            scores = np.log(self.estimator.predict_proba(rows).clip(math.exp(UNLIKELY)))
        elif hasattr(self.estimator, "decision_function"):
            scores = self._margins(rows)
        if scores is None or scores.shape[1] != n_classes:
            return np.where(predicted[:, None] == np.arange(n_classes), 0, UNLIKELY)
        scores = scores - scores.max(axis=1, keepdims=True)
        is_shared = np.count_nonzero(scores == 0, axis=1) > 1
        scores[each, predicted] = 1e-6 * (is_shared | (scores[each, predicted] < 0))
        return np.asarray(scores)


class Estimator(Method):
    settings: Parameters
    takes_steps = False

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        return Network(Fitted(shape.inputs[0], shape.n_outputs), nn.Identity(), shape.n_outputs)

    def after_training(self) -> None:
        task, fitted, estimator = self.task, self.network.features, self.settings.to_estimator()
        assert isinstance(fitted, Fitted)
        for key, value in estimator.get_params().items():
            if key.rpartition("__")[2] == "random_state":
                estimator.set_params(**{key: task.seed})
            elif key.rpartition("__")[2] == "n_jobs" and value == -1:  # all of the trial's cores
                estimator.set_params(**{key: torch.get_num_threads()})
        y: Any = task.values
        if y is None:
            fitted.classes, y = np.unique(task.labels().numpy(), return_inverse=True)
        else:  # as written, since a loss such as Poisson's depends on the unit
            fitted.label_scale = float(y.mean()), float(y.std()) or 1.0
        x = np.concatenate(list(task.embed(nn.Identity())), dtype=np.float64)
        with threadpool_limits(torch.get_num_threads()):
            fitted.estimator = estimator.fit(x, y.copy())
            self.exportable = fitted.copy_into_layer(x)


def _is_plain(value: Any) -> bool:
    """Whether a study could say it, and a record store it."""
    if isinstance(value, list | tuple):
        return all(type(item) not in (list, tuple) and _is_plain(item) for item in value)
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)
