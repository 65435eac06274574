"""Self-supervised contrastive regularisation (Kim, Yoo, Park, Kim and Lee, 2021)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from dgbench.harness.core import Batch, Method, Needs, register_method, setting


@register_method("selfreg")
class SelfReg(Method):
    """Pulls together the features, and the logits, of examples of one class."""

    class Settings(Method.Settings):
        feature_penalty: float = setting(0.3, ge=0)
        logit_penalty: float = setting(1.0, ge=0)

    settings: Settings
    needs = Needs(batch_size=2)

    def setup(self) -> None:
        n_features = self.network.n_features
        width = min(2 * n_features, max(n_features, 2048))
        layers: list[nn.Module] = []
        for sizes in ((n_features, width), (width, width), (width, n_features)):
            layers += [nn.Linear(*sizes, bias=False), nn.BatchNorm1d(sizes[1]), nn.ReLU()]
        self.projection = nn.Sequential(*layers[:-1])

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        logits = self.network.head(features)
        # This is a draw from Beta(1/2, 1/2).
        share = (torch.rand((), device=logits.device) * torch.pi / 2).sin().square()
        first, second = classmates(batch.y), classmates(batch.y)

        def gap(values: Tensor, others: Tensor) -> Tensor:
            single = others[first]
            blend = others[second].lerp(single, share)
            return (values - blend).square().mean().lerp((values - single).square().mean(), share)

        risk = cross_entropy(logits, batch.y)
        feature_gap, logit_gap = gap(features, self.projection(features)), gap(logits, logits)
        self.task.log(risk=risk, feature_gap=feature_gap, logit_gap=logit_gap)
        gaps = self.settings.feature_penalty * feature_gap + self.settings.logit_penalty * logit_gap
        return risk + risk.detach().clamp(max=1) * gaps


def classmates(labels: Tensor) -> Tensor:
    """A random permutation of the examples that keeps each within its class."""
    shuffled = torch.randperm(len(labels), device=labels.device)
    by_class = shuffled[labels[shuffled].argsort(stable=True)]
    return by_class[labels.argsort(stable=True).argsort()]
