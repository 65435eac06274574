"""The method contract, and what the harness hands to a method."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dgbench.harness.core import settings as config
from dgbench.harness.core.dataset import InputKind
from dgbench.harness.core.matches import Arrays, Bank, MatchTable, Tags

BatchKind = Literal["domains", "matches", "both"]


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


@dataclass
class Batch:
    """Training examples of the source domains, one domain after another.

    An ordinary batch has `batch_size` examples of every domain. A matched batch has the cells of
    `batch_size` rows of the match table, less the masked ones.
    """

    x: Tensor
    y: Tensor
    domain: Tensor
    n_domains: int
    cells: Tensor | None = None  # (domains, rows) places in `x`, -1 if masked; None if none is
    ordinary: "Batch | None" = None  # with `batches = "both"`
    # The same images with augmentation if `x` has none, and without it otherwise.
    other_view: Callable[[], Tensor] | None = None

    def by_domain(self, values: Tensor) -> Tensor:
        """Per-example values shaped (domains, batch_size, ...). A masked cell holds filler."""
        if self.cells is None:
            return torch.unflatten(values, 0, (self.n_domains, -1))
        return values[self.cells]


class Task(Protocol):
    """All that a method may know: the source domains and the budget. No target is in here."""

    seed: int
    device: torch.device
    kind: InputKind
    n_classes: int
    n_domains: int
    grouped: bool  # whether the study is judged on (label, domain) groups of a test split
    input_names: list[str]  # for rows: the table's column behind each input
    train: Tags
    validation: Tags
    steps: int
    steps_per_epoch: int
    step: int  # how many steps are finished
    prepared: Arrays  # the result of the method's preparation
    bank: Bank

    @property
    def ramp(self) -> float:
        """(epoch + 1) / (epochs + 1)."""

    def optimizer(
        self, parameters: Iterable[nn.Parameter], **overrides: Any
    ) -> torch.optim.Optimizer:
        """The study's optimiser, with any `train` keys overridden. It is checkpointed."""

    def embed(
        self,
        module: nn.Module,
        split: Literal["train", "validation"] = "train",
        *,
        cropped: bool = False,
    ) -> Iterator[NDArray[np.float32]]:
        """The module's outputs for a split, in chunks, in eval mode and without augmentation.

        `cropped` gives a cropped, flipped view of each image, the same one at every call.
        """


@dataclass(frozen=True)
class Preparation:
    """A stage that runs once, and is shared by every trial that asks for the same one.

    It is a `Method` under `register_preparation`, run by the same loop. `train` holds its own
    `train` keys. With `{"epochs": 0}` it is a plain fit, done in its `result`.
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


class Method(nn.Module):
    """A way to train `self.network`. Define `loss`, or `step` to take the whole step.

    Keep any state that changes in buffers or submodules, so that checkpoints hold it. Draw random
    numbers from torch's global generator. Only `self.network` is evaluated and exported.
    """

    class Settings(config.Settings):
        """The hyperparameters, each declared with `setting`."""

    version: ClassVar[int] = 1  # raise it when the same settings give another result
    batches: ClassVar[BatchKind] = "domains"
    scored_on_preparation: ClassVar[bool] = False  # whose stable features are reported

    optimizer: torch.optim.Optimizer  # over every parameter that `setup` gave to no other
    matches: MatchTable | None = None  # set it in `setup` for matched batches

    def __init__(self, network: Network, settings: Any, task: Task) -> None:
        super().__init__()
        self.network = network
        self.settings: Any = settings
        self.task = task
        self.notes: list[str] = []  # shown under the report's tables
        self.setup()

    @classmethod
    def needs(cls, settings: Any) -> Needs:
        return Needs()

    @classmethod
    def preparation(cls, settings: Any) -> Preparation | None:
        return None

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

    def between_epochs(self, finished: int) -> None:
        """Called after each epoch but the last, with the number finished."""

    def score(self) -> float:
        """Preparations only: the checkpoint with the highest is kept, and the last on a tie."""
        return 0.0

    def result(self) -> Arrays:
        """Preparations only: what trials get as `task.prepared`, from the kept checkpoint."""
        return {}
