"""Transfer (Zhang, Zhao, Yu and Poupart, 2021)."""

import copy

import torch
from torch import Tensor

from dgbench.harness.core import Batch, Method, Needs, register_method, setting
from dgbench.methods.players import descend


@register_method("transfer")
class Transfer(Method):
    """Learns features on which no head near the classifier makes the domains' risks differ."""

    class Settings(Method.Settings):
        penalty: float = setting(1.0, ge=0, search={"loguniform": [0.01, 10]})
        radius: float = setting(2.0, gt=0, search={"uniform": [0.1, 3]})
        adversary_steps: int = setting(10, ge=1, search={"choice": [1, 2, 5]})
        adversary_lr: float = setting(1e-3, gt=0, search={"loguniform": [3e-5, 3e-3]})

    settings: Settings
    needs = Needs(sources=2, tasks=("classification", "regression"), trainable_features=True)

    def setup(self) -> None:
        self.adversary = copy.deepcopy(self.network.head)
        self.adversary_optimizer = self.task.optimizer(
            self.adversary.parameters(),
            optimizer="sgd",
            lr=self.settings.adversary_lr,
            momentum=0,
            weight_decay=0,
        )

    def step(self, batch: Batch) -> Tensor:
        penalty = self.settings.penalty
        risk = self.task.loss(self.network(batch.x), batch.y).mean()
        descend(self.optimizer, risk)
        gap = self.gap(self.network.features(batch.x), batch)
        descend(self.optimizer, penalty * gap)
        self.task.log(risk=risk, gap=gap)

        with torch.no_grad():
            features = self.network.features(batch.x)
        self.adversary.load_state_dict(self.network.head.state_dict())
        for _ in range(self.settings.adversary_steps):
            descend(self.adversary_optimizer, -penalty * self.gap(features, batch))
            self.keep_adversary_near()
        return risk + penalty * gap

    def gap(self, features: Tensor, batch: Batch) -> Tensor:
        """Between the worst and the best domain's risk under the adversary's head."""
        risks = batch.by_domain(self.task.loss(self.adversary(features), batch.y)).mean(1)
        return risks.amax() - risks.amin()

    @torch.no_grad()
    def keep_adversary_near(self) -> None:
        """Project its weights on the ball around the classifier's."""
        pairs = list(zip(self.adversary.parameters(), self.network.head.parameters(), strict=True))
        distance = torch.stack([torch.dist(*pair) for pair in pairs]).norm()
        excess = (1 - self.settings.radius / distance).clamp(min=0)
        for weight, centre in pairs:
            weight.lerp_(centre, excess)
