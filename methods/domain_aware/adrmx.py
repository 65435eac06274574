"""Additive disentanglement with a remix loss (Demirel, Aptoula and Ozkan, 2023)."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from dgbench.harness.core import Batch, Method, Needs, Network, register_method, setting
from dgbench.harness.core.method import NetworkShape
from dgbench.methods.layers import perceptron
from dgbench.methods.players import descend

ADVERSARY_WIDTH = 256
TEMPERATURE = 0.07
LEAST_CHANCE = 1e-5  # bounds what one pair adds to the contrastive loss


@register_method("adrmx")
class ADRMX(Method):
    """Splits the features into a domain's part and the rest, and trains on new sums of the two."""

    class Settings(Method.Settings):
        penalty: float = setting(0.75, ge=0)
        contrast_weight: float = setting(1.0, ge=0)
        domain_weight: float = setting(1.0, ge=0)
        remix_weight: float = setting(1.0, ge=0)
        adversary_steps: int = setting(2, ge=1)
        # Hidden layers.
        adversary_depth: int = setting(8, ge=1, le=1000, search={"choice": [7, 8, 9]})

    settings: Settings
    needs = Needs(sources=2, batch_size=2, domains_per_batch=0, trainable_features=True)

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        network.head = tapering_head(network.n_features, shape.n_outputs)
        return network

    def setup(self) -> None:
        n_features, task = self.network.n_features, self.task
        self.domain_features = copy.deepcopy(self.network.features)
        self.domain_head = tapering_head(n_features, task.n_domains)
        self.invariant_head = tapering_head(n_features, task.n_classes)
        hidden = [ADVERSARY_WIDTH] * self.settings.adversary_depth
        self.adversary = perceptron(n_features, *hidden, task.n_domains).to(task.device)
        self.adversary_optimizer = task.optimizer(self.adversary.parameters())

    def step(self, batch: Batch) -> Tensor:
        settings, y = self.settings, batch.y
        freeze_alike(self.domain_features, self.network.features)
        whole, specific = self.network.features(batch.x), self.domain_features(batch.x)
        invariant = whole - specific
        for _ in range(settings.adversary_steps):
            guesses = self.adversary(invariant.detach())
            descend(self.adversary_optimizer, cross_entropy(guesses, batch.domain))

        terms = {
            "risk": cross_entropy(self.network.head(whole), y),
            "invariant_risk": cross_entropy(self.invariant_head(invariant), y),
            "domain_risk": cross_entropy(self.domain_head(specific), batch.domain),
            "remix_risk": self.remix_risk(invariant, specific, y),
            "contrast": class_contrast(whole, y) + class_contrast(invariant, y),
            "adversary": cross_entropy(self.adversary(invariant), batch.domain),
        }
        self.task.log(**terms)
        loss = (
            terms["risk"]
            + terms["invariant_risk"]
            + settings.domain_weight * terms["domain_risk"]
            + settings.remix_weight * terms["remix_risk"]
            + settings.contrast_weight * terms["contrast"]
            - settings.penalty * terms["adversary"]
        )
        descend(self.optimizer, loss)
        return loss

    def remix_risk(self, invariant: Tensor, specific: Tensor, y: Tensor) -> Tensor:
        """For each class, on one example's invariant part plus another's domain part."""
        classes = torch.arange(self.task.n_classes, device=y.device)
        lots = torch.rand(len(y), device=y.device).where(y == classes[:, None], -1)
        drawn, (first, second) = (part.T for part in lots.topk(2))
        outputs = self.network.head(invariant[first] + specific[second])
        has_two = drawn[1] >= 0
        return (cross_entropy(outputs, classes, reduction="none") * has_two).mean()


def tapering_head(n_features: int, n_outputs: int) -> nn.Module:
    return perceptron(n_features, max(n_features // 2, 1), max(n_features // 4, 1), n_outputs)


def freeze_alike(twin: nn.Module, original: nn.Module) -> None:
    """`freeze_batch_norm` and `head_first` reach only the network's own backbone."""
    for part, model in zip(twin.modules(), original.modules(), strict=True):
        part.training = model.training
    for weight, counterpart in zip(twin.parameters(), original.parameters(), strict=True):
        weight.requires_grad_(counterpart.requires_grad)


def class_contrast(features: Tensor, y: Tensor) -> Tensor:
    """The supervised contrastive loss, over the examples that have a classmate in the batch."""
    unit = normalize(features, dim=1)
    itself = torch.eye(len(y), dtype=torch.bool, device=y.device)
    chances = (unit @ unit.T / TEMPERATURE).masked_fill(itself, -torch.inf).softmax(1)
    mates = (y[:, None] == y) & ~itself
    losses = -((chances + LEAST_CHANCE).log() * mates).sum(1) / mates.sum(1).clamp(min=1)
    return losses.sum() / (mates.any(1).sum() + 1)
