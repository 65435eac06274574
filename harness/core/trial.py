"""A spec with its names and settings resolved: all that the harness asks about a trial."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Self

from dgbench.harness.core.dataset import Dataset
from dgbench.harness.core.method import Method, Needs
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import DATASETS, PREPARATIONS, method_class
from dgbench.harness.core.settings import Backbone, DenseAveraging, Settings, Training


@dataclass(frozen=True)
class Trial:
    spec: TrialSpec
    method: type[Method]
    settings: Settings
    train: Training
    backbone: Backbone

    @classmethod
    def of(cls, spec: TrialSpec) -> Self:
        method = method_class(spec.role, spec.method.name)
        settings = method.Settings(**spec.method.settings)
        return cls(spec, method, settings, Training(**spec.train), Backbone(**spec.backbone))

    @cached_property
    def dataset(self) -> Dataset:
        return DATASETS[self.spec.dataset.name].model_validate(self.spec.dataset.settings)

    @property
    def needs(self) -> Needs:
        return self.method.needs(self.settings)

    @property
    def classes(self) -> dict[str, type]:
        """Its method, and the classes that its settings name."""
        return self.method.named_classes(self.settings) | {self.spec.method.name: self.method}

    @property
    def takes_steps(self) -> bool:
        has_budget = bool(self.train.steps or self.train.epochs)
        return has_budget and self.method.takes_steps and not self.spec.members

    @property
    def is_reported(self) -> bool:
        """Whether it is scored on the targets, as no preparation is."""
        return self.spec.role == "trial"

    @property
    def scores_itself(self) -> bool:
        """A class under `register_preparation` does. It may have no use for a head."""
        return not self.is_reported and self.spec.method.name in PREPARATIONS.names()

    @property
    def dense_averaging(self) -> DenseAveraging | None:
        """It follows the validation loss, which one that scores itself may lack."""
        return None if self.scores_itself else self.train.dense_averaging

    def steps(self, per_epoch: int) -> int:
        return (self.train.steps or self.train.epochs * per_epoch) if self.takes_steps else 0

    def warmup(self, method: Method) -> int:
        """The first steps, in which the method does not yet act, and so none can be chosen.

        They are its own, or those of `head_first` if it acts only on the features.
        """
        if self.scores_itself or not self.takes_steps:
            return 0
        head_steps = math.ceil(self.train.head_first * method.task.steps)
        return max(method.steps_before_penalty(), head_steps * self.needs.trainable_features)

    def planned_warmup(self, steps_per_epoch: int = 1) -> int:
        """Told without building the method: 0 for one that cannot tell before its `setup`."""
        unbuilt = self.method.__new__(self.method)
        task = SimpleNamespace(steps=self.steps(steps_per_epoch), steps_per_epoch=steps_per_epoch)
        vars(unbuilt).update(settings=self.settings, task=task)
        with suppress(AttributeError):
            return self.warmup(unbuilt)
        return 0
