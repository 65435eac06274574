"""Weight averaging, for any method."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from dgbench.harness.core.method import Network


def batch_norms(module: nn.Module) -> list[_BatchNorm]:
    return [part for part in module.modules() if isinstance(part, _BatchNorm)]


class WeightAverage:
    """The mean of a network's weights over every step after `start`."""

    def __init__(self, network: Network, start: int) -> None:
        self.start = start
        self.network = copy.deepcopy(network).eval().requires_grad_(False)
        self._live = network
        self._means: list[Tensor] = list(self.network.parameters())
        self._weights: list[Tensor] = list(network.parameters())

    def update(self, step: int) -> None:
        if step > self.start:
            with torch.no_grad():
                torch._foreach_lerp_(self._means, self._weights, 1 / (step - self.start))

    def refresh(self, inputs: Iterable[Tensor]) -> Network:
        """The averaged network, with the statistics of its batch norms measured on `inputs`.

        The live network's statistics belong to other weights. Frozen ones stay as they are.
        """
        for mean, live in zip(self.network.buffers(), self._live.buffers(), strict=True):
            mean.copy_(live)
        pairs = zip(batch_norms(self.network), batch_norms(self._live), strict=True)
        if norms := [norm for norm, live in pairs if live.training]:
            for norm in norms:
                norm.reset_running_stats()
                norm.momentum = None  # an even mean over the batches
                norm.train()
            for x in inputs:
                self.network(x)
        return self.network.eval()
