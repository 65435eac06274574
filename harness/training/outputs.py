"""From a network's outputs for a set of examples to their predictions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dgbench.harness.core.batch_mean import joint_batches, joint_size
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.metric import ModelOutputs
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.splits import Split
from dgbench.harness.metrics.predictions import Predictions, places_in
from dgbench.harness.training.inputs import DeviceInputs


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode without gradients; afterwards each submodule has its own mode again."""
    in_training = [part for part in module.modules() if part.training]
    module.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for part in in_training:
            part.training = True


def outputs_in_order(
    module: nn.Module,
    inputs: DeviceInputs,
    domains: Indices,
    view: Callable[[Tensor], Tensor] = lambda x: x,
) -> Iterator[Tensor]:
    """The module's outputs for all the inputs, in chunks and in eval mode."""
    if (size := joint_size(module)) is None:
        for x in inputs.chunks(np.arange(len(inputs))):
            with evaluating(module):
                outputs = module(view(x))
            yield outputs
        return
    batches = joint_batches(domains, size)
    order = np.concatenate(batches)
    stored = inputs.stream(order, [len(batch) for batch in batches])
    with evaluating(module):
        outputs = torch.cat([module(view(inputs.convert(x))) for x in stored])
    yield outputs.cpu()[np.argsort(order)]


@dataclass(frozen=True)
class LabelCoding:
    """How a network's outputs stand for labels. It is fitted on the training examples."""

    classes: list[str]  # in the order of the logits; none for regression
    mean: float = 0.0
    sd: float = 1.0

    @classmethod
    def of(cls, split: Split) -> Self:
        if split.values is None:
            return cls(split.classes)
        taught = split.values[split.train]
        return cls([], float(taught.mean()), float(taught.std()) or 1.0)

    def encode(self, split: Split, examples: Indices) -> NDArray[Any]:
        """The labels as a method gets them."""
        if split.values is None:
            return split.tags.labels[examples]
        return ((split.values[examples] - self.mean) / self.sd).astype(np.float32)


class ScoredExamples:
    """Some examples with their labels. It holds nothing of any others."""

    def __init__(
        self,
        examples: Indices,
        parts: Indices,
        inputs: DeviceInputs,
        split: Split,
        table: pd.DataFrame,
    ) -> None:
        self.inputs = inputs.subset(examples)
        self.coding = LabelCoding.of(split)
        classes = natural_order(split.classes)
        self._renumbered = places_in(classes, split.classes)
        unseen: list[str] = []
        if split.values is None:
            taught = split.tags.labels[examples]
            labels: NDArray[Any] = self._renumbered[taught]
            if (taught < 0).any():
                strangers = table["label"].iloc[examples[taught < 0]].tolist()
                unseen = natural_order(strangers)
                labels[taught < 0] = len(classes) + places_in(unseen, strangers)
        else:
            labels = split.values[examples]
        present, domain = np.unique(split.tags.domains[examples], return_inverse=True)
        self._facts: dict[str, Any] = {
            "classes": classes,
            "unseen_classes": unseen,
            "domains": [split.domains[number] for number in present],
            "example": examples,
            "part": parts,
            "domain": domain,
            "group": examples,
            "labels": labels,
        }

    def outputs_of(self, network: nn.Module) -> Tensor:
        """On the CPU."""
        return torch.cat([*outputs_in_order(network, self.inputs, self._facts["domain"])]).cpu()

    def predictions(self, outputs: Tensor) -> Predictions:
        return Predictions(**self._facts, outputs=self._decode(outputs))

    def _decode(self, outputs: Tensor) -> ModelOutputs:
        if not self.coding.classes:
            return ModelOutputs(self.coding.mean + self.coding.sd * outputs[:, 0].double().numpy())
        prediction = self._renumbered[outputs.numpy().argmax(axis=1)]
        chances = outputs.float().softmax(1).numpy().take(np.argsort(self._renumbered), axis=1)
        labels, each = self._facts["labels"], np.arange(len(outputs))
        known = labels < chances.shape[1]
        of_label = chances[each, labels * known] * known
        return ModelOutputs(prediction, chances[each, prediction], of_label, chances)
