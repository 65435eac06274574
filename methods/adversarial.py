"""DANN, CDANN and AFLAC: the features play against an adversary that names their domain."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div, linear, normalize, one_hot

from dgbench.harness.core import Batch, Method, register_method, setting
from dgbench.harness.core.method import Needs


class Adversary(nn.Module):
    """Domain logits from features and, given `n_classes`, an embedding of the class."""

    def __init__(self, n_features: int, width: int, n_domains: int, n_classes: int | None) -> None:
        super().__init__()
        # `set_gradients` is derived for exactly these layers.
        self.layers = nn.Sequential(
            nn.Linear(n_features, width), nn.ReLU(inplace=True), nn.Linear(width, n_domains)
        )
        self.classes = nn.Embedding(n_classes, n_features) if n_classes else None

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        logits: Tensor = self.layers(self._inputs(features, labels))
        return logits

    def _inputs(self, features: Tensor, labels: Tensor) -> Tensor:
        return features if self.classes is None else features + self.classes(labels)

    @torch.no_grad()
    def set_gradients(
        self, features: Tensor, labels: Tensor, domains: Tensor, weight: float
    ) -> None:
        """Set the gradients of the mean of cross-entropy + weight * |its slope in the features|^2.

        `domains` is one-hot. Autograd would need a second derivative here, and twice the time.
        """
        (w1, b1, w2, b2), n = self.layers.parameters(), len(features)
        inputs = self._inputs(features, labels)
        hidden = linear(inputs, w1, b1).relu_()
        active = hidden.sign()
        chances = linear(hidden, w2, b2).softmax(1)
        errors = chances - domains
        d_logits = errors / n
        if weight:
            # The slope is ((errors @ w2) * active) @ w1. Work back from its squared norm.
            hidden_slopes = (errors @ w2).mul_(active)
            d_slopes = (hidden_slopes @ w1).mul_(2 * weight / n)
            d_hidden_slopes = linear(d_slopes, w1).mul_(active)
            through_softmax = linear(d_hidden_slopes, w2).mul_(chances)
            d_logits += through_softmax - chances * through_softmax.sum(1, keepdim=True)
        d_hidden = (d_logits @ w2).mul_(active)
        w1.grad, b1.grad = d_hidden.T @ inputs, d_hidden.sum(0)
        w2.grad, b2.grad = d_logits.T @ hidden, d_logits.sum(0)
        if weight:
            w1.grad.addmm_(hidden_slopes.T, d_slopes)
            w2.grad.addmm_(errors.T, d_hidden_slopes)
        if self.classes is not None:
            by_class = d_hidden.new_zeros(self.classes.num_embeddings, len(w1))
            self.classes.weight.grad = by_class.index_add_(0, labels, d_hidden) @ w1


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
        domains = one_hot(batch.domain, batch.n_domains).float()
        for _ in range(self.settings.adversary_steps):
            self.adversary.set_gradients(features, batch.y, domains, self.settings.gradient_penalty)
            self.adversary_optimizer.step()
        risk = cross_entropy(self.network.head(features), batch.y)
        exposure = self.exposure(self.adversary(features, batch.y), batch)
        loss = risk + self.settings.penalty * exposure
        self.optimizer.zero_grad()
        own = [p for group in self.optimizer.param_groups for p in group["params"]]
        loss.backward(inputs=[p for p in own if p.requires_grad])  # none for the adversary
        self.optimizer.step()
        return loss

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
