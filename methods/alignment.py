"""MMD and CORAL, plain and within each class: penalties on how domains' features differ.

Each is a weighted sum over the pairs of examples in a batch, so the cost depends neither on the
number of classes nor on the square of the number of features. Each comes with its gradient, which
takes fewer matrix products than autograd would.
"""

from dataclasses import dataclass
from math import comb
from typing import Any, ClassVar, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dgbench.harness.core import Batch, Method, register_method, setting
from dgbench.harness.core.method import Needs

GAMMAS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)


@dataclass(frozen=True)
class Groups:
    """A batch's examples, grouped by class and domain. Groups of one class are compared."""

    together: Tensor  # (examples, examples): 1 where two are in one group
    signs: Tensor  # (examples, examples): how often their product occurs in the squared gaps
    size: Tensor  # (examples, 1): the size of each one's group
    share: Tensor  # (examples, 1): 1 / size, or 0 to leave out a group too small to compare

    @classmethod
    def of(cls, classes: Tensor, domains: Tensor, n_domains: int) -> Self:
        same_class, together = _equal(classes), _equal(classes * n_domains + domains)
        size = together.sum(1, keepdim=True)
        share = (size >= 2) / size
        n_groups = (same_class @ share).round_()
        # Over the pairs of m groups, the sum of |a - b|^2 is m * sum |a|^2 - |sum a|^2.
        return cls(together, (together * n_groups).sub_(same_class), size, share)


def _equal(ids: Tensor) -> Tensor:
    ids = ids.float()  # a CPU compares floats many at a time
    return (ids[:, None] - ids).eq_(0)


class Alignment(Method):
    """Cross-entropy, plus a discrepancy averaged over pairs of domains and summed over classes."""

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.1, 10]})

    settings: Settings
    within_classes: ClassVar[bool] = False

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs(sources=2, batch_size=2)

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        classes = batch.y if self.within_classes else torch.zeros_like(batch.y)
        fixed = features.detach()
        # A shift changes no discrepancy, and small products lose less to rounding.
        value, slopes = self.discrepancy(
            fixed - fixed.mean(0), Groups.of(classes, batch.domain, batch.n_domains)
        )
        # The second term is zero, and carries the gradient.
        discrepancy = value + (slopes * (features - fixed)).sum()
        risk = cross_entropy(self.network.head(features), batch.y)
        return risk.add(discrepancy, alpha=self.settings.penalty / comb(batch.n_domains, 2))

    def discrepancy(self, features: Tensor, groups: Groups) -> tuple[Tensor, Tensor]:
        """Its sum over pairs of groups, and that sum's gradient in the features."""
        raise NotImplementedError


@register_method("mmd")
class MMD(Alignment):
    """Aligns the domains' features by maximum mean discrepancy, with Gaussian kernels."""

    version = 2
    rates: Tensor

    def setup(self) -> None:
        rates = -torch.tensor(GAMMAS, device=self.task.device)
        self.register_buffer("rates", rates, persistent=False)

    def discrepancy(self, features: Tensor, groups: Groups) -> tuple[Tensor, Tensor]:
        products = features @ features.T
        norms = products.diagonal().contiguous()
        distances = (norms[:, None] + norms).sub_(products, alpha=2).relu_()
        # exp(-40) is nothing beside 1, and underflow is very slow on a CPU.
        terms = self.rates.outer(distances.flatten()).clamp_(min=-40).exp_()
        weights = (groups.share * groups.share.T).mul_(groups.signs)
        pulls = (self.rates @ terms).view_as(weights).mul_(weights)
        # Equal features pull hardest and in no direction, which would leave only rounding error.
        pulls.mul_(distances.sign())
        # For each i, the sum over j of pulls[i, j] * (features[i] - features[j]).
        pulled = torch.addmm(features * pulls.sum(1, keepdim=True), pulls, features, alpha=-1)
        return (terms @ weights.flatten()).sum(), pulled.mul_(4)


@register_method("cmmd")
class ConditionalMMD(MMD):
    """MMD within each class."""

    class Settings(Alignment.Settings):
        # With a few examples a class, the estimate's bias is large, and least for equal features.
        penalty: float = setting(0.01, ge=0, search={"loguniform": [0.001, 1]})

    within_classes = True


@register_method("coral")
class CORAL(Alignment):
    """Aligns the means and covariances of the domains' features."""

    def discrepancy(self, features: Tensor, groups: Groups) -> tuple[Tensor, Tensor]:
        width, parts = features.shape[1], features * groups.share
        of_means = (groups.signs @ parts).mul_(groups.share * (2 / width))

        scale = (groups.share * groups.size / (groups.size - 1).clamp_(min=1)).sqrt_()
        centred = torch.addmm(features, groups.together, parts, alpha=-1).mul_(scale)
        # The inner product of xx' and yy' is (x'y)^2, so no covariance is ever formed.
        pulls = (centred @ centred.T).mul_(groups.signs)
        # These sum to zero in each group, so the centring adds nothing to the gradient.
        of_covariances = (pulls @ centred).mul_(scale * (4 / width**2))

        # The two terms have degrees 2 and 4 in the features, so Euler's theorem gives their values.
        value = (of_means.add(of_covariances, alpha=0.5) * features).sum() / 2
        return value, of_means.add_(of_covariances)


@register_method("ccoral")
class ConditionalCORAL(CORAL):
    """CORAL within each class."""

    within_classes = True
