"""DANN, CDANN and AFLAC: the features play against an adversary that names their domain."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div, normalize

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.layers import perceptron
from dgbench.methods.players import descend


class Adversary(nn.Module):
    """Domain logits from features and, given `n_classes`, an embedding of the class."""

    def __init__(self, layers: nn.Module, n_features: int, n_classes: int | None) -> None:
        super().__init__()
        self.layers = layers
        self.classes = nn.Embedding(n_classes, n_features) if n_classes else None

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        inputs = features if self.classes is None else features + self.classes(labels)
        logits: Tensor = self.layers(inputs)
        return logits


class Adversarial(Method):
    """In each step the adversary is updated, and then the network."""

    class Settings(Method.Settings):
        penalty: float = setting(0.1, ge=0, search={"loguniform": [0.01, 10]})
        gradient_penalty: float = setting(0.0, ge=0, search={"loguniform": [0.01, 10]})
        adversary_steps: int = setting(1, ge=1, search={"choice": [1, 2, 4]})
        adversary_width: int = setting(256, ge=1)
        adversary_depth: int = setting(1, ge=1, le=1000)  # hidden layers
        adversary_dropout: float = setting(0.0, ge=0, lt=1)
        adversary_lr: float | None = setting(None, gt=0)  # None: the study's
        adversary_weight_decay: float | None = setting(None, ge=0)

    settings: Settings
    tells_class = False

    def setup(self) -> None:
        settings, task, n_features = self.settings, self.task, self.network.n_features
        hidden = [settings.adversary_width] * settings.adversary_depth
        layers = perceptron(n_features, *hidden, task.n_domains, dropout=settings.adversary_dropout)
        n_classes = task.n_classes if self.tells_class else None
        self.adversary = Adversary(layers, n_features, n_classes).to(task.device)
        own = {"lr": settings.adversary_lr, "weight_decay": settings.adversary_weight_decay}
        self.adversary_optimizer = self.task.optimizer(
            self.adversary.parameters(), **{k: v for k, v in own.items() if v is not None}
        )

    def step(self, batch: Batch) -> Tensor:
        # The adversary's turns reuse these features, so they take nothing from the budget.
        features = self.network.features(batch.x)
        for _ in range(self.settings.adversary_steps):
            adversary_loss = self.adversary_loss(features.detach(), batch)
            descend(self.adversary_optimizer, adversary_loss)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        exposure = self.exposure(self.adversary(features, batch.y), batch)
        self.task.log(risk=risk, exposure=exposure, adversary=adversary_loss)
        loss = risk + self.settings.penalty * exposure
        descend(self.optimizer, loss)
        return loss

    def adversary_loss(self, features: Tensor, batch: Batch, weights: Tensor | int = 1) -> Tensor:
        """The mean of its cross-entropy, plus the penalty on that loss's slope in the features."""
        penalty = self.settings.gradient_penalty
        if penalty:
            features.requires_grad_()
        losses = cross_entropy(self.adversary(features, batch.y), batch.domain, reduction="none")
        if not penalty:
            return (weights * losses).mean()
        (slopes,) = torch.autograd.grad(losses.sum(), features, create_graph=True)
        return (weights * losses + penalty * slopes.square().sum(1)).mean()

    def exposure(self, guesses: Tensor, batch: Batch) -> Tensor:
        """How much the features give away, judged by the adversary's logits."""
        return -cross_entropy(guesses, batch.domain)


@register_method("dann")
class DANN(Adversarial):
    """Learns features from which an adversary cannot tell the domain."""

    class Settings(Adversarial.Settings):
        game: Literal["joint", "domainbed"] = "joint"
        beta1: float = setting(0.5, ge=0, lt=1)  # Adam's, in DomainBed's game

    settings: Settings
    needs = Needs(
        sources=2,
        tasks=("classification", "regression"),
        domains_per_batch=0,
        trainable_features=True,
    )

    def step(self, batch: Batch) -> Tensor:
        return super().step(batch) if self.settings.game == "joint" else self.take_turn(batch)

    def take_turn(self, batch: Batch) -> Tensor:
        """DomainBed's game: a batch goes to one player, and the two contest the same loss."""
        turns = self.settings.adversary_steps
        is_networks = self.task.step % (turns + 1) == turns - 1
        with torch.set_grad_enabled(is_networks):
            features = self.network.features(batch.x)
        contested = self.adversary_loss(features, batch, self.class_weights(batch.y))
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        self.task.log(risk=risk, adversary=contested)
        loss = risk - self.settings.penalty * contested
        optimizer = self.optimizer if is_networks else self.adversary_optimizer
        for group in optimizer.param_groups:
            if "betas" in group:
                group["betas"] = (self.settings.beta1, 0.9)
        descend(optimizer, loss if is_networks else contested)
        return loss

    def class_weights(self, y: Tensor) -> Tensor | int:
        """For an adversary that is told the class, every class counts alike."""
        return len(y) / (self.task.n_classes * (y[:, None] == y).sum(1)) if self.tells_class else 1


@register_method("cdann")
class ConditionalDANN(DANN):
    """DANN with an adversary that is told the class."""

    tells_class = True
    needs = replace(DANN.needs, tasks=("classification",))


@register_method("aflac")
class AFLAC(Adversarial):
    """DANN that lets the features reveal as much of the domain as the label does."""

    domain_given_label: Tensor
    needs = Needs(sources=2, domains_per_batch=1, trainable_features=True)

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
