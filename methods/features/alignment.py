"""MMD, CORAL and CausIRL: penalties on how domains' features differ.

Each is a weighted sum over the pairs of examples in a batch, so the cost depends neither on the
number of classes nor on the square of the number of features.
"""

from dataclasses import dataclass, replace
from math import comb
from typing import ClassVar, Self

import torch
from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.features.kernels import GAMMAS, kernel_sum


@dataclass(frozen=True)
class Groups:
    """A batch's examples, grouped by class and domain. Groups of one class are compared."""

    together: Tensor  # (examples, examples): 1 where two are in one group
    signs: Tensor  # (examples, examples): how often their product occurs in the squared gaps
    size: Tensor  # (examples, 1): the size of each one's group
    share: Tensor  # (examples, 1): 1 / size, or 0 to leave out a group too small to compare

    @classmethod
    def of(cls, classes: Tensor, domains: Tensor) -> Self:
        same_class = _equal(classes)
        together = same_class * _equal(domains)
        size = together.sum(1, keepdim=True)
        share = (size >= 2) / size
        n_groups = (same_class @ share).round()
        # Over the pairs of m groups, the sum of |a - b|^2 is m * sum |a|^2 - |sum a|^2.
        return cls(together, together * n_groups - same_class, size, share)


def _equal(ids: Tensor) -> Tensor:
    return (ids[:, None] == ids).float()


class Alignment(Method):
    """The risk, plus a discrepancy averaged over pairs of domains and summed over classes."""

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.1, 10]})

    settings: Settings
    within_classes: ClassVar[bool] = False
    needs = Needs(
        sources=2, batch_size=2, tasks=("classification", "regression"), trainable_features=True
    )

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        classes = batch.y if self.within_classes else torch.zeros_like(batch.domain)
        part, n_parts = self.parts(batch)
        discrepancy = self.discrepancy(features, Groups.of(classes, part)) / comb(n_parts, 2)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        self.task.log(risk=risk, discrepancy=discrepancy)
        return risk + self.settings.penalty * discrepancy

    def parts(self, batch: Batch) -> tuple[Tensor, int]:
        """Which of the parts to be compared each example is in, and how many there are."""
        return batch.domain, batch.n_domains

    def discrepancy(self, features: Tensor, groups: Groups) -> Tensor:
        """Its sum over pairs of groups."""
        raise NotImplementedError


@register_method("mmd")
class MMD(Alignment):
    """Aligns the domains' features by maximum mean discrepancy, with Gaussian kernels."""

    version = 3

    def discrepancy(self, features: Tensor, groups: Groups) -> Tensor:
        return kernel_sum(features, groups.share * groups.share.T * groups.signs, GAMMAS)


@register_method("cmmd")
class ConditionalMMD(MMD):
    """MMD within each class."""

    class Settings(Alignment.Settings):
        # With a few examples a class, the estimate's bias is large, and least for equal features.
        penalty: float = setting(0.01, ge=0, search={"loguniform": [0.001, 1]})

    within_classes = True
    needs = replace(Alignment.needs, tasks=("classification",))


@register_method("coral")
class CORAL(Alignment):
    """Aligns the means and covariances of the domains' features."""

    def discrepancy(self, features: Tensor, groups: Groups) -> Tensor:
        # A shift changes no discrepancy, and small products lose less to rounding.
        features = features - features.detach().mean(0)
        width, parts = features.shape[1], features * groups.share
        of_means = (parts * (groups.signs @ parts)).sum() / width

        scale = (groups.share * groups.size / (groups.size - 1).clamp(min=1)).sqrt()
        centred = (features - groups.together @ parts) * scale
        # The inner product of xx' and yy' is (x'y)^2, so no covariance is ever formed.
        of_covariances = (groups.signs * (centred @ centred.T).square()).sum() / width**2
        total: Tensor = of_means + of_covariances
        return total


@register_method("ccoral")
class ConditionalCORAL(CORAL):
    """CORAL within each class."""

    within_classes = True
    needs = replace(Alignment.needs, tasks=("classification",))


class MixtureAlignment(Alignment):
    """CausIRL (Chevalley et al., 2022): cuts each domain at random, to compare heads and tails."""

    def parts(self, batch: Batch) -> tuple[Tensor, int]:
        places = torch.arange(batch.by_domain(batch.y).shape[1], device=batch.y.device)
        cuts = torch.randint(len(places), (batch.n_domains, 1), device=places.device)
        return (places < cuts).flatten(), 2


@register_method("causirl_coral")
class CausIRLByCORAL(MixtureAlignment, CORAL):
    """Aligns the means and covariances of two random mixtures of the domains."""


@register_method("causirl_mmd")
class CausIRLByMMD(MixtureAlignment, MMD):
    """Aligns two random mixtures of the domains by maximum mean discrepancy."""
