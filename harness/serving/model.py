"""An exported model's folder, and the module that it holds."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import safetensors.torch
import torch
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from torch import Tensor, nn

from dgbench.harness.backbones.networks import build_network, build_trunk
from dgbench.harness.backbones.scaling import ScaledTrunk
from dgbench.harness.backbones.standalone import exported_backbone
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.hashing import content_digest
from dgbench.harness.core.method import Network, NetworkShape
from dgbench.harness.core.records import FORMAT_VERSION, Component, ModelCard
from dgbench.harness.core.registry import BACKBONES, METHODS
from dgbench.harness.core.settings import Backbone
from dgbench.harness.plugins.loader import load_named
from dgbench.harness.results.store import Store
from dgbench.harness.serving.input_check.summary import InputSummary

DESCRIPTION = "model.json"
WEIGHTS = "model.safetensors"
TRUNK_WEIGHTS = "trunk.safetensors"  # a frozen backbone's
PLUGINS = "plugins"


class RowScore(BaseModel):
    """The figure that ranks a row in the report."""

    metric: str
    over: str  # how the targets combine
    mean: float | None
    std: float | None
    seeds: int


class Origin(BaseModel):
    """The trial that a model comes from, or for a refit the one whose settings it took."""

    study: str
    dataset: str
    backbone: str
    method: str
    sources: list[str]
    targets: list[str]
    seed: int
    trial: str
    values: dict[str, Any]  # what the search drew
    refit: bool = False  # trained on every domain, so that its scores are the study's estimate
    metric: str = "accuracy"  # of the scores
    validation_score: float | None
    target_scores: dict[str, float | None] = {}
    target_accuracy: dict[str, float]  # in percent; empty for regression
    row: RowScore | None = None  # what to expect of such a model, as one seed may be lucky
    data_findings: list[str] = []
    outdated: str | None = None  # why its figures are known to be wrong
    verified_on: int = 0  # how many examples it was seen to predict as its trial did
    notes: list[str]


class Description(ModelCard):
    format_version: int = FORMAT_VERSION
    backbone: Backbone
    precision: str
    method: Component | None = None  # where it shapes the network
    from_plugins: dict[Literal["method", "backbone"], str] = Field(default_factory=dict)
    digests: dict[str, str] = Field(default_factory=dict)  # SHA-256 of each file of weights
    origin: Origin
    training_inputs: InputSummary | None = None


class Model(nn.Module):
    """Maps a batch of inputs to one logit for each of `classes`, or to one value each."""

    def __init__(self, network: Network, description: Description, trunk: nn.Module | None = None):
        super().__init__()
        self.trunk = trunk or nn.Identity()  # a frozen backbone, whose features the network takes
        self.network = network
        self.description = description
        self.classes = description.classes

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.network(self.trunk(x))
        if self.description.task == "classification":
            return outputs
        mean, sd = self.description.label_scale
        return mean + sd * outputs[:, 0].double()


def load_model(model_folder: str | Path, *, plugins: Iterable[str | Path] = ()) -> Model:
    """The model that `export` wrote, on the CPU and in eval mode.

    `plugins` are Python files to load first, for a model whose network a plugin builds.
    """
    store = Store(Path(model_folder))
    description = store.parse(DESCRIPTION, Description)
    if description is None:
        fault = f"is damaged ({store.damaged[DESCRIPTION]})" if store.damaged else "is not there"
        raise InputError(
            f"{store.describe(DESCRIPTION)} {fault}. Give a folder that `dgbench export` wrote."
        )
    load_named(plugins)
    for noun, name in description.from_plugins.items():
        if name not in (METHODS if noun == "method" else BACKBONES).names():
            raise InputError(
                f"This model is built by the {noun} '{name}', whose code is not loaded. Name its "
                f"file with --plugin. A copy in {store.describe(PLUGINS)} will do, if you trust it."
            )
    backbone = exported_backbone(description.backbone, description.kind, Path(store.location))
    if Path(backbone.name).is_absolute() and not Path(backbone.name).is_dir():
        raise InputError(f"{backbone.name} is not there. Copy the model's whole folder.")

    def load(module: nn.Module, name: str) -> None:
        content, expected = store.read(name), description.digests.get(name)
        if content is None:
            raise InputError(f"The weights {store.describe(name)} are not there. Restore the file.")
        if expected and content_digest(content) != expected:
            raise InputError(
                f"{store.describe(name)} is damaged: it is unlike its entry under `digests` in "
                f"{DESCRIPTION}. Copy or export the model again."
            )
        load_state(module, content, store.describe(name))

    network, trunk = blank_network(description, backbone), None
    load(network, WEIGHTS)
    if backbone.frozen:
        bare = build_trunk(backbone, description.kind, description.shape, description.precision)
        load(bare, TRUNK_WEIGHTS)
        trunk = ScaledTrunk(bare, description.preprocessing["frozen"])
    return Model(network, description, trunk).eval()


def blank_network(description: Description, backbone: Backbone) -> Network:
    """The described network, before its trained weights are loaded."""
    kind, inputs, method = description.kind, description.shape, description.method
    if backbone.frozen:
        kind, inputs = "rows", [len(description.preprocessing["frozen"]["centre"])]
    n_outputs = len(description.classes) or 1
    with torch.random.fork_rng(devices=[]):
        network = build_network(
            backbone, kind, inputs, n_outputs, description.precision, description.text_head
        )
        if method is None:
            return network
        owner = METHODS[method.name]
        shape = NetworkShape(kind, inputs, n_outputs, description.task == "regression")
        return owner.adapt_network(network, owner.Settings(**method.settings), shape)


def load_state(module: nn.Module, content: bytes, file: str) -> None:
    try:
        module.load_state_dict(safetensors.torch.load(content))
    except (SafetensorError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{file} is damaged, or does not fit the network: {reason}") from error
