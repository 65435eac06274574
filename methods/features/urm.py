"""Uniform risk minimisation (Krishnamachari, Ng and Foo, 2024)."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from dgbench.harness.core import Batch, Method, Needs, Network, register_method, setting
from dgbench.harness.core.method import NetworkShape
from dgbench.methods.layers import perceptron
from dgbench.methods.players import descend

ACTIVATIONS = {"tanh": nn.Tanh, "relu": nn.ReLU, "sigmoid": nn.Sigmoid}
WIDTH = 100  # of the adversary


@register_method("urm")
class URM(Method):
    """Learns features that an adversary cannot tell from uniform noise."""

    class Settings(Method.Settings):
        penalty: float = setting(0.1, ge=0, search={"uniform": [0, 0.2]})
        activation: Literal["tanh", "relu", "sigmoid"] = setting(
            "tanh", search={"choice": ["tanh", "relu"]}
        )
        # Hidden layers.
        adversary_depth: int = setting(2, ge=1, le=1000, search={"choice": [2, 3, 4]})
        adversary_lr: float | None = setting(None, gt=0)  # None: the network's

    settings: Settings
    needs = Needs(tasks=("classification", "regression"), trainable_features=True)

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        network.features = nn.Sequential(network.features, ACTIVATIONS[settings.activation]())
        return network

    def setup(self) -> None:
        sizes = self.network.n_features, *[WIDTH] * self.settings.adversary_depth, 1
        # Its logit is for "noise".
        self.adversary = perceptron(*sizes, activation=nn.LeakyReLU).to(self.task.device)
        rate = {"lr": self.settings.adversary_lr} if self.settings.adversary_lr else {}
        self.adversary_optimizer = self.task.optimizer(self.adversary.parameters(), **rate)

    def step(self, batch: Batch) -> Tensor:
        penalty = self.settings.penalty
        features = self.network.features(batch.x)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        exposure = softplus(-self.adversary(features)).mean()
        loss = risk + penalty * exposure
        descend(self.optimizer, loss)

        lowest = -1 if self.settings.activation == "tanh" else 0
        noise = lowest + (1 - lowest) * torch.rand_like(features)
        on_noise, on_features = self.adversary(torch.stack([noise, features.detach()]))
        adversary_loss = softplus(-on_noise).mean() + penalty * softplus(on_features).mean()
        descend(self.adversary_optimizer, adversary_loss)
        self.task.log(risk=risk, exposure=exposure, adversary=adversary_loss)
        return loss
