"""MMD and CORAL, plain and within each class: penalties on how domains' features differ.

Each is a weighted sum over the pairs of examples in a batch, so the cost depends neither on the
number of classes nor on the square of the number of features.
"""

from dataclasses import dataclass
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
    size: Tensor  # (examples,): the size of each one's group
    signs: Tensor  # (examples, examples): how often their product occurs in the squared gaps

    @classmethod
    def of(cls, classes: Tensor, domains: Tensor, n_domains: int) -> Self:
        same_class = (classes[:, None] == classes).float()
        together = same_class * (domains[:, None] == domains)
        size = together.sum(1)
        usable = size >= 2
        n_groups = (same_class @ (usable / size)).round()
        # Over the pairs of m groups, the sum of |a - b|^2 is m * sum |a|^2 - |sum a|^2.
        signs = (together * n_groups - same_class) * (usable[:, None] & usable)
        return cls(together, size, signs / (n_domains * (n_domains - 1) / 2))

    def squared_gap(self, products: Tensor, divisor: Tensor) -> Tensor:
        """The squared distance between groups' sums over `divisor`, given all inner products."""
        return (products * (self.signs / divisor.outer(divisor))).sum()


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
        groups = Groups.of(classes, batch.domain, batch.n_domains)
        # A shift changes no discrepancy, and small products lose less to rounding.
        discrepancy = self.discrepancy(features - features.detach().mean(0), groups)
        risk = cross_entropy(self.network.head(features), batch.y)
        return risk + self.settings.penalty * discrepancy

    def discrepancy(self, features: Tensor, groups: Groups) -> Tensor:
        raise NotImplementedError


@register_method("mmd")
class MMD(Alignment):
    """Aligns the domains' features by maximum mean discrepancy, with Gaussian kernels."""

    rates: Tensor

    def setup(self) -> None:
        rates = -torch.tensor(GAMMAS, device=self.task.device)
        self.register_buffer("rates", rates, persistent=False)

    def discrepancy(self, features: Tensor, groups: Groups) -> Tensor:
        products = features @ features.T
        norms = products.diagonal()
        distances = (norms[:, None] + norms).sub(products, alpha=2).flatten()
        fixed = distances.detach()
        # exp(-40) is nothing beside 1, and underflow is very slow on a CPU.
        terms = self.rates.outer(fixed).clamp_(-40, 0).exp_()
        # The last factor is zero but carries the slope, which spares autograd seven matrices.
        kernel = terms.sum(0).addcmul(self.rates @ terms, distances - fixed)
        return groups.squared_gap(kernel.view_as(products), groups.size)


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

    def discrepancy(self, features: Tensor, groups: Groups) -> Tensor:
        centred = features - (groups.together / groups.size) @ features
        means = groups.squared_gap(features @ features.T, groups.size)
        # The inner product of xx' and yy' is (x'y)^2, so no covariance is ever formed.
        degrees = (groups.size - 1).clamp(min=1)
        covariances = groups.squared_gap((centred @ centred.T).square(), degrees)
        width = features.shape[1]
        return means / width + covariances / width**2


@register_method("ccoral")
class ConditionalCORAL(CORAL):
    """CORAL within each class."""

    within_classes = True
