"""IGA, AND-mask and SAND-mask: they compare the domains' gradients, weight by weight."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.harness.core.second_order import twice_differentiable

LONGEST_GRADIENT = 10


def domain_risks(method: Method, batch: Batch) -> Iterator[Tensor]:
    """Each from a pass of its own, so that its gradient costs only that domain's share."""
    for x, y in zip(batch.by_domain(batch.x), batch.by_domain(batch.y), strict=True):
        yield method.task.loss(method.network(x), y).mean()


@register_method("iga")
class IGA(Method):
    """Inter-environmental gradient alignment: penalises the spread of the domains' gradients."""

    class Settings(Method.Settings):
        penalty: float = setting(0.1, ge=0, search={"loguniform": [0.001, 10]})

    settings: Settings
    version = 2
    needs = Needs(sources=2, tasks=("classification", "regression"), second_derivatives=True)

    def loss(self, batch: Batch) -> Tensor:
        with twice_differentiable():
            risks = list(domain_risks(self, batch))
        weights = [weight for weight in self.network.parameters() if weight.requires_grad]
        gradients = [
            torch.autograd.grad(risk, weights, create_graph=True, materialize_grads=True)
            for risk in risks
        ]
        spreads = []
        for of_weight in zip(*gradients, strict=True):
            # The deviations sum to 0, so nothing would flow back through their mean.
            mean = average([gradient.detach() for gradient in of_weight])
            spreads += [(gradient - mean).square().sum() for gradient in of_weight]
        risk, spread = average(risks), torch.stack(spreads).sum()
        self.task.log(risk=risk, spread=spread)
        return risk + self.settings.penalty * spread

    def step(self, batch: Batch) -> Tensor:
        loss = self.loss(batch)
        self.optimizer.zero_grad()
        loss.backward()
        # The spread grows with the network, to millions in a deep one. Adam's steps ignore scale.
        if isinstance(self.optimizer, torch.optim.SGD):
            nn.utils.clip_grad_norm_(self.network.parameters(), LONGEST_GRADIENT)
        self.optimizer.step()
        return loss


class GradientMask(Method):
    """Steps along the mean gradient, masked by how far the domains agree on its sign."""

    needs = Needs(sources=2, tasks=("classification", "regression"))

    def step(self, batch: Batch) -> Tensor:
        risks, shares = [], []
        gradients: defaultdict[nn.Parameter, list[Tensor]] = defaultdict(list)
        for risk in domain_risks(self, batch):
            # Unlike autograd.grad, this lays each out as its weight is, which fused steps assume.
            self.optimizer.zero_grad()
            risk.backward()
            risks.append(risk.detach())
            for weight in self.network.parameters():
                if weight.grad is not None:
                    gradients[weight].append(weight.grad)
        for weight, own in gradients.items():
            mean = average(own)
            mask = self.mask(average([gradient.sign() for gradient in own]).abs_(), own, mean)
            shares.append(mask.mean())
            weight.grad = mean.mul_(mask).div_(shares[-1] + 1e-10)
        self.optimizer.step()
        risk = average(risks)
        self.task.log(risk=risk, unmasked=average(shares))
        return risk

    def mask(self, agreement: Tensor, gradients: list[Tensor], mean: Tensor) -> Tensor:
        """From 0 to 1. `agreement` is the size of the mean of the gradients' signs."""
        raise NotImplementedError


def average(tensors: list[Tensor]) -> Tensor:
    return sum(tensors[1:], tensors[0]) / len(tensors)


@register_method("andmask")
class ANDMask(GradientMask):
    """Updates only the weights on whose direction the domains agree."""

    class Settings(Method.Settings):
        threshold: float = setting(1.0, ge=0, le=1, search={"uniform": [0.5, 1]})

    settings: Settings

    def mask(self, agreement: Tensor, gradients: list[Tensor], mean: Tensor) -> Tensor:
        # A GPU divides by multiplying, so that full agreement may fall just short of 1.
        return agreement.ge_(self.settings.threshold - 1e-6)


@register_method("sandmask")
class SANDMask(GradientMask):
    """A soft AND-mask, which also holds back weights whose gradients differ in size."""

    class Settings(Method.Settings):
        # At 1, which is DomainBed's default, the mask is 0 everywhere and nothing is learnt.
        threshold: float = setting(0.5, ge=0, lt=1, search={"uniform": [0, 0.99]})
        sharpness: float = setting(10.0, gt=0, search={"loguniform": [0.001, 100_000]})

    settings: Settings

    def mask(self, agreement: Tensor, gradients: list[Tensor], mean: Tensor) -> Tensor:
        squares = [(gradient - mean).square_() for gradient in gradients]
        variance = average(squares).mul_(len(squares) / (len(squares) - 1)).clamp_(min=1e-30)
        surplus = agreement.sub_(self.settings.threshold).relu_()
        return surplus.mul_(self.settings.sharpness).div_(variance).tanh_()
