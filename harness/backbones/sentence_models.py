"""What a sentence-transformers model does before and after its transformer, read from its files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError
from torch import Tensor, nn
from torch.nn import functional as F

from dgbench.harness.backbones.hub import (
    PICKLED,
    WEIGHTS,
    cached_weights,
    model_file,
    read_json,
    revision_of,
)
from dgbench.harness.backbones.weight_files import load_weights
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.settings import Backbone, Settings

MODULES = "modules.json"
Pooling = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
Activation = Literal["Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid"]
# Before `pooling_mode`, each had a switch. Their vectors are joined in this order.
SWITCHES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


class Dense(Settings):
    path: str  # of its folder, within the model's
    in_features: int
    out_features: int
    bias: bool = True
    activation: Activation
    use_residual: Literal[False] = False


class SentenceSteps(Settings):
    """The defaults are those of a model that is not one of sentence-transformers'."""

    lower_case: bool = False
    prompt: str = ""
    window: int | None = None  # the most tokens that it reads at once
    pooling: list[Pooling] = Field(["mean"])
    pools_prompt: bool = True
    layers: list[Dense | Literal["normalize"]] = Field([])
    n_features: int | None = None  # that are kept, from the first on


class UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=1)


def read_steps(backbone: Backbone, read: Callable[[str], dict[str, Any]]) -> SentenceSteps:
    if not (modules := _modules(backbone)):
        return SentenceSteps()
    try:
        steps = SentenceSteps(**_steps(modules, read))
    except (ValidationError, LookupError, TypeError) as error:
        kinds = ", ".join(str(module.get("type")) for module in modules)
        raise InputError(
            f"The steps in the {MODULES} of '{backbone.name}' ({kinds}) are incomplete, or more "
            "than dgbench can follow: a Transformer, Pooling, and then plain Dense and Normalize. "
            "Restore the model's whole folder, or compute its embeddings and give them as a "
            "dataset."
        ) from error
    if backbone.weights and any(isinstance(layer, Dense) for layer in steps.layers):
        raise InputError(
            f"'{backbone.name}' has Dense layers, which `weights` would leave random. Save your "
            "model with sentence-transformers, and name its folder."
        )
    if backbone.frozen:
        return steps
    # A new head learns slowly on vectors of length 1, and `max_tokens` bounds a trained encoder.
    layers = steps.layers[:-1] if steps.layers[-1:] == ["normalize"] else steps.layers
    return steps.model_copy(update={"layers": layers, "window": None})


def build_layers(steps: SentenceSteps, backbone: Backbone) -> nn.Sequential:
    layers = nn.Sequential()
    for step in steps.layers:
        if not isinstance(step, Dense):
            layers.append(UnitLength())
            continue
        linear = nn.Linear(step.in_features, step.out_features, step.bias)
        if backbone.pretrained:
            load_weights(linear, _weights_of(step, backbone), lambda state, _: state)
        layers.extend([linear, getattr(nn, step.activation)()])
    return layers


def _modules(backbone: Backbone) -> list[Any]:
    """transformers' own downloads leave this file out, so the hub is asked for it once.

    Not for a cached copy with only .bin weights, which is taken as it is.
    """
    name, revision = backbone.name, revision_of(backbone)
    weights = None if Path(name).is_absolute() else cached_weights(name, revision)
    if weights and weights.name == PICKLED and not weights.with_name(MODULES).exists():
        return []
    return list(read_json(name, MODULES, revision, list))


def _steps(modules: list[Any], read: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    kinds = [module["type"].rpartition(".")[2] for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or {*kinds[2:]} - {"Dense", "Normalize"}:
        raise LookupError(kinds)
    pooling = read(f"{modules[1]['path']}/config.json")
    if not pooling:
        raise LookupError(modules[1]["path"])
    modes = pooling.get("pooling_mode") or [m for key, m in SWITCHES.items() if pooling.get(key)]
    model, transformer = (
        read("config_sentence_transformers.json"),
        read("sentence_bert_config.json"),
    )
    prompt = model["prompts"][name] if (name := model.get("default_prompt_name")) else ""
    return {
        "lower_case": transformer.get("do_lower_case", False),
        "prompt": prompt,
        "window": transformer.get("max_seq_length"),
        "pooling": [modes] if isinstance(modes, str) else modes or ["mean"],
        "pools_prompt": not prompt or pooling.get("include_prompt", True),
        "layers": [
            _dense(module["path"], read) if kind == "Dense" else "normalize"
            for module, kind in zip(modules[2:], kinds[2:], strict=True)
        ],
        "n_features": model.get("truncate_dim"),
    }


def _dense(path: str, read: Callable[[str], dict[str, Any]]) -> Dense:
    config = read(f"{path}/config.json")
    activation = config.get("activation_function", "Tanh").rpartition(".")[2]
    given = {key: config[key] for key in config.keys() & Dense.model_fields.keys()}
    return Dense(**given, path=path, activation=activation)


def _weights_of(dense: Dense, backbone: Backbone) -> Path:
    for name in (WEIGHTS, PICKLED):
        if file := model_file(backbone.name, f"{dense.path}/{name}", revision_of(backbone)):
            return file
    raise InputError(f"'{backbone.name}' has no weights in {dense.path}. Restore its whole folder.")
