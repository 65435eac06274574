"""Mixup (Zhang et al., 2018) across domains."""

import torch
from torch import Tensor
from torch.distributions import Beta
from torch.nn.functional import nll_loss

from dgbench.harness.core import Batch, Method, Needs, register_method, setting


@register_method("mixup")
class Mixup(Method):
    """Trains on blends of examples from different domains, and of their labels."""

    class Settings(Method.Settings):
        alpha: float = setting(0.2, gt=0, search={"loguniform": [0.1, 10]})

    settings: Settings
    needs = Needs(sources=2, tasks=("classification", "regression"))

    def setup(self) -> None:
        alpha = torch.tensor(self.settings.alpha, device=self.task.device)
        self.shares = Beta(alpha, alpha, validate_args=False)

    def loss(self, batch: Batch) -> Tensor:
        partner, share = self.draw(batch)
        if self.task.kind == "text":  # token numbers cannot be blended
            outputs = self.network.head(blend(self.network.features(batch.x), partner, share))
        else:
            outputs = self.network(blend(batch.x, partner, share))
        if self.task.regression:
            return self.task.loss(outputs, blend(batch.y, partner, share)).mean()
        log_chances = outputs.log_softmax(1)
        own = nll_loss(log_chances, batch.y, reduction="none")
        other = nll_loss(log_chances, batch.y[partner], reduction="none")
        return own.lerp(other, share).mean()

    def draw(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """For each example, its partner in another domain and the partner's share of the blend."""
        device = batch.y.device
        # Each domain takes from the next in a random ring, so none is paired with itself.
        ring = torch.randperm(batch.n_domains, device=device)
        places = batch.by_domain(torch.arange(len(batch.y), device=device))
        partner = places[ring.roll(-1)[ring.argsort()]].flatten()
        return partner, self.shares.sample((batch.n_domains, 1)).expand_as(places).flatten()


def blend(values: Tensor, partner: Tensor, share: Tensor) -> Tensor:
    share = share.to(values.dtype).view(-1, *[1] * (values.ndim - 1))
    return values.lerp(values[partner], share)
