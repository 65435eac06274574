"""DANN, CDANN and AFLAC: the features play against an adversary that names their domain."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div, normalize

from dgbench.harness.core import Batch, Method, register_method, setting
from dgbench.harness.core.method import Needs


class Adversary(nn.Module):
    """Domain logits from features and, given `n_classes`, an embedding of the class."""

    def __init__(self, n_features: int, width: int, n_domains: int, n_classes: int | None) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(n_features, width), nn.ReLU(), nn.Linear(width, n_domains)
        )
        self.classes = nn.Embedding(n_classes, n_features) if n_classes else None

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        if self.classes is not None:
            features = features + self.classes(labels)
        logits: Tensor = self.layers(features)
        return logits


@register_method("dann")
class DANN(Method):
    """Learns features from which an adversary cannot tell the domain."""

    class Settings(Method.Settings):
        penalty: float = setting(0.1, ge=0, search={"loguniform": [0.01, 10]})
        gradient_penalty: float = setting(0.0, ge=0, search={"loguniform": [0.01, 10]})
        adversary_steps: int = setting(1, ge=1, search={"choice": [1, 2, 4]})
        adversary_width: int = setting(256, ge=1)

    settings: Settings
    tells_class = False

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(sources=2)

    def setup(self) -> None:
        self.adversary = Adversary(
            self.network.n_features,
            self.settings.adversary_width,
            self.task.n_domains,
            self.task.n_classes if self.tells_class else None,
        ).to(self.task.device)
        self.adversary_optimizer = self.task.optimizer(self.adversary.parameters())

    def step(self, batch: Batch) -> Tensor:
        # The adversary's turns reuse these features, so they take nothing from the budget.
        features = self.network.features(batch.x)
        for _ in range(self.settings.adversary_steps):
            descend(self.adversary_optimizer, self.adversary_loss(features.detach(), batch))
        risk = cross_entropy(self.network.head(features), batch.y)
        exposure = self.exposure(self.adversary(features, batch.y), batch)
        return descend(self.optimizer, risk + self.settings.penalty * exposure)

    def adversary_loss(self, features: Tensor, batch: Batch) -> Tensor:
        weight = self.settings.gradient_penalty
        features.requires_grad_(weight > 0)
        loss = cross_entropy(self.adversary(features, batch.y), batch.domain, reduction="sum")
        if weight > 0:
            (slopes,) = torch.autograd.grad(loss, features, create_graph=True)
            loss = loss + weight * slopes.square().sum()
        return loss / len(features)

    def exposure(self, guesses: Tensor, batch: Batch) -> Tensor:
        """How much the features give away, judged by the adversary's logits."""
        return -cross_entropy(guesses, batch.domain)


@register_method("cdann")
class ConditionalDANN(DANN):
    """DANN with an adversary that is told the class."""

    tells_class = True


@register_method("aflac")
class AFLAC(DANN):
    """DANN that lets the features reveal as much of the domain as the label does."""

    domain_given_label: Tensor

    def setup(self) -> None:
        super().setup()
        counts = np.zeros((self.task.n_classes, self.task.n_domains), dtype=np.float32)
        np.add.at(counts, (self.task.train.labels, self.task.train.domains), 1)
        # Batches draw equally from every domain, whatever its size.
        label_given_domain = normalize(torch.from_numpy(counts), p=1, dim=0)
        shares = normalize(label_given_domain, p=1, dim=1).to(self.task.device)
        self.register_buffer("domain_given_label", shares, persistent=False)

    def exposure(self, guesses: Tensor, batch: Batch) -> Tensor:
        wanted = self.domain_given_label[batch.y]
        return kl_div(guesses.log_softmax(1), wanted, reduction="batchmean")


def descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> Tensor:
    """One step of one player, with no gradient worked out for the other."""
    optimizer.zero_grad()
    own = [p for group in optimizer.param_groups for p in group["params"] if p.requires_grad]
    loss.backward(inputs=own)
    optimizer.step()
    return loss
