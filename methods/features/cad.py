"""The contrastive adversarial domain bottleneck (Ruan, Dubois and Maddison, 2022)."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting

BASE_TEMPERATURE = 0.07  # the penalty is scaled by temperature / this, as in the authors' code


@register_method("cad")
class CAD(Method):
    """An example's nearest neighbours in feature space should come from other domains."""

    class Settings(Method.Settings):
        penalty: float = setting(0.1, ge=0, search={"loguniform": [0.0001, 100]})
        temperature: float = setting(0.1, gt=0, search={"choice": [0.05, 0.1]})

    settings: Settings
    within_classes: ClassVar[bool] = False
    needs = Needs(sources=2, tasks=("classification", "regression"), trainable_features=True)

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        exposure = self.exposure(features, batch)
        self.task.log(risk=risk, exposure=exposure)
        return risk + self.settings.penalty * exposure

    def exposure(self, features: Tensor, batch: Batch) -> Tensor:
        """Minus the log chance that a neighbour, drawn by similarity, is of another domain."""
        neighbours = ~torch.eye(len(features), dtype=torch.bool, device=features.device)
        if self.within_classes:
            neighbours &= batch.y[:, None] == batch.y
        foreign = neighbours & (batch.domain[:, None] != batch.domain)
        similarity = features @ features.T / self.settings.temperature
        surprise = log_mass(similarity, neighbours) - log_mass(similarity, foreign)
        counts = foreign.any(1)
        mean = surprise.where(counts, 0).sum() / counts.sum().clamp(min=1)
        return self.settings.temperature / BASE_TEMPERATURE * mean


def log_mass(similarity: Tensor, chosen: Tensor) -> Tensor:
    # Not -inf, whose gradient is NaN in a row where nothing is chosen.
    return similarity.where(chosen, -1e30).logsumexp(1)


@register_method("condcad")
class ConditionalCAD(CAD):
    """CAD among the examples of each class."""

    within_classes = True
    needs = replace(CAD.needs, tasks=("classification",))
