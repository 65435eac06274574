"""The metric contract: a figure from labels and outputs, with its unit and its direction."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.records import MetricFacts
from dgbench.harness.core.settings import Combination, TaskKind


class NotKept(Exception):
    """A metric asked for probabilities that the trial did not keep."""


@dataclass(frozen=True)
class ModelOutputs:
    """What a model said of each example. Classes are numbered in the natural order of their names.

    For regression there is only `prediction`, in the label's own unit.
    """

    prediction: NDArray[Any]
    confidence: NDArray[np.float32] | None = None  # the probability of the predicted class
    label_probability: NDArray[np.float32] | None = None  # that of the true class
    kept_probabilities: NDArray[np.float32] | None = None

    @property
    def probabilities(self) -> NDArray[np.float32]:
        """Shaped (examples, classes). A large trial with many classes does not store them."""
        if self.kept_probabilities is None:
            raise NotKept
        return self.kept_probabilities

    def __getitem__(self, index: Any) -> Self:
        arrays = vars(self).values()
        chosen: list[Any] = [None if array is None else array[index] for array in arrays]
        return type(self)(*chosen)


class Metric:
    """Define `compute`. The harness applies it to each domain, and combines the domains."""

    version: ClassVar[int] = 1  # raise it when the same outputs give another figure
    title: ClassVar[str] = ""  # as it stands inside a sentence; by default, its name
    unit: ClassVar[str] = ""
    higher_is_better: ClassVar[bool] = True
    tasks: ClassVar[tuple[TaskKind, ...]] = ("classification",)
    validation_over: ClassVar[Combination] = "average"  # unless the study says otherwise

    def compute(self, labels: NDArray[Any], outputs: ModelOutputs) -> float:
        """The figure for these examples, or NaN where it is undefined.

        A class that no source has is numbered past the last column of the probabilities.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute(labels, outputs)")

    @classmethod
    def facts(cls, name: str) -> MetricFacts:
        return MetricFacts(
            title=cls.title or name,
            unit=cls.unit,
            higher_is_better=cls.higher_is_better,
            validation_over=cls.validation_over,
        )
