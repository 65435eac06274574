"""Marginal transfer learning (Blanchard, Deshmukh, Dogan, Lee and Scott, 2021)."""

from typing import Any

import torch
from torch import Tensor, nn

from dgbench.harness.core import Batch, BatchMean, Method, Needs, Network, register_method, setting
from dgbench.harness.core.method import NetworkShape


class MarginalHead(nn.Module):
    """A linear head on an example's features and, beside them, on its domain's mean features."""

    def __init__(self, network: Network, n_outputs: int, test_batch: int) -> None:
        super().__init__()
        self.of_example = network.head
        self.of_domain = nn.Linear(network.n_features, n_outputs, bias=False)
        nn.init.zeros_(self.of_domain.weight)  # it starts as every method's network
        self.mean = BatchMean(test_batch)

    def forward(self, features: Tensor, means: Tensor | None = None) -> Tensor:
        means = self.mean(features) if means is None else means
        outputs: Tensor = self.of_example(features) + self.of_domain(means)
        return outputs


@register_method("mtl")
class MTL(Method):
    """Predicts from an example's features and from the mean features of its domain."""

    class Settings(Method.Settings):
        batch_weight: float = setting(0.99, gt=0, le=1, search={"choice": [0.5, 0.9, 0.99, 1.0]})
        test_batch: int = setting(64, ge=1)

    settings: Settings
    disclosures = ("target_batches",)
    running_means: Tensor
    needs = Needs(sources=2, tasks=("classification", "regression"), domains_per_batch=1)

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        network.head = MarginalHead(network, shape.n_outputs, settings.test_batch)
        return network

    def setup(self) -> None:
        means = torch.zeros(self.task.n_domains, self.network.n_features)
        self.register_buffer("running_means", means)

    def loss(self, batch: Batch) -> Tensor:
        features = batch.by_domain(self.network.features(batch.x))
        domains = batch.by_domain(batch.domain)[:, 0]
        means = self.running_means[domains].lerp(features.mean(1), self.settings.batch_weight)
        self.running_means[domains] = means.detach()
        outputs = self.network.head(features, means[:, None])
        return self.task.loss(outputs.flatten(0, 1), batch.y).mean()
