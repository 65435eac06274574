"""Common-specific decomposition (Piratla, Netrapalli and Sarawagi, 2020)."""

from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgbench.harness.core import Batch, Method, Needs, register_method, setting


@register_method("csd")
class CSD(Method):
    """Trains a shared head beside low-rank domain-specific ones, and predicts with the shared."""

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.1, 10]})
        rank: int = setting(1, ge=1, search={"choice": [1, 2, 3]})

    settings: Settings
    needs = Needs(sources=2, domains_per_batch=0)

    def setup(self) -> None:
        rank = self.settings.rank
        self.specific = nn.Linear(self.network.n_features, self.task.n_classes * rank)
        self.mixture = nn.Parameter(0.1 * torch.randn(self.task.n_domains, 1, rank))

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        shared = self.network.head(features)
        components = self.specific(features).unflatten(1, (-1, self.settings.rank))
        own = shared + (components * self.mixture[batch.domain]).sum(2)
        risk = cross_entropy(shared, batch.y) + cross_entropy(own, batch.y)
        overlap = self.overlap()
        self.task.log(risk=risk, overlap=overlap)
        return risk + self.settings.penalty * overlap

    def overlap(self) -> Tensor:
        """The mean square of each class's Gram matrix of weight vectors, less its diagonal."""
        # The head has no activation, so its layers multiply out to one weight vector a class.
        layers = [m.weight for m in self.network.head.modules() if isinstance(m, nn.Linear)]
        shared = reduce(torch.matmul, reversed(layers))
        specific = self.specific.weight.unflatten(0, (-1, self.settings.rank))
        vectors = torch.cat([shared[:, None], specific], dim=1)
        return 2 * (vectors @ vectors.mT).triu(1).square().mean()
