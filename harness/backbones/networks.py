"""A family's trunk, with its weights, adapters and head."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from dgbench.harness.backbones.built_in import dense_layers
from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.lora import add_lora
from dgbench.harness.backbones.text_head import ImageEmbedding
from dgbench.harness.backbones.weight_files import load_weights
from dgbench.harness.core.backbone import BackboneFamily, Trunk
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.method import Network
from dgbench.harness.core.records import TextHead
from dgbench.harness.core.settings import Backbone
from dgbench.harness.identity.pins import verify_files


class Features(nn.Module):
    """Runs the body at the trial's precision, and gives float32 for every loss to work in."""

    def __init__(
        self, body: nn.Module, dropout: float, precision: str, n_features: int = 0
    ) -> None:
        super().__init__()
        self.body = body
        self.n_features = n_features
        self.dropout = nn.Dropout(dropout) if dropout else None
        self.autocasts = precision == "bfloat16"

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 4:
            x = x.contiguous(memory_format=torch.channels_last)
        if self.autocasts:
            with torch.autocast(x.device.type, torch.bfloat16):
                features: Tensor = self.body(x).float()
        else:
            features = self.body(x)
        return self.dropout(features) if self.dropout else features


class Normalize(nn.Module):
    """Takes pixels in [0, 1] to what a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float], channels: int) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("std", std)):
            per_channel = torch.tensor(values).view(-1, 1, 1)
            fits = len(values) == channels
            self.register_buffer(name, per_channel if fits else per_channel.mean(0, keepdim=True))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Residual(nn.Module):
    """Layers whose output is added to their input, and starts at zero."""

    def __init__(self, layers: Trunk, n_inputs: int) -> None:
        super().__init__()
        self.layers, self.back = layers.module, nn.Linear(layers.n_features, n_inputs, bias=False)
        nn.init.zeros_(self.back.weight)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.back(self.layers(x))
        return x + change


def build_network(
    backbone: Backbone,
    kind: InputKind,
    shape: Sequence[int],
    n_classes: int,
    precision: str = "float32",
    text_head: TextHead | None = None,
) -> Network:
    """A network for inputs of `shape`. Images go in as floats in [0, 1].

    On a frozen backbone the inputs are its features, and this gives only the layers on top.
    """
    if backbone.frozen:
        layers = dense_layers(shape, backbone.width, backbone.depth)
        if text_head and backbone.depth:
            layers = Trunk(Residual(layers, shape[0]), shape[0])
        features = Features(layers.module, backbone.dropout, "float32", layers.n_features)
        head_layers = 1
    else:
        family = family_of(backbone, kind)
        features, head_layers = build_features(family, shape, precision), family.head_layers
    width = features.n_features
    if text_head:
        embedding = ImageEmbedding(width, text_head.projected)
        width = embedding.n_features
        return Network(nn.Sequential(features, embedding), nn.Linear(width, n_classes), width)
    last = nn.Linear(width, n_classes)
    hidden = [nn.Linear(width, width) for _ in range(head_layers - 1)]
    return Network(features, nn.Sequential(*hidden, last) if hidden else last, width)


def build_trunk(
    backbone: Backbone, kind: InputKind, shape: Sequence[int], precision: str = "float32"
) -> Features:
    """What `frozen` freezes: in eval mode, without gradients, and the same under every seed."""
    family = family_of(backbone.model_copy(update={"dropout": 0.0}), kind)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return build_features(family, shape, precision).requires_grad_(False).eval()


def build_features(
    family: BackboneFamily,
    shape: Sequence[int],
    precision: str = "float32",
    announce: Callable[[str], object] = lambda loaded: None,
) -> Features:
    backbone = family.backbone
    verify_files(family)
    trunk = family.build(shape)
    body, model = trunk.module, trunk.module if trunk.model is None else trunk.model
    if backbone.weights:
        announce(load_weights(model, Path(backbone.weights), family.convert))
    verify_files(family)  # a file may have been replaced while it was read
    for weight in body.parameters():
        if weight.ndim == 4:  # Module.to would fail on a backbone that also has a Conv3d
            weight.data = weight.data.to(memory_format=torch.channels_last)
    if backbone.lora:
        add_lora(model, backbone)
    if trunk.mean is not None and trunk.std is not None:
        body = nn.Sequential(Normalize(trunk.mean, trunk.std, trunk.channels), body)
    return Features(body, backbone.dropout, precision, trunk.n_features)
