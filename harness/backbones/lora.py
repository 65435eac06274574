"""Low-rank adapters, through peft, on every linear layer of a trunk."""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from dgbench.harness.backbones.huggingface import library
from dgbench.harness.backbones.weight_files import is_needed
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.settings import Backbone

HELD = "weights_held_fixed"  # on a module: the names of its parameters that became buffers
PROJECTIONS = ("in_proj_weight", "q_proj_weight", "k_proj_weight", "v_proj_weight")


class AdaptedWeight(nn.Module):
    """An adapter for torch's own attention, which holds weights and has no layers to call."""

    def __init__(self, weight: Tensor, rank: int, scale: float) -> None:
        super().__init__()
        self.lora_A = nn.Linear(weight.shape[1], rank, bias=False).weight
        self.lora_B = nn.Parameter(torch.zeros(weight.shape[0], rank))
        self.scale = scale

    def forward(self, weight: Tensor) -> Tensor:
        return weight + self.scale * (self.lora_B @ self.lora_A)


def add_lora(model: nn.Module, backbone: Backbone) -> None:
    """Afterwards the adapters are the model's only parameters.

    Its own weights become buffers that no state_dict holds. So no optimiser, checkpoint or method
    has to know of LoRA, and none can change those weights.
    """
    transposed = library().Conv1D  # GPT-2's linear layer
    from peft import LoraConfig, inject_adapter_in_model

    assert backbone.lora is not None
    rank, alpha = backbone.lora.rank, backbone.lora.alpha or backbone.lora.rank
    layers = {
        key: layer
        for key, layer in model.named_modules()
        # The exact classes: a subclass may do anything with its weight.
        if type(layer) in (nn.Linear, transposed) and is_needed(f"{key}.weight")
    }
    bare = _attention_weights(model) if backbone.pinned.pipeline.get("adapts_attention") else []
    if not (layers or bare):
        raise InputError(
            f"Backbone '{backbone.name}' has no linear layers for `lora` to adapt. Remove `lora`, "
            "or name a transformer."
        )
    own = [(module, dict(module.named_parameters(recurse=False))) for module in model.modules()]
    if layers:
        config = LoraConfig(
            r=rank,
            lora_alpha=alpha,  # type: ignore[arg-type]
            target_modules=list(layers),
            fan_in_fan_out=all(isinstance(layer, transposed) for layer in layers.values()),
        )
        inject_adapter_in_model(config, model)
    for layer in map(model.get_submodule, layers):
        layer.__class__ = _showing_adapted_weight(type(layer))  # type: ignore[arg-type]
    for module, weights in own:
        setattr(module, HELD, list(weights))
        for key, weight in weights.items():
            _hold(module, key, weight)
    for module, key in bare:
        adapter = AdaptedWeight(getattr(module, key), rank, alpha / rank)
        parametrize.register_parametrization(module, key, adapter)
        steps = module.get_submodule(f"parametrizations.{key}")
        _hold(steps, "original", steps.get_buffer("original"))


def check_adapters(features: nn.Module, batch: Tensor, name: str) -> None:
    """Refuses a trunk with an adapter that no gradient reaches."""
    adapters = {key: weight for key, weight in features.named_parameters() if "lora_B" in key}
    with torch.enable_grad():
        total = features(batch).sum()
        reached = torch.autograd.grad(
            total.requires_grad_(), list(adapters.values()), allow_unused=True
        )
    if idle := [key for key, gradient in zip(adapters, reached, strict=True) if gradient is None]:
        raise InputError(
            f"`lora` cannot train {len(idle)} of the {len(adapters)} layers of '{name}', such as "
            f"{idle[0].partition('.lora_B')[0]}: no gradient reaches them from its features. "
            "Remove `lora`, to train all of it, or set `frozen: true` in its place."
        )


def merge_lora(network: nn.Module) -> None:
    """Fold any adapters into the weights, so that the state is that of a network without LoRA."""
    module: Any
    for module in list(network.modules()):
        for key in vars(module).pop(HELD, ()):
            weight = getattr(module, key).detach()
            if parametrize.is_parametrized(module, key):
                parametrize.remove_parametrizations(module, key, leave_parametrized=False)
            delattr(module, key)
            module.register_parameter(key, nn.Parameter(weight.clone()))
    for parent in list(network.modules()):
        for key, module in list(parent.named_children()):
            if hasattr(module, "lora_A"):
                module.merge()
                setattr(parent, key, module.get_base_layer())


@functools.cache
def _showing_adapted_weight(layer_class: type) -> type:
    """Many models read a layer's weight and never call the layer. peft would show the fixed one."""

    def weight(layer: Any) -> Any:
        return layer.base_layer.weight + layer.get_delta_weight("default")

    return type(layer_class.__name__, (layer_class,), {"weight": property(weight)})


def _attention_weights(model: nn.Module) -> list[tuple[nn.Module, str]]:
    found: list[tuple[nn.Module, str]] = []
    for module in model.modules():
        if isinstance(module, nn.MultiheadAttention):
            found += [(module, key) for key in PROJECTIONS if getattr(module, key) is not None]
            found.append((module.out_proj, "weight"))
    return found


def _hold(module: nn.Module, key: str, weight: Tensor) -> None:
    delattr(module, key)
    module.register_buffer(key, weight.detach(), persistent=False)
