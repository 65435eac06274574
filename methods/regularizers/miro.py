"""Mutual information regularisation with an oracle (Cha, Lee, Park and Chun, 2022)."""

import copy
import math
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dgbench.harness.core import Batch, Frozen, Method, Needs, register_method, setting

MOST_BLOCKS = 4
FIRST_VARIANCE, LEAST_VARIANCE = 0.1, 1e-5


@register_method("miro")
class MIRO(Method):
    """Keeps the features of each stage informative about the pretrained network's."""

    class Settings(Method.Settings):
        penalty: float = setting(0.1, ge=0, search={"loguniform": [0.001, 1]})
        encoder_lr_factor: float = setting(10.0, gt=0)

    settings: Settings
    needs = Needs(tasks=("classification", "regression"), pretrained=True, trainable_features=True)

    def setup(self) -> None:
        task, features = self.task, self.network.features
        # A frozen backbone's features are the inputs, and the layers on top are of another width.
        is_frozen = task.kind == "rows"
        self.blocks = [] if is_frozen else main_blocks(features)
        self.oracle = Frozen(nn.Identity() if is_frozen else copy.deepcopy(features))
        example = torch.from_numpy(next(task.embed(nn.Identity()))[:1]).to(task.device)
        widths = [stage.shape[-1] for stage in self._oracle_stages(example)]
        self.mean_encoder = (
            nn.Linear(self.network.n_features, widths[0]) if is_frozen else nn.Identity()
        )
        start = math.log(math.expm1(FIRST_VARIANCE - LEAST_VARIANCE))  # before the softplus
        self.variances = nn.ParameterList(torch.full((width,), start) for width in widths)

        encoders = nn.ModuleList([self.mean_encoder, self.variances]).to(task.device)
        optimizer = task.optimizer(encoders.parameters())
        task.restart(optimizer, lr=self.settings.encoder_lr_factor * optimizer.defaults["lr"])
        self.encoder_optimizer = optimizer

    def loss(self, batch: Batch) -> Tensor:
        features, stages = staged_forward(self.network.features, self.blocks, batch.x)
        risk = self.task.loss(self.network.head(features), batch.y).mean()
        drift = torch.zeros_like(risk)
        for stage, pretrained, raw in zip(
            stages, self._oracle_stages(batch.x), self.variances, strict=True
        ):
            gaps = (self.mean_encoder(stage) - pretrained).square()
            variance = F.softplus(raw) + LEAST_VARIANCE
            by_channel = gaps.mean(tuple(range(gaps.ndim - 1)))
            drift = drift + (by_channel / variance + variance.log()).mean() / 2
        self.task.log(risk=risk, drift=drift)
        return risk + self.settings.penalty * drift

    def step(self, batch: Batch) -> Tensor:
        self.encoder_optimizer.zero_grad()
        loss = super().step(batch)
        self.encoder_optimizer.step()
        return loss

    def _oracle_stages(self, x: Tensor) -> list[Tensor]:
        with torch.no_grad():
            return staged_forward(self.oracle.module, self.blocks, x)[1]


def main_blocks(features: nn.Module) -> list[str]:
    """The names of a backbone's first block, and of those that end its stages.

    Its blocks are the siblings of one class that hold the most weights: a ResNet's four layers, or
    a transformer's. More than four are dealt into four stages.
    """
    siblings: defaultdict[tuple[str, type], dict[str, int]] = defaultdict(dict)
    for name, module in features.named_modules():
        size = sum(weight.numel() for weight in module.parameters())
        if size and type(module) not in (nn.ModuleList, nn.ModuleDict):  # which are never called
            siblings[name.rpartition(".")[0], type(module)][name] = size
    # One with nearly all of the weights is no block: it holds the blocks.
    peers = (own for own in siblings.values() if max(own.values()) < 0.95 * sum(own.values()))
    blocks = list(max(peers, key=lambda own: sum(own.values()), default={}))
    count = min(len(blocks), MOST_BLOCKS)
    return blocks[:1] + [blocks[len(blocks) * stage // count - 1] for stage in range(1, count + 1)]


def staged_forward(
    features: nn.Module, blocks: list[str], x: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The features, and what enters the first of `blocks` and leaves each other, channels last."""
    seen: dict[int, Any] = {}
    with ExitStack() as hooks:
        for place, name in enumerate(blocks):

            def keep(_: nn.Module, inputs: Any, output: Any, place: int = place) -> None:
                seen[place] = output if place else inputs

            hooks.enter_context(features.get_submodule(name).register_forward_hook(keep))
        vectors: Tensor = features.forward(x)  # a compiled call would pass over these hooks
    firsts = (next(iter(one), None) if isinstance(one, tuple) else one for one in seen.values())
    stages = [one for one in firsts if isinstance(one, Tensor) and one.is_floating_point()]
    return vectors, [_channels_last(stage.float()) for stage in stages or [vectors]]


def _channels_last(stage: Tensor) -> Tensor:
    """Some backbones, such as Swin, have their square maps that way already."""
    if stage.ndim != 4 or stage.shape[1] == stage.shape[2] != stage.shape[3]:
        return stage
    return stage.movedim(1, -1)
