"""All that the harness asks of a kind of input, from loading it to predicting from new ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import Dataset, InputKind
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.check.counts import CountedData
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.encoding import RawRows
from dgbench.harness.data.messages import origins

if TYPE_CHECKING:
    import torch

MODEL_FILE = "model.json"  # where a user corrects how an export reads its inputs

Given = TypeVar("Given")
Convert: TypeAlias = Callable[["torch.Tensor"], "torch.Tensor"]
NewInputs: TypeAlias = str | Path | pd.DataFrame | Iterable[Any]  # a `str` is standard input


@dataclass
class Defects:
    unusable: list[int] = field(default_factory=list)  # rows
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


@dataclass
class Encoded:
    """Every example as it is stored for training."""

    shape: list[int]  # of one input, as the network gets it
    gather: Callable[[Indices], NDArray[Any]]
    preprocessing: dict[str, Any]  # plain data, which an export keeps to read new inputs alike
    bytes_each: int | None = None  # None: they cannot be held in one tensor
    input_names: list[str] = field(default_factory=list)
    categorical: list[bool] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    """What an exported model is asked to label."""

    card: ModelCard
    family: BackboneFamily
    inputs: NewInputs
    id_column: str | None
    scratch: Path  # inputs in memory are written out, so that one reader checks them all


@dataclass(frozen=True)
class NamedBatches:
    names: Sequence[Any]
    batches: Callable[[Sequence[Indices]], Iterable[NDArray[Any]]]  # stored inputs, by places
    ids: dict[str, Any] = field(default_factory=dict)
    batch_size: int = 64
    frame: pd.DataFrame | None = None  # of a table: the model's columns, as they were read


class Modality(ABC, Generic[Given]):
    """Wraps the plain `inputs` that a dataset gives."""

    kind: ClassVar[InputKind]
    to_check: ClassVar[str]  # when a backbone fails on them
    decoder: ClassVar[str | None] = None  # the version of what reads them from files

    def __init__(self, inputs: Given) -> None:
        self.inputs = inputs

    # Loading

    @abstractmethod
    def contract_problem(self) -> str | None:
        """How `inputs` is not what its class documents. Asked before anything else."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Indices) -> Given: ...

    def select(self, rows: Indices) -> Self:
        return type(self)(self.take(rows))

    def origins(self) -> list[str] | None:
        """Where each comes from, if the dataset does not say."""
        return None

    def names(self, table: pd.DataFrame) -> "pd.Series[str]":
        """What a report calls each example."""
        return origins(table)

    def bad_values(self) -> dict[str, Mask]:
        """The examples that have each fault."""
        return {}

    def decode(self, table: pd.DataFrame, dataset: Dataset) -> Defects:
        """Reads any files, and notes their digests in `inputs` and in the table's `content`."""
        return Defects()

    @abstractmethod
    def identity(self) -> list[Any]:
        """What the fingerprint has of them, beside the table: values, but no names or dtypes."""

    # Checking

    @abstractmethod
    def exact_copies(self, labels: NDArray[Any]) -> tuple[Indices, Indices]:
        """For each input the first that equals it; and the (2, n) pairs that are not by chance."""

    @abstractmethod
    def near_copies(self, rows: Indices, domains: Indices) -> Iterator[Indices]:
        """Pairs of places among these distinct `rows`, from each search that it makes."""

    def findings(self, data: CountedData) -> Iterable[str]:
        """For the data check."""
        return ()

    # Planning

    @property
    def image_size(self) -> int | None:
        """Of what the network gets."""
        return None

    @property
    def has_texts(self) -> bool:
        return False

    @property
    def are_pairs(self) -> bool:
        return False

    def versions(self, dataset: Dataset) -> list[str]:
        """Of the steps of encoding that bear on this data. They go into its trials' ids."""
        return []

    @abstractmethod
    def footprint(self) -> tuple[list[int], float]:
        """A typical input's shape, and about how many bytes a trial holds of them all."""

    @abstractmethod
    def hardest_batch(self, train: Indices, family: BackboneFamily) -> NDArray[Any]:
        """Two of the network's inputs. A backbone that takes them takes all."""

    def fill_cache(self, threads: int) -> None:
        """Does once what every trial's `encode` would."""
        return

    # Training

    @abstractmethod
    def encode(self, train: Indices, family: BackboneFamily, raw: RawRows, threads: int) -> Encoded:
        """Anything that is fitted to the inputs is fitted on `train` alone."""

    @classmethod
    def converter(
        cls, shape: Sequence[int], preprocessing: dict[str, Any], device: "torch.device"
    ) -> Convert:
        """From a stored batch on the device to the network's inputs."""
        return lambda stored: stored

    @classmethod
    @abstractmethod
    def chunk_size(cls, shape: Sequence[int], on_gpu: bool) -> int:
        """How many inputs suit one forward pass without gradients."""

    # Reporting and exporting

    def thumbnail(self, row: int) -> bytes | None:
        """A small PNG."""
        return None

    @abstractmethod
    def as_given(self, rows: Indices) -> NewInputs:
        """In a form that `predict` takes."""

    @classmethod
    @abstractmethod
    def read_new(cls, request: Request) -> NamedBatches:
        """New inputs, read, checked and encoded as those for training were."""


class Freezable(Modality[Given]):
    """Inputs that a frozen backbone can turn into features, as nothing is fitted to them."""

    plain_by: ClassVar[str]  # what `plain_features` measures

    @property
    @abstractmethod
    def shape(self) -> list[int]:
        """The largest in which a backbone gets one input."""

    @property
    @abstractmethod
    def preprocessing(self) -> dict[str, Any]: ...

    @abstractmethod
    def contents(self) -> Iterable[bytes]:
        """All that decides each one's features."""

    @abstractmethod
    def plain_features(self, rows: Indices) -> NDArray[np.float32]:
        """By which they are compared where no backbone gives features."""

    def lengths(self) -> Indices:
        """Inputs of like length are batched together, to pad little."""
        return np.zeros(len(self), np.int64)

    @abstractmethod
    def for_frozen(self, family: BackboneFamily, threads: int) -> NDArray[Any]:
        """All of them as one stored batch, prepared as the backbone's own pipeline would."""
