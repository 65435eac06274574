"""Adaptive risk minimisation with a context network (Zhang et al., 2021)."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from dgbench.harness.core import Batch, BatchMean, Method, Needs, Network, register_method, setting
from dgbench.harness.core.method import NetworkShape
from dgbench.methods.layers import perceptron

WIDTH = 64  # of the context network


class Context(nn.Module):
    """What a layer would add to its output, were a summary of the domain among its inputs.

    Kept apart from the layer, so that the backbone's own weights keep their shapes and names.
    """

    def __init__(self, layer: nn.Conv2d | nn.Linear, test_batch: int) -> None:
        super().__init__()
        n_outputs, n_inputs, *kernel = layer.weight.shape
        self.summary = image_summary(n_inputs) if kernel else row_summary(n_inputs)
        self.mean = BatchMean(test_batch)
        self.entry = copy.deepcopy(layer)  # for its stride and its way of padding
        del self.entry.weight, self.entry.bias  # under LoRA they are not parameters
        self.entry.register_buffer("bias", torch.zeros(n_outputs))
        # Zero, so that it starts as every method's network.
        self.entry.weight = nn.Parameter(torch.zeros(n_outputs, 1 if kernel else WIDTH, *kernel))

    def forward(self, x: Tensor) -> Tensor:
        added: Tensor = self.entry(self.mean(self.summary(x)))
        return added


def image_summary(channels: int) -> nn.Module:
    """One channel, of the image's size."""
    layers: list[nn.Module] = []
    for n_inputs in (channels, WIDTH):
        convolution = nn.Conv2d(n_inputs, WIDTH, 5, padding=2, bias=False)
        layers += [convolution, nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(WIDTH, 1, 5, padding=2))


def row_summary(columns: int) -> nn.Module:
    return perceptron(columns, WIDTH, WIDTH)


def first_layer(network: Network) -> Any:
    """The first that mixes all of its inputs."""
    layers = (part for part in network.modules() if isinstance(part, nn.Conv2d | nn.Linear))
    return next(layer for layer in layers if getattr(layer, "groups", 1) == 1)


def add_context(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    added: Tensor = layer.context(inputs[0])
    return output + added


@register_method("arm")
class ARM(Method):
    """Gives the network a learnt summary of the batch's domain as a further input."""

    class Settings(Method.Settings):
        test_batch: int = setting(64, ge=1)

    settings: Settings
    disclosures = ("target_batches",)
    needs = Needs(
        sources=2,
        inputs=("images", "rows"),
        tasks=("classification", "regression"),
        domains_per_batch=1,
    )

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        layer = first_layer(network)
        layer.context = Context(layer, settings.test_batch)
        layer.register_forward_hook(add_context)
        return network

    def loss(self, batch: Batch) -> Tensor:
        # Its batch norms are new, so `freeze_batch_norm` has no statistics of theirs to keep.
        context = first_layer(self.network).context.train()
        with context.mean.over_each_of(batch.n_domains):
            return self.task.loss(self.network(batch.x), batch.y).mean()
