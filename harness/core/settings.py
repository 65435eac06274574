"""Typed settings: the base class, and the groups that every trial has."""

from pathlib import PurePath
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

Optimizer = Literal["sgd", "adam", "adamw"]
TaskKind = Literal["classification", "regression"]
Combination = Literal["average", "pooled", "worst", "p10"]  # of several domains
ScoredPart = Literal["target", "target_80"]  # whole, or without the fifth that the oracle tunes on
Sampling = Literal["per_domain", "pooled", "class_balanced", "group_balanced"]
Diagnostic = Literal["training_error", "irm_penalty", "match_distance"]
PROMPTS = ["an image of a {}.", "a picture of a {}."]  # neither names a style


class Settings(BaseModel):
    """Immutable, validated settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


def setting(default: Any, *, search: dict[str, Any] | None = None, **bounds: Any) -> Any:
    """A default with its bounds (`ge`, `gt`, `le`, `lt`) and its default search space.

    `search` is written as in a study: `{"loguniform": [0.1, 10]}`.
    """
    return Field(default, json_schema_extra={"search": search} if search else None, **bounds)


def on_or_off(value: Any) -> Any:
    """For a group of settings that may be absent: true gives its defaults."""
    return ({} if value else None) if isinstance(value, bool) else value


class Augmentation(Settings):
    """What is done to each training image, with a draw of its own."""

    crop: float = setting(1.0, gt=0, le=1)  # the smallest share of the area that a crop keeps
    flip: bool = False
    jitter: float = setting(0.0, ge=0, le=0.5)  # brightness, contrast, saturation and hue
    greyscale: float = setting(0.0, ge=0, le=1)  # the chance of losing the colours


class Lora(Settings):
    """Low-rank adapters, which train while the backbone's own weights stay as they are."""

    rank: int = setting(8, ge=1)
    alpha: float | None = setting(None, gt=0)  # updates are scaled by alpha / rank; None: the rank


class Pinned(Settings):
    """What a backbone's names stood for when its study was planned. The harness fills it in."""

    code: str = "1"  # its family's version, with a digest of a plugin's source
    revision: str | None = None  # a commit on the Hugging Face hub
    files: dict[str, str] = Field(default_factory=dict)  # SHA-256 of each in the model's folder
    weights: str | None = None  # SHA-256 of the file
    separator: str | None = None  # between a pair's texts, where the tokenizer puts nothing
    # How the model's own library prepares inputs and pools states. What is absent is done plainly.
    pipeline: dict[str, Any] = Field(default_factory=dict)


class Backbone(Settings):
    """The network below the classifier."""

    name: str
    pretrained: bool | None = None  # None: true, for a name that has published weights
    weights: str | None = None  # a file that replaces the pretrained weights
    revision: str | None = None  # a branch, tag or commit on the Hugging Face hub
    dropout: float = setting(0.0, ge=0, lt=1)  # on the features
    width: int = setting(100, ge=1)  # of mlp's layers, or of those on a frozen backbone
    depth: int = setting(1, ge=0)  # how many of those layers
    frozen: bool = False  # its features are computed once, and cached
    views: int = setting(0, ge=0, le=64)  # augmented copies of each image in that cache
    lora: Lora | None = None
    prompts: list[str] = Field(PROMPTS, min_length=1)  # for a text head; `{}` is a class's name
    options: dict[str, Any] = Field(default_factory=dict)  # for timm.create_model, or a plugin
    pinned: Pinned = Pinned()

    @model_validator(mode="before")
    @classmethod
    def _from_bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("lora", mode="before")
    @classmethod
    def _lora_on_or_off(cls, value: Any) -> Any:
        return on_or_off(value)

    @field_validator("prompts", mode="before")
    @classmethod
    def _one_prompt_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("prompts")
    @classmethod
    def _only_the_class_is_filled_in(cls, prompts: list[str]) -> list[str]:
        for prompt in prompts:
            if "{}" not in prompt or "{" in prompt.replace("{}", ""):
                raise ValueError(
                    f"'{prompt}' needs {{}} for the class's name, and no other braces, as in "
                    "'an image of a {}.'"
                )
        return prompts

    @field_validator("weights", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, PurePath) else value


class DenseAveraging(Settings):
    """How the validation loss picks the steps whose weights are averaged."""

    checks: int = setting(50, ge=1)  # of the validation loss, spread evenly over the budget
    optimum_patience: int = setting(3, ge=1)  # the window opens at the lowest of so many checks
    overfit_patience: int = setting(6, ge=1)  # and closes before so many that are too high
    tolerance: float = setting(0.3, ge=0)  # too high: by this share, over the first ones' mean


class Training(Settings):
    """The budget and the optimiser. The harness owns them, so every method gets the same."""

    epochs: int = setting(10, ge=0)
    steps: int | None = setting(None, ge=1)  # replaces `epochs`
    eval_every: int | None = setting(None, ge=1)  # in the budget's unit
    batch_size: int = setting(16, ge=1)  # of each domain under `per_domain`, or else in all
    sampling: Sampling = "per_domain"
    domains_per_batch: int | None = setting(None, ge=1)  # None: all
    optimizer: Optimizer = "sgd"
    lr: float | None = setting(None, gt=0)  # None: the usual one for the optimiser and what trains
    momentum: float = setting(0.9, ge=0, lt=1)  # Nesterov's, for sgd
    weight_decay: float = setting(5e-4, ge=0)
    schedule: Literal["constant", "cosine", "linear"] = "constant"
    warmup: float = setting(0.0, ge=0, lt=1)  # the share of the budget in which the rate rises
    head: Literal["random", "text"] = "random"  # the latter starts from the classes' names
    head_first: float = setting(0.0, ge=0, lt=1)  # the share in which only the head trains
    freeze_batch_norm: bool = False  # their statistics stay, and their weights train
    weight_averaging: bool = False  # evaluate the running mean of the weights
    averaging_start: float = setting(0.25, ge=0, lt=1)  # a share of the budget
    dense_averaging: DenseAveraging | None = None
    validation_metric: str = "accuracy"  # chooses checkpoints and settings; follows `metrics`
    validation_over: Combination | None = None  # None: the metric's own way
    precision: Literal["auto", "float32", "tf32", "bfloat16"] = "auto"
    compile: bool = False  # torch.compile for the backbone
    deterministic: bool = False  # only kernels that repeat exactly, on a GPU too

    @model_validator(mode="before")
    @classmethod
    def _accept_short_precisions(cls, value: Any) -> Any:
        short = {"bf16": "bfloat16", "fp32": "float32"}
        if isinstance(value, dict) and str(value.get("precision")) in short:
            return {**value, "precision": short[value["precision"]]}
        return value

    @field_validator("dense_averaging", mode="before")
    @classmethod
    def _dense_averaging_on_or_off(cls, value: Any) -> Any:
        return on_or_off(value)

    @model_validator(mode="after")
    def _one_average(self) -> Self:
        if self.weight_averaging and self.dense_averaging:
            raise ValueError("turn on `weight_averaging` or `dense_averaging`, not both")
        return self

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.steps is not None and self.epochs != type(self).model_fields["epochs"].default:
            raise ValueError("give the budget in `epochs` or in `steps`, not both")
        return self

    @model_validator(mode="after")
    def _domains_make_the_batch(self) -> Self:
        if self.domains_per_batch and self.sampling != "per_domain":
            raise ValueError(
                f"`domains_per_batch` is for sampling: per_domain, not {self.sampling}; remove it"
            )
        return self


class Scoring(Settings):
    """Where stable features are measured."""

    layer: Literal["features", "logits"] = "features"
    split: Literal["train", "validation"] = "train"
