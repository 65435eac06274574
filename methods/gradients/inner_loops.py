"""Fish and MLDG: steps on one domain that should also help another.

Both move the network itself and then move it back, which spares a copy of it at each step.
"""

from collections import defaultdict
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.players import descend


class InnerLoop(Method):
    needs = Needs(sources=2, tasks=("classification", "regression"))

    def trained_weights(self) -> list[Any]:
        return [weight for weight in self.network.parameters() if weight.requires_grad]

    def risk_of(self, place: int, batch: Batch) -> Tensor:
        """The risk of one of the batch's domains."""
        outputs = self.network(batch.by_domain(batch.x)[place])
        return self.task.loss(outputs, batch.by_domain(batch.y)[place]).mean()


@register_method("fish")
class Fish(InnerLoop):
    """Takes a step on each domain in turn, and keeps a share of the way that it went."""

    class Settings(Method.Settings):
        step_size: float = setting(0.5, gt=0, le=1, search={"choice": [0.05, 0.1, 0.5]})

    settings: Settings

    def step(self, batch: Batch) -> Tensor:
        statistics = [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]
        moving = self.trained_weights() + statistics
        start = [tensor.detach().clone() for tensor in moving]
        risks = []
        for place in torch.randperm(batch.n_domains).tolist():
            risks.append(self.risk_of(place, batch))
            descend(self.optimizer, risks[-1])
        with torch.no_grad():
            torch._foreach_lerp_(moving, start, 1 - self.settings.step_size)
            return torch.stack(risks).mean()


@register_method("mldg")
class MLDG(InnerLoop):
    """Meta-learning: a step on one domain should lower the risk of another."""

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.1, 10]})
        test_domains: int = setting(2, ge=1, search={"choice": [1, 2]})

    settings: Settings

    def pairs(self, n_domains: int) -> list[tuple[int, int]]:
        """Each meta-training domain with a meta-test domain. There is at least one of each."""
        order = torch.randperm(n_domains).tolist()
        n_training = max(n_domains - self.settings.test_domains, 1)
        return list(zip(order[:n_training], cycle(order[n_training:])))

    def step(self, batch: Batch) -> Tensor:
        weights = self.trained_weights()
        start = [weight.detach().clone() for weight in weights]
        gradients: dict[Tensor, Any] = defaultdict(int)
        terms = []
        for training, test in self.pairs(batch.n_domains):
            self.optimizer.zero_grad()
            risk = self.risk_of(training, batch)
            risk.backward()
            self.task.throwaway_optimizer(weights).step()
            # First order: its gradient at the moved weights is added as if it were taken before.
            test_risk = self.risk_of(test, batch)
            (self.settings.penalty * test_risk).backward()
            with torch.no_grad():
                torch._foreach_copy_(weights, start)
                terms.append(torch.stack([risk, test_risk]))
            for weight in weights:
                if weight.grad is not None:
                    gradients[weight] += weight.grad.div_(batch.n_domains)
        for weight, gradient in gradients.items():
            weight.grad = gradient
        self.optimizer.step()
        risk, test_risk = torch.stack(terms).mean(0)
        self.task.log(risk=risk, test_risk=test_risk)
        loss: Tensor = risk + self.settings.penalty * test_risk
        return loss
