"""`train.head: text`: a network that starts as a vision-language model's zero-shot classifier."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.hub import CONFIG
from dgbench.harness.backbones.prompts import class_names
from dgbench.harness.backbones.vision import VisionModels
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.method import Network
from dgbench.harness.core.records import TextHead
from dgbench.harness.core.settings import Backbone
from dgbench.harness.core.trial import Trial
from dgbench.harness.identity.pins import verify_files

# By model, how its texts are padded. SigLIP reads its last position, and was trained on full rows.
PADDING = {"clip": "longest", "siglip": "max_length"}


class ImageEmbedding(nn.Module):
    """From a backbone's features to the space that images share with texts.

    Its length gives the values a mean square of 1, as methods' penalties expect of features.
    """

    centre: Tensor  # that was taken from a frozen backbone's features
    projection: Tensor | None

    def __init__(self, n_inputs: int, projected: int | None) -> None:
        super().__init__()
        self.n_features = projected or n_inputs
        self.length = math.sqrt(self.n_features)
        self.register_buffer("centre", torch.zeros(n_inputs))
        self.register_buffer("projection", torch.zeros(projected, n_inputs) if projected else None)

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.centre
        if self.projection is not None:
            features = F.linear(features, self.projection)
        return self.length * F.normalize(features, dim=1)


@dataclass(frozen=True)
class ZeroShot:
    """The logit of a class is its `weights` times a projected image of unit length, plus `bias`."""

    card: TextHead
    weights: dict[str, Tensor]  # by label
    bias: float
    projection: Tensor | None

    @torch.no_grad()
    def start(self, network: Network, classes: list[str], centre: list[float] | None) -> None:
        """Make a network that was built for `card` this classifier."""
        embedding = next(part for part in network.modules() if isinstance(part, ImageEmbedding))
        if centre:
            embedding.centre.copy_(torch.tensor(centre))
        if self.projection is not None:
            embedding.projection = self.projection.clone()
        weight = torch.stack([self.weights[label] for label in classes]) / embedding.length
        bias = torch.full([len(classes)], self.bias)
        network.head.load_state_dict({"weight": weight, "bias": bias})


def has_text_encoder(backbone: Backbone, kind: InputKind) -> bool:
    """Offline it may be unknown, and a dry run goes on."""
    family = family_of(backbone, kind)
    if not (isinstance(family, VisionModels) and backbone.pretrained):
        return False
    if not family.is_at_hand():
        return True
    config = family.read(CONFIG)
    # A classifier that was made of one has no text tower. SigLIP 2 names no architecture.
    is_whole = not any("For" in name for name in config.get("architectures") or [])
    is_known = config.get("model_type") in PADDING
    return is_known and is_whole and bool(family.read("tokenizer_config.json"))


def zero_shot(trial: Trial, classes: Sequence[str], device: torch.device) -> ZeroShot:
    """A process reads the prompts once for all its trials."""
    names = class_names(sorted(classes), trial.dataset.class_names)
    keys: Any = {"name": True, "pretrained": True, "prompts": True, "pinned": {"revision", "files"}}
    return _read_prompts(trial.backbone.model_dump_json(include=keys), tuple(names.items()), device)


@functools.lru_cache(maxsize=8)
@torch.no_grad()
def _read_prompts(
    settings: str, names: tuple[tuple[str, str], ...], device: torch.device
) -> ZeroShot:
    family = VisionModels(Backbone.model_validate_json(settings))
    with torch.random.fork_rng(devices=[]):
        model: Any = family.load_encoder(family.config).eval()
    tokenizer = family.tokenizer
    verify_files(family)
    projection = getattr(model, "visual_projection", None)
    projection = None if projection is None else projection.weight.detach().clone()
    scale, bias = model.logit_scale.exp().item(), float(getattr(model, "logit_bias", 0))
    model.to(device)

    def weight(name: str) -> Tensor:
        tokens = tokenizer(
            [prompt.replace("{}", name) for prompt in family.backbone.prompts],
            padding=PADDING[model.config.model_type],
            truncation=True,
            max_length=model.config.text_config.max_position_embeddings,
            return_tensors="pt",
        )
        texts = model.get_text_features(**tokens.to(device)).pooler_output
        mean: Tensor = scale * F.normalize(F.normalize(texts, dim=1).mean(0), dim=0)
        return mean.cpu()

    card = TextHead(names=dict(names), projected=None if projection is None else len(projection))
    return ZeroShot(card, {label: weight(name) for label, name in names}, bias, projection)
