"""MatchDG: learn the matches (phase 1), then train a fresh network on them (phase 2)."""

from dataclasses import replace
from typing import Any, Literal, Self, get_args

import numpy as np
import torch
from pydantic import Field, field_validator, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from dgbench.harness.core import (
    Batch,
    Method,
    Needs,
    Preparation,
    perfect_matches,
    random_matches,
    register_method,
    register_preparation,
    setting,
)
from dgbench.harness.core.errors import suggest
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Arrays, MatchTable
from dgbench.harness.core.registry import MATCHERS
from dgbench.harness.core.settings import Backbone, Optimizer, Training
from dgbench.harness.matching.evidence import shares_objects
from dgbench.harness.matching.losses import contrastive_loss, distance
from dgbench.harness.matching.stable_features import view_overlap
from dgbench.methods.matches.matching import Matching

Start = Literal["random", "perfect", "inputs"]
PHASE1 = "matchdg_phase1"
RAW_SIDE = 32  # pixels
# The only `train` keys that phase 1 takes from the study. A search over the others shares it.
INHERITED = {"precision", "compile", "deterministic", "domains_per_batch"}


@register_preparation(PHASE1)
class Phase1(Method):
    """Contrastive training that now and then matches the anchors anew, by the features so far."""

    class Settings(Method.Settings):
        matcher: str = "nearest"
        temperature: float = setting(0.05, gt=0)
        rematch_every: int = setting(5, ge=0)  # epochs; 0 keeps the first matches throughout
        neighbours: int = setting(1, ge=1, le=1000)
        # "best" is the authors' rule. Where a mirror image is another thing, as with digits, its
        # score falls as the true matches improve.
        keep: Literal["last", "best"] = "last"
        # "inputs" has the matcher pair the raw inputs, and a backbone its frozen features.
        start: Start | Backbone = Field("random", union_mode="left_to_right")

        @model_validator(mode="before")
        @classmethod
        def _with_matchers_defaults(cls, given: Any) -> Any:
            if isinstance(given, dict) and given.get("matcher") in MATCHERS.names():
                defaults = MATCHERS[given["matcher"]].defaults
                return {key: defaults[key] for key in defaults.keys() & cls.model_fields} | given
            return given

        @field_validator("matcher")
        @classmethod
        def _registered(cls, name: str) -> str:
            if name not in MATCHERS.names():
                raise ValueError(f"there is no matcher '{name}'. {suggest(name, MATCHERS.names())}")
            return name

        @field_validator("start", mode="before")
        @classmethod
        def _no_bare_backbone(cls, value: Any) -> Any:
            if isinstance(value, str) and value not in get_args(Start):
                backbone = "{name: resnet50, pretrained: true}"
                raise ValueError(f"give {', '.join(get_args(Start))}, or {backbone}")
            return value

        @model_validator(mode="after")
        def _matcher_can_serve(self) -> Self:
            most = MATCHERS[self.matcher].most_neighbours or self.neighbours
            if self.neighbours > most:
                raise ValueError(f"the {self.matcher} matcher takes `neighbours` up to {most}")
            return self

    settings: Settings
    batches = "matches"

    @classmethod
    def needs(cls, settings: Settings) -> Needs:
        return Needs(sources=2, objects=settings.start == "perfect")

    @classmethod
    def preparation(cls, settings: Settings) -> Preparation | None:
        if isinstance(settings.start, Backbone):
            frozen = cls.Settings(matcher=settings.matcher, neighbours=settings.neighbours)
            return Preparation(PHASE1, frozen, backbone=settings.start)
        return None

    @classmethod
    def named_classes(cls, settings: Settings) -> dict[str, type]:
        return {settings.matcher: MATCHERS[settings.matcher]}

    def setup(self) -> None:
        self.learns = any(weight.requires_grad for weight in self.network.features.parameters())
        if self.task.prepared:
            self.matches = MatchTable(**self.task.prepared)
        elif self.settings.start == "inputs" and self.task.steps and self.task.kind != "text":
            self.rematch(RawInputs())
        else:
            match = perfect_matches if self.settings.start == "perfect" else random_matches
            self.matches = match(self.task.train, random_stream(self.task.seed, "matches"))

    def loss(self, batch: Batch) -> Tensor:
        features = self.network.features(batch.x)
        contrast = contrastive_loss(features, batch, self.settings.temperature)
        self.task.log(contrast=contrast)
        return self.task.ramp * contrast

    def step(self, batch: Batch) -> Tensor:
        return super().step(batch) if self.learns else torch.zeros((), device=self.task.device)

    def between_epochs(self, finished: int) -> None:
        every = self.settings.rematch_every
        if self.learns and every and finished % every == 0:
            self.rematch(self.network.features)

    def score(self) -> float:
        task, features = self.task, self.network.features
        if self.settings.keep == "last" or task.kind != "images" or not task.steps:
            return 0.0
        originals = task.embed(features, "validation")
        views = task.embed(features, "validation", cropped=True)
        return view_overlap(task.bank, task.validation.labels, originals, views)

    def result(self) -> Arrays:
        if self.task.steps and not self.learns:
            self.notes.append(
                "Phase 1 had no layer to train, so its matches are those of the frozen features. "
                "Give phase1.backbone a depth of 1 or more to learn them."
            )
        elif 0 < self.task.steps <= self.settings.rematch_every * self.task.steps_per_epoch:
            self.notes.append(
                "Phase 1 ended before its first re-match, so it trained on its first matches only. "
                "Train it longer, or lower phase1.rematch_every."
            )
        if self.task.steps and self.settings.start == "inputs" and self.task.kind == "text":
            self.notes.append("Tokens have no distances, so phase 1 began from random matches.")
        return self.rematch(self.network.features).arrays()

    def rematch(self, features: nn.Module) -> MatchTable:
        task, settings = self.task, self.settings
        task.bank.fill(task.train, task.embed(features))
        self.matches = task.bank.match(settings.matcher, settings.neighbours, task.seed)
        return self.matches


class RawInputs(nn.Module):
    """Each input as one vector. Large images are shrunk first, or the bank could not hold them."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 4:
            x = F.adaptive_avg_pool2d(x, (min(x.shape[2], RAW_SIDE), min(x.shape[3], RAW_SIDE)))
        return x.flatten(1).float()


class Phase1Plan(Phase1.Settings):
    """Phase 1 has its own budget and optimiser, so that a search over phase 2 shares it."""

    backbone: Backbone | None = None  # None: the trial's
    epochs: int = setting(20, ge=0)  # 0 takes the matches from the untouched backbone
    steps: int | None = setting(None, ge=1)
    batch_size: int = setting(64, ge=2)
    optimizer: Optimizer = "sgd"
    lr: float | None = setting(None, gt=0)  # None: the usual one for its optimiser and backbone
    weight_decay: float = setting(5e-4, ge=0)
    eval_every: int | None = setting(None, ge=1)  # None: 5 epochs, or a tenth of the steps
    needs_evidence: bool = False  # of shared objects, on rows; true for `assignment`

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.steps is not None and self.epochs != type(self).model_fields["epochs"].default:
            raise ValueError("give the budget in `epochs` or in `steps`, not both")
        usual = MATCHERS[self.matcher].defaults.get("start")
        if not self.epochs and self.start not in ("random", usual):
            raise ValueError("with 0 epochs `start` has no effect; name a frozen one as `backbone`")
        return self


@register_method("matchdg")
class MatchDG(Matching):
    """Learns which examples show the same object, then matches those."""

    class Settings(Matching.Settings):
        phase1: Phase1Plan = Phase1Plan()

    settings: Settings
    batches = "both"
    scored_on_preparation = True

    @classmethod
    def preparation(cls, settings: Settings) -> Preparation:
        plan, own = settings.phase1, set(Phase1.Settings.model_fields)
        given = plan.model_dump(exclude={*own, "backbone", "needs_evidence"}, exclude_none=True)
        if plan.steps is None:
            given.setdefault("eval_every", 5)
        else:
            del given["epochs"]
        train = Training(**given).model_dump(exclude=INHERITED)
        return Preparation(
            PHASE1, Phase1.Settings(**plan.model_dump(include=own)), train, plan.backbone
        )

    def setup(self) -> None:
        task, self.uses_matches = self.task, True
        self.matches = MatchTable(**task.prepared)
        # Not for images: pixels hide their objects, and there even random matches help.
        if self.settings.phase1.needs_evidence and task.kind == "rows":
            rows = torch.from_numpy(np.concatenate(list(task.embed(nn.Identity()))))
            self.uses_matches = shares_objects(rows, task.train)
        if not self.uses_matches:
            self.notes.append(
                "Nothing shows that the sources share objects, so it trained without its matches. "
                "`phase1.needs_evidence: false` uses them anyway."
            )

    def loss(self, batch: Batch) -> Tensor:
        assert batch.ordinary is not None
        if not self.uses_matches:
            return self.ordinary_loss(batch.ordinary)
        # Nearest neighbours don't cover every example, so an ordinary batch is trained on too.
        return super().loss(batch) + self.ordinary_loss(batch.ordinary)

    def ordinary_loss(self, batch: Batch) -> Tensor:
        risk = F.cross_entropy(self.network(batch.x), batch.y)
        self.task.log(ordinary_risk=risk)
        return risk


@register_method("matchdg_hybrid")
class MatchDGHybrid(MatchDG):
    """MatchDG that also matches each image with its own augmentation."""

    class Settings(MatchDG.Settings):
        augmentation_penalty: float = setting(0.1, ge=0, search={"loguniform": [0.01, 1]})

    settings: Settings

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return replace(super().needs(settings), inputs=("images", "rows"), other_view=True)

    def ordinary_loss(self, batch: Batch) -> Tensor:
        assert batch.other_view is not None
        logits = self.network(batch.x)
        gap = distance(logits, self.network(batch.other_view()), self.settings.distance).mean()
        risk = F.cross_entropy(logits, batch.y)
        self.task.log(ordinary_risk=risk, view_distance=gap)
        return risk + self.settings.augmentation_penalty * self.task.ramp * gap
