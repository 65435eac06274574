"""The harness's side of `Task`. Nothing that it holds leads to a target's inputs or labels."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from dgbench.harness.core.default_rates import rate_carries_over, with_rate
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Arrays, Bank
from dgbench.harness.core.method import Network, SourceSplit
from dgbench.harness.core.records import UNDEFINED_SCORE
from dgbench.harness.core.registry import METRICS
from dgbench.harness.core.settings import Augmentation, Training
from dgbench.harness.core.trial import Trial
from dgbench.harness.data.splits import Split
from dgbench.harness.metrics.domains import combine
from dgbench.harness.metrics.predictions import Predictions
from dgbench.harness.training.augment import augment
from dgbench.harness.training.inputs import DeviceInputs
from dgbench.harness.training.optimizers import make_optimizer, rate_share, set_rate
from dgbench.harness.training.outputs import ScoredExamples, outputs_in_order
from dgbench.harness.training.sampling import Sampler

CROPPED_VIEW = Augmentation(crop=0.7, flip=True)


class SourceTask:
    prepared: Arrays
    prepared_network: Callable[[], Network]
    measure_batch_norms: Callable[[nn.Module], None]

    def __init__(
        self, trial: Trial, split: Split, table: pd.DataFrame, inputs: DeviceInputs, bank: Bank
    ) -> None:
        self.training = training = trial.train
        self.backbone = trial.backbone
        self.augmentation = trial.dataset.augment
        self.seed = trial.spec.seed
        self.bank = bank
        self.device = inputs.device
        self.kind = inputs.kind
        self.input_names = inputs.input_names
        self.categorical = inputs.categorical
        self.regression = split.values is not None
        self.grouped = trial.dataset.targets == "none" and not self.regression
        self.n_classes = len(split.classes) or 1
        self.n_domains = split.n_sources

        rows = split.parts["validation"]
        self.validation_set = ScoredExamples(rows, np.zeros_like(rows), inputs, split, table)
        self.coding = self.validation_set.coding
        self.inputs = inputs.subset(split.train)
        self.train, self.validation = split.tags[split.train], split.tags[rows]
        self.y = self.coding.encode(split, split.train)
        self.values = None if split.values is None else split.values[split.train]
        self._validation_y = self.coding.encode(split, rows)

        self.sampler = Sampler(self.train, self.n_domains, training)
        self.steps_per_epoch: int = self.sampler.steps
        self.steps = trial.steps(self.steps_per_epoch)
        self.step = 0
        self.optimizers: list[torch.optim.Optimizer] = []
        self.terms: dict[str, tuple[Tensor, int]] = {}  # sums and counts since the last evaluation

    @property
    def ramp(self) -> float:
        epochs = math.ceil(self.steps / self.steps_per_epoch)
        return (self.step // self.steps_per_epoch + 1) / (epochs + 1)

    @property
    def rate_share(self) -> float:
        return rate_share(self.training, self.step, self.steps)

    def is_evaluated(self) -> bool:
        """Their number depends on the settings alone, so that leave-one-out can align them."""
        training = self.training
        if training.steps:
            interval = training.eval_every or math.ceil(self.steps / 10)
        else:
            interval = (training.eval_every or 1) * self.steps_per_epoch
        # Before averaging starts there is no average, and no other weights may be chosen.
        start = training.averaging_start if training.weight_averaging else 0
        is_due = self.step % interval == 0 and self.step / self.steps > start
        return is_due or self.step == self.steps

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        if self.regression:
            return (outputs.squeeze(-1) - y).square()
        return F.cross_entropy(outputs, y, reduction="none")

    def labels(self, split: SourceSplit = "train") -> Tensor:
        return torch.tensor(self.y if self._is_train(split) else self._validation_y)

    def _is_train(self, split: SourceSplit) -> bool:
        for name, tags in (("train", self.train), ("validation", self.validation)):
            if split is tags or (isinstance(split, str) and split == name):
                return tags is self.train
        given = repr(split) if isinstance(split, str) else f"this {type(split).__name__}"
        raise InputError(
            f'A task gives the examples of "train" or "validation", whole, not of {given}. Ask for '
            "one of those, and take the rows that you need."
        )

    def log(self, **terms: Tensor) -> None:
        for name, value in terms.items():
            total, count = self.terms.get(name, (0, 0))
            self.terms[name] = torch.as_tensor(value).detach() + total, count + 1

    def validation_loss(self, network: nn.Module) -> float:
        outputs, y = self.validation_set.outputs_of(network), self.labels("validation")
        learnable = np.flatnonzero(self.validation.labels >= 0)
        domains = self.validation.domains[learnable]
        sizes = np.bincount(domains)
        sums = np.bincount(domains, self.loss(outputs[learnable], y[learnable]).numpy())
        return float((sums[sizes > 0] / sizes[sizes > 0]).mean())

    def validation_score(self, network: nn.Module) -> float:
        return self.score(self.validation_set.predictions(self.validation_set.outputs_of(network)))

    def score(self, predictions: Predictions) -> float:
        """The validation metric, negated where lower is better."""
        metric = METRICS[self.training.validation_metric]()
        how = self.training.validation_over or metric.validation_over
        if how == "pooled":
            figure = predictions.pooled(metric)
        else:
            figure = combine(predictions.by_domain(metric).values(), how, metric.higher_is_better)
        if figure is None:
            return UNDEFINED_SCORE
        return figure if metric.higher_is_better else -figure

    def check_metric(self) -> None:
        """Labels that leave it undefined for any model would choose nothing."""
        shape = len(self.validation), self.n_classes
        guesses = torch.rand(shape, generator=torch.Generator().manual_seed(0))
        if self.score(self.validation_set.predictions(guesses)) == UNDEFINED_SCORE:
            raise InputError(
                f"{self.training.validation_metric} is undefined on the validation examples of "
                "every domain, as where each has one class. Set train.validation_over: pooled, "
                "raise validation_share, or give another train.validation_metric."
            )

    def repeat_examples(self, counts: NDArray[np.int64]) -> None:
        if np.shape(counts) != (len(self.train),) or np.min(counts) < 1:
            raise ValueError("repeat_examples takes a count of 1 or more for each training example")
        self.sampler.repeats = counts

    def optimizer(
        self, parameters: Iterable[nn.Parameter], **overrides: Any
    ) -> torch.optim.Optimizer:
        self.optimizers.append(self.throwaway_optimizer(parameters, **overrides))
        return self.optimizers[-1]

    def throwaway_optimizer(
        self, parameters: Iterable[nn.Parameter], **overrides: Any
    ) -> torch.optim.Optimizer:
        study = self.training
        if not rate_carries_over(study.optimizer, overrides.get("optimizer", study.optimizer)):
            overrides = {"lr": None, **overrides}
        train = with_rate(Training(**study.model_dump() | overrides), self.backbone)
        optimizer = make_optimizer(parameters, train, self.device)
        set_rate(optimizer, self.rate_share)
        return optimizer

    def restart(self, optimizer: torch.optim.Optimizer, lr: float | None = None) -> None:
        optimizer.state.clear()
        if lr is not None:
            for group in optimizer.param_groups:
                group["initial_lr"] = lr
            set_rate(optimizer, self.rate_share)

    def embed(
        self, module: nn.Module, split: SourceSplit = "train", *, cropped: bool = False
    ) -> Iterator[NDArray[np.float32]]:
        is_train = self._is_train(split)
        inputs = self.inputs if is_train else self.validation_set.inputs
        generator = torch.Generator().manual_seed(self.seed)
        domains = (self.train if is_train else self.validation).domains

        def view(x: Tensor) -> Tensor:
            return augment(x, CROPPED_VIEW, generator) if cropped else x

        return (chunk.cpu().numpy() for chunk in outputs_in_order(module, inputs, domains, view))
