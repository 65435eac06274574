"""What is stored about one trial."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from dgbench.harness.core.settings import Combination, TaskKind

FORMAT_VERSION = 3
ENGINE_VERSION = 1  # raise it when a fix outside any method or dataset changes results
UNDEFINED_SCORE = -1e30  # below any other, where the validation metric has no value

State = Literal["pending", "running", "done", "stopped", "diverged", "failed"]
Role = Literal["trial", "preparation"]
Artifact = Literal["weights", "predictions"]
# `target_20` and `target_80` split `target` for the oracle rule. `left_out` is the source that a
# leave-one-out trial also held out.
Part = Literal["validation", "target", "target_20", "target_80", "left_out"]


class Component(BaseModel):
    """A registry name, the version of its code, and all of its settings."""

    name: str
    version: str
    settings: dict[str, Any]
    # A dataset's `sources`, `targets` and `validation_domains` as the study wrote them.
    written_roles: dict[str, Any] = {}


class CrossFit(BaseModel):
    """A trial of the in-domain reference, which trains on the targets' other folds."""

    fold: int
    with_sources: bool  # whether it trains on them as well


class TrialSpec(BaseModel):
    """All that decides a result. Settings are plain data, so old records outlive their schema."""

    id: str
    role: Role = "trial"
    engine: int = 1
    dataset: Component
    fingerprint: str
    backbone: dict[str, Any]
    method: Component
    train: dict[str, Any]
    seed: int
    left_out: str | None = None
    members: list[str] = []  # the finished trials that it merges, in place of training
    refit: bool = False  # whether it trains on every domain, and holds nothing out
    cross_fit: CrossFit | None = None
    stable_features: dict[str, str] | None = None
    # These two only add curves, so they are no part of the id.
    diagnostics: list[str] = []
    metrics: list[str] = []
    metric_versions: dict[str, str] = {}  # of those that are not built in
    preparation: "TrialSpec | None" = None

    def chain(self) -> "list[TrialSpec]":
        """Itself, its preparation, that one's, and so on."""
        return [self, *self.preparation.chain()] if self.preparation else [self]


class MetricFacts(BaseModel):
    """What a report must know of a metric, without its code."""

    title: str
    unit: str = ""
    higher_is_better: bool = True
    validation_over: Combination = "average"


class History(BaseModel):
    """Every list has one value per evaluation."""

    step: list[int] = []
    epoch: list[float] = []
    loss: list[float | None] = []
    terms: dict[str, list[float | None]] = {}  # of the loss, as the method named them
    # On source validation: all that searches and checkpoint choice see. It is the validation
    # metric, negated where lower is better.
    score: list[float] = []
    # By metric, part and domain. None stands where the metric is undefined.
    metrics: dict[str, dict[Part, dict[str, list[float | None]]]] = {}
    pooled: dict[str, dict[Part, list[float | None]]] = {}
    diagnostics: dict[str, list[float | None]] = {}
    choosable_from: int = 0  # earlier evaluations precede the method's last stage

    def extend(self, curves: dict[Any, list[float | None]], key: str, value: float | None) -> None:
        """Note a value of the evaluation under way. A curve that begins late has None before."""
        curves.setdefault(key, [None] * len(self.step)).append(value)

    def best(self, scores: list[float] | None = None) -> int:
        """The first choosable evaluation with the highest of these scores, or of `score`."""
        curve = self.score if scores is None else scores
        return max(range(self.choosable_from, len(curve)), key=curve.__getitem__)


class StableFeatures(BaseModel):
    overlap: float
    top10_overlap: float
    mean_rank: float
    chance_overlap: float
    chance_top10_overlap: float
    chance_mean_rank: float
    candidates: float  # the mean size of the pool that a true match is ranked in
    layer: str
    split: str


class MatchQuality(BaseModel):
    """Of the match table that a method ended with, in percent."""

    true_matches: float | None  # that show the anchor's object. None where the sources share none
    examples_used: float  # the training examples that the table holds, anchors included


class Cost(BaseModel):
    seconds: float = 0.0
    examples_seen: int = 0
    device: str = "cpu"
    cpus: float = 1.0
    gpus: float = 0.0


class Failure(BaseModel):
    message: str
    advice: str = ""
    traceback: str = ""
    attempts: int = 1
    fatal: bool = False  # no other trial would fare better, as on a full disk


class TextHead(BaseModel):
    """A head that started from the classes' names."""

    names: dict[str, str]  # what its prompts called each class
    projected: int | None  # the size of an image's embedding, where a projection gives it


class ModelCard(BaseModel):
    """What it takes, beside the spec's backbone, to rebuild the network and feed it."""

    task: TaskKind = "classification"
    classes: list[str]  # in the order of the logits; none for regression
    label_scale: tuple[float, float] = (0.0, 1.0)  # a regression predicts mean + sd * output
    kind: Literal["images", "rows", "text"]
    shape: list[int]  # of one input
    text_head: TextHead | None = None
    own_network: bool = False  # whether it takes the method's code to build it
    exportable: bool = True  # whether its weights are all of it
    joint_batch: int | None = None  # it predicts for up to so many examples of one domain together
    preprocessing: dict[str, Any] = {}


class Regions(BaseModel):
    """The kept network's predictions over the plane of a two-dimensional dataset."""

    axes: list[str]
    extent: list[float]  # left, right, bottom, top
    grid: list[str]  # from the bottom row up; one base-36 digit, a class, per point
    points: list[tuple[float, float, int, str]]  # a sample: x, y, class, domain


class GalleryRow(BaseModel):
    """An anchor and its matches, as base64 PNG thumbnails by domain."""

    label: str
    anchor_domain: str
    anchor: str
    learnt: dict[str, str]
    true: dict[str, str] = {}
    is_true: dict[str, bool] = {}  # whether the learnt one shows the anchor's object, if known


class TrialRecord(BaseModel):
    format_version: int = FORMAT_VERSION
    spec: TrialSpec
    state: State
    started_at: datetime | None = None
    finished_at: datetime | None = None
    planned_steps: int = 0
    resumed_at: list[int] = []  # the steps at which it carried on from a checkpoint
    history: History = Field(default_factory=History)
    kept: int | None = None  # the evaluation whose weights and predictions are stored
    digests: dict[Artifact, str] = {}  # SHA-256 of each file beside the record
    steps_before_penalty: int = 0  # a warm-up's, in which the method is not yet itself
    weights_kept: bool = True  # False where `keep_weights` dropped them
    metric_facts: dict[str, MetricFacts] = {}  # of the metrics in `history`
    stable_features: StableFeatures | None = None  # at the kept checkpoint
    match_quality: MatchQuality | None = None
    cost: Cost = Field(default_factory=Cost)  # without the preparation, which has its own record
    failure: Failure | None = None
    notes: list[str] = []
    model: ModelCard | None = None
    regions: Regions | None = None
    gallery: list[GalleryRow] = []  # in a preparation that made a match table of images
    node: str = ""
    versions: dict[str, str] = {}
