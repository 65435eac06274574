"""The method contract, and what the harness hands to a method."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dgbench.harness.core import settings as config
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Disclosure
from dgbench.harness.core.matches import Arrays, Bank, MatchTable, Tags

BatchKind = Literal["domains", "matches", "both"]
SourceSplit = Literal["train", "validation"] | Tags  # by name, or `task.train` or `task.validation`


class Network(nn.Module):
    """`features` maps inputs to float32 vectors, whatever the precision; `head` gives logits."""

    def __init__(self, features: nn.Module, head: nn.Module, n_features: int) -> None:
        super().__init__()
        self.features = features
        self.head = head
        self.n_features = n_features

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.features(x))
        return logits


class Frozen(nn.Module):
    """Holds a module that stays in eval mode and out of every optimiser."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module.requires_grad_(False)
        self.train()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, *inputs: Any, **options: Any) -> Any:
        return self.module(*inputs, **options)


@dataclass(frozen=True)
class NetworkShape:
    """All that is known of a network both in training and where it is exported."""

    kind: InputKind  # "rows" on a frozen backbone, whose features are the inputs
    inputs: Sequence[int]  # the shape of one
    n_outputs: int
    regression: bool


@dataclass(frozen=True)
class FinishedTrial:
    score: float  # as `Task.validation_score` gives it
    weights: Callable[[], dict[str, Tensor]]  # reads its network's state
    same_start: bool = True  # as the merge's network. A search over the backbone has several


@dataclass
class Batch:
    """Training examples of the source domains, one domain after another.

    An ordinary batch has `batch_size` examples of each of its domains. A matched batch has the
    cells of `batch_size` rows of the match table, less the masked ones. Under any other
    `sampling` than `per_domain`, the examples are in no order.
    """

    x: Tensor
    y: Tensor  # classes; for regression, labels scaled to a mean of 0 and a variance of 1
    domain: Tensor  # numbered as in `task.train`, whichever domains are in this batch
    n_domains: int  # in this batch; 0 where it is not laid out by domain
    cells: Tensor | None = None  # (domains, rows) places in `x`, -1 if masked; None if none is
    ordinary: "Batch | None" = None  # with `batches = "both"`
    # The same images with augmentation if `x` has none, and without it otherwise.
    other_view: Callable[[], Tensor] | None = None
    index: Tensor | None = None  # each example's place in `task.train`

    def by_domain(self, values: Tensor) -> Tensor:
        """Per-example values shaped (domains, batch_size, ...). A masked cell holds filler."""
        if not self.n_domains:
            raise InputError(
                "This method compares the domains of a batch. Give it train.sampling: per_domain."
            )
        if self.cells is None:
            return torch.unflatten(values, 0, (self.n_domains, -1))
        return values[self.cells]


class Task(Protocol):
    """All that a method may know: the source domains and the budget. No target is in here."""

    seed: int
    device: torch.device
    kind: InputKind  # "rows" on a frozen backbone, whose features are the inputs
    regression: bool
    n_classes: int  # 1 for regression, as is the number of outputs
    n_domains: int
    grouped: bool  # whether the study is judged on (label, domain) groups of a test split
    input_names: list[str]  # for rows: the table's column behind each input
    categorical: list[bool]  # under `raw_rows`: whether each input numbers a category
    values: NDArray[np.float64] | None  # a regression's training labels, as they were written
    train: Tags
    validation: Tags  # `validation_domains` are numbered from `n_domains` up
    steps: int
    steps_per_epoch: int
    step: int  # how many steps are finished
    prepared: Arrays  # the result of the method's preparation
    bank: Bank

    @property
    def ramp(self) -> float:
        """(epoch + 1) / (epochs + 1)."""

    def loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The loss of each example: cross-entropy, or for regression the squared error."""

    def labels(self, split: SourceSplit = "train") -> Tensor:
        """A split's labels on the CPU, as `batch.y` has them. A class that no source has is -1."""

    def log(self, **terms: Tensor) -> None:
        """Note this step's value of named terms of the loss. Their means are stored as curves."""

    def validation_loss(self, network: nn.Module) -> float:
        """The mean loss on validation examples, with the domains weighted alike."""

    def validation_score(self, network: nn.Module) -> float:
        """What checkpoints are chosen by. Higher is better, whatever the metric's direction."""

    def repeat_examples(self, counts: NDArray[np.int64]) -> None:
        """Draw ordinary batches as if each training example were there so many times.

        Call it in `setup`. An epoch keeps its number of steps.
        """

    def measure_batch_norms(self, network: nn.Module) -> None:
        """Measure the statistics of its batch norms anew on training batches, unless frozen."""

    def prepared_network(self) -> Network:
        """The trained network of a preparation that is another method."""

    def optimizer(
        self, parameters: Iterable[nn.Parameter], **overrides: Any
    ) -> torch.optim.Optimizer:
        """The study's optimiser, with any `train` keys overridden. Call it in `setup`.

        It is checkpointed, and follows the study's schedule. SGD in place of Adam, or the reverse,
        gets its own usual rate.
        """

    def throwaway_optimizer(
        self, parameters: Iterable[nn.Parameter], **overrides: Any
    ) -> torch.optim.Optimizer:
        """As `optimizer`, at this step's rate, for use within one step or one stage."""

    def restart(self, optimizer: torch.optim.Optimizer, lr: float | None = None) -> None:
        """Make one of `optimizer`'s as good as new, with another rate if one is given."""

    def embed(
        self,
        module: nn.Module,
        split: SourceSplit = "train",
        *,
        cropped: bool = False,
    ) -> Iterator[NDArray[np.float32]]:
        """The module's outputs for a split, in chunks, in eval mode and without augmentation.

        `cropped` gives a cropped, flipped view of each image, the same one at every call.
        """


@dataclass(frozen=True)
class Preparation:
    """A stage that runs once, and is shared by every trial that asks for the same one.

    `name` is a `Method` under `register_preparation`, or any method's. `train` overrides the
    trial's `train` keys. With `{"epochs": 0}` it is a plain fit, done in its `result`.
    """

    name: str
    settings: config.Settings = field(default_factory=config.Settings)
    train: dict[str, Any] = field(default_factory=lambda: {"epochs": 0})
    backbone: config.Backbone | None = None  # None: the trial's


@dataclass(frozen=True)
class Needs:
    """What a study must offer a method. It is checked before anything runs."""

    sources: int = 1
    objects: bool = False
    inputs: tuple[InputKind, ...] = ("images", "rows", "text")
    batch_size: int = 1
    tasks: tuple[config.TaskKind, ...] = ("classification",)
    domains_per_batch: int | None = None  # laid out by domain; 0: any sampling. None: by `sources`
    mixes_domains: bool = False  # under any sampling, a batch of one domain would make it ERM
    other_view: bool = False  # `batch.other_view`, which images have
    trainable_features: bool = False  # it does nothing more than ERM where only a head trains
    pretrained: bool = False  # a backbone that is pretrained, has `weights` or is frozen
    second_derivatives: bool = False  # of the backbone, under `twice_differentiable`
    trials: int = 1  # of the search that it merges

    @property
    def fewest_domains_per_batch(self) -> int:
        by_default = self.sources if self.sources > 1 else 0
        return by_default if self.domains_per_batch is None else self.domains_per_batch

    def __call__(self, settings: Any) -> Self:
        return self


class Method(nn.Module):
    """A way to train `self.network`. Define `loss`, or `step` to take the whole step.

    Keep any state that changes in buffers or submodules, so that checkpoints hold it. Draw random
    numbers from torch's global generator. Only `self.network` is evaluated and exported.
    """

    class Settings(config.Settings):
        """The hyperparameters, each declared with `setting`."""

    version: ClassVar[int] = 1  # raise it when the same settings give another result
    needs: ClassVar[Callable[..., Needs]] = Needs()  # or a class method that takes the settings
    batches: ClassVar[BatchKind] = "domains"
    scored_on_preparation: ClassVar[bool] = False  # whose stable features are reported
    takes_steps: ClassVar[bool] = True  # False: `after_training` is the whole fit
    ignores_inputs: ClassVar[bool] = False  # a floor, such as a constant: not expected to learn
    # A table's columns unscaled, with category numbers and NaN. True gives them in float32.
    # "terms" gives the usual inputs, then the hashes of any texts' terms, and takes no backbone.
    raw_rows: ClassVar[bool | Literal["float64", "terms"]] = False
    disclosures: ClassVar[tuple[Disclosure, ...]] = ()  # what tables say beside its row
    merges_trials_of: ClassVar[str | None] = None  # the method that its search trains. None: itself

    optimizer: torch.optim.Optimizer  # over every parameter that `setup` gave to no other
    exportable: bool = True  # False, at the latest once trained: only a pickle could hold its model
    matches: MatchTable | None = None  # set it in `setup` for matched batches

    def __init__(self, network: Network, settings: Any, task: Task) -> None:
        super().__init__()
        self.network = network
        self.settings: Any = settings
        self.task = task
        self.notes: list[str] = []  # shown under the report's tables
        self.setup()

    @classmethod
    def train_keys(cls, settings: Any) -> dict[str, Any]:
        """The `train` keys that are a part of the method. They replace the study's."""
        return {}

    @classmethod
    def preparation(cls, settings: Any) -> Preparation | None:
        return None

    @classmethod
    def named_classes(cls, settings: Any) -> dict[str, type]:
        """Registered classes that the settings name, such as a matcher. Ids cover their code."""
        return {}

    @classmethod
    def adapt_network(cls, network: Network, settings: Any, shape: NetworkShape) -> Network:
        """The network to train and export, given the backbone's with its usual head."""
        return network

    def setup(self) -> None:
        """Make extra modules, buffers, optimisers and the match table."""

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define loss(batch) or step(batch)")

    def step(self, batch: Batch) -> Tensor:
        """Update the weights once, and return the loss."""
        loss = self.loss(batch)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss

    def steps_before_penalty(self) -> int:
        """Those of a warm-up, from `settings` and the task's budget. None of them can be chosen."""
        return 0

    def between_epochs(self, finished: int) -> None:
        """Called after each epoch but the last, with the number finished."""

    def network_to_evaluate(self) -> Network:
        """What an evaluation scores and may keep: `self.network`, or a copy such as an average."""
        return self.network

    def after_training(self) -> None:
        """A last stage, which finds the kept weights in `self.network`. What it leaves is kept."""

    def merge_trials(self, trials: Sequence[FinishedTrial]) -> None:
        """Make `self.network` from the finished trials of a search, which come best first.

        Where a method defines this, the merged network is reported in place of the search's winner.
        """

    def score(self) -> float:
        """Preparations only: the checkpoint with the highest is kept, and the last on a tie."""
        return 0.0

    def result(self) -> Arrays:
        """Preparations only: what trials get as `task.prepared`, from the kept checkpoint."""
        return {}


def overrides(method: type[Method], hook: str) -> bool:
    return next(base for base in method.__mro__ if hook in vars(base)) is not Method
