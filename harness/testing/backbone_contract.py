"""The test that every registered backbone must pass, a plugin's too."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from pydantic import ValidationError
from torch import Tensor

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.lora import merge_lora
from dgbench.harness.backbones.networks import build_network
from dgbench.harness.backbones.resolving import resolve_backbone
from dgbench.harness.backbones.standalone import exported_backbone, save_architecture
from dgbench.harness.core.dataset import InputKind, Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.method import Network
from dgbench.harness.core.settings import Backbone
from dgbench.harness.plugins.loader import load_named

TEXTS = ["good", "the film was very long and dull", "a bad book"]


def check_backbone(
    name: str, /, *, kind: InputKind = "images", plugins: Iterable[str | Path] = (), **settings: Any
) -> None:
    """Raises `AssertionError` where a backbone breaks the contract on this kind of input.

    Settings that a study would refuse raise `InputError`.
    """
    load_named(plugins)
    try:
        written = Backbone(name=name, **settings | {"frozen": False})
    except ValidationError as error:
        raise InputError(f"Bad settings for the backbone '{name}': {error}") from error

    def require(holds: bool, fault: str) -> None:
        if not holds:
            raise AssertionError(f"The backbone '{name}' {fault}")

    backbone = resolve_backbone(written, kind)
    require(
        resolve_backbone(Backbone(**backbone.model_dump(mode="json")), kind) == backbone,
        "changes when it is settled again from JSON, which is how trials get it.",
    )
    x = _inputs(backbone, kind)
    network = _build(backbone, kind, x, seed=0)
    features = network.features(x)
    require(
        features.shape == (len(x), network.n_features) and features.dtype == torch.float32,
        f"gives {features.dtype} shaped {list(features.shape)}, not float32 vectors of its "
        f"n_features, {network.n_features}.",
    )
    require(
        torch.equal(_build(backbone, kind, x, seed=0).features(x), features),
        "is not repeatable. Draw random numbers from torch's global generator, and none in eval "
        "mode.",
    )
    require(
        _close(network.features(x[:1]), features[:1]),
        "gives an example features that depend on the rest of its batch, in eval mode.",
    )

    network.train()(x).square().sum().backward()
    weights = list(network.features.parameters())
    require(
        not weights or any(weight.grad is not None and weight.grad.any() for weight in weights),
        "passes no gradient to its weights.",
    )
    with torch.no_grad():
        for weight in weights:
            weight.add_(torch.linspace(-0.01, 0.01, weight.numel()).view(weight.shape))
    trained = network.eval()(x)
    merge_lora(network)
    with tempfile.TemporaryDirectory() as export:
        save_architecture(backbone, kind, Path(export))
        exported = exported_backbone(backbone, kind, Path(export))
        again = _build(exported, kind, x, seed=1)
        again.load_state_dict(network.state_dict())
        require(
            _close(again(_inputs(exported, kind)), trained),
            "gives other outputs once exported. Keep every tensor in a parameter or a buffer, and "
            "write anything else in `save`.",
        )


def _inputs(backbone: Backbone, kind: InputKind) -> Tensor:
    family = family_of(backbone, kind)
    if kind == "text":
        return torch.tensor(family.tokenize(Texts(pd.DataFrame({"text": TEXTS}))))
    side = family.image_size() or 32
    shape = (5,) if kind == "rows" else (3, side, side)
    return torch.rand(3, *shape, generator=torch.Generator().manual_seed(0))


def _build(backbone: Backbone, kind: InputKind, x: Tensor, seed: int) -> Network:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return build_network(backbone, kind, x.shape[1:], 2).eval()


def _close(first: Tensor, second: Tensor) -> bool:
    """Within rounding of the largest value, as an untrained network's may all be tiny."""
    return bool((first - second).abs().max() <= 1e-3 * second.abs().max())
