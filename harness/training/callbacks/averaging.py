"""`train.weight_averaging`, for any method."""

import copy
from typing import Any

import torch
from torch import Tensor

from dgbench.harness.core.method import Network
from dgbench.harness.training.batch_norms import batch_norms
from dgbench.harness.training.loop import Callback, Loop


class WeightAverage(Callback):
    """The mean of a network's weights over every step after `start`."""

    def __init__(self, network: Network, start: int) -> None:
        self.start = start
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._means: list[Tensor] = list(self.network.parameters())
        self._weights: list[Tensor] = list(network.parameters())

    def after_step(self, loop: Loop) -> None:
        if (count := loop.task.step - self.start) > 0:
            with torch.no_grad():
                torch._foreach_lerp_(self._means, self._weights, 1 / count)

    def network_to_evaluate(self, loop: Loop) -> Network | None:
        if loop.task.step <= self.start:
            return None
        live = loop.method.network
        for mean, buffer in zip(self.network.buffers(), live.buffers(), strict=True):
            mean.copy_(buffer)
        for norm, alive in zip(batch_norms(self.network), batch_norms(live), strict=True):
            norm.train(alive.training)
        loop.task.measure_batch_norms(self.network)  # the live ones belong to other weights
        return self.network.eval()

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.network.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["average"])
