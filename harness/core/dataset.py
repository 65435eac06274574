"""The dataset contract: a table of examples, and a way to read their inputs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

import numpy as np
import platformdirs
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator
from pydantic.json_schema import SkipJsonSchema

from dgbench.harness.core.names import natural_order
from dgbench.harness.core.settings import Augmentation, ScoredPart, Settings, TaskKind, setting

if TYPE_CHECKING:
    import pandas as pd

InputKind = Literal["images", "rows", "text"]
PixelRange: TypeAlias = tuple[float, float]  # what is black and what white, beyond 8 bits
MAX_CATEGORIES = 1000  # in one feature column
MOST_TERMS = 2**16  # that a bag of words reads of one row
TERM_BITS = 28  # of a term's hash. The four above them number its group


def cache_folder() -> Path:
    """Where this machine keeps what it can make again, such as decoded images."""
    return Path(os.environ.get("DGBENCH_CACHE") or platformdirs.user_cache_dir("dgbench"))


def data_folder(source: str, *other_names: str) -> Path:
    """Where a named dataset's files are looked for: under the first name that is there, if any."""
    root = os.environ.get("DGBENCH_DATA") or platformdirs.user_cache_dir("dgbench")
    folders = [Path(root, name).expanduser().absolute() for name in (source, *other_names)]
    return next(filter(os.path.isdir, folders), folders[0])


@dataclass(frozen=True)
class ImageArray:
    """Images in memory: uint8, shaped (examples, channels, height, width)."""

    kind: ClassVar[InputKind] = "images"
    pixels: NDArray[np.uint8]
    size: int | None = None  # batches are resized to this on the device


@dataclass(frozen=True)
class ImageFiles:
    """Images on disk. The harness decodes them to RGB squares of `size` pixels."""

    kind: ClassVar[InputKind] = "images"
    paths: Sequence[Path]
    size: int
    skip_unreadable: bool = False
    pixel_range: PixelRange | None = None
    contents: Sequence[str] | None = None  # each file's digest, which loading fills in
    read_truncated: bool = False


@dataclass(frozen=True)
class Rows:
    """Feature columns. Numeric dtypes are numbers; any other is categorical, or among `texts`."""

    kind: ClassVar[InputKind] = "rows"
    frame: "pd.DataFrame"
    standardize: bool = True
    read_options: dict[str, Any] = field(default_factory=dict)  # to read new files the same way
    texts: Sequence[str] = ()  # the columns of free text


@dataclass(frozen=True)
class Texts:
    """One or two columns of text."""

    kind: ClassVar[InputKind] = "text"
    frame: "pd.DataFrame"
    max_tokens: int = 128
    read_options: dict[str, Any] = field(default_factory=dict)  # to read new files the same way

    def as_rows(self) -> Rows:
        return Rows(self.frame, read_options=self.read_options, texts=list(self.frame.columns))


Inputs: TypeAlias = ImageArray | ImageFiles | Rows | Texts


@dataclass(frozen=True)
class Examples:
    """Row i of `table` describes input i.

    `table` has the columns `domain` and `label`, which hold names. It may have `object` (one
    thing that sources and targets show on purpose), `split` (train, validation or test),
    `split_group` (such as a patient, who never lies on two sides of a split) and `origin` (a file
    or a row, for messages). Optional columns may have missing values.
    """

    table: "pd.DataFrame"
    inputs: Inputs
    warnings: Sequence[str] = ()


class Folds(Settings):
    """The domains are dealt into this many folds by name, and each fold is held out in turn."""

    folds: int = setting(5, ge=2)


class Forward(Settings):
    """The last domains in time are held out in turn, each with only earlier ones as sources."""

    forward: int = setting(3, ge=1)  # how many of the last domains


Targets: TypeAlias = list[str] | Literal["each", "none"] | Folds | Forward


class Dataset(Settings):
    """A source of examples. Its fields are its settings in a study.

    A `Path` field is resolved against the study's file, and is no part of a trial's id.
    In a trial, `sources` is a list and `targets` is a list or "none".
    """

    version: ClassVar[int] = 1  # raise it when the same settings give other examples
    generated: ClassVar[bool] = False  # whether `load` depends on the seed or on the targets
    overlapping: ClassVar[bool] = False  # whether domains share examples, each a split group
    independent_examples: ClassVar[bool] = False  # whether even those of one object are so

    sources: list[str] | None = None  # None: every domain that is not a target
    targets: Targets = "each"
    validation_domains: list[str] | None = None  # never trained on; they alone validate
    task: TaskKind = "classification"
    validation_share: float = setting(0.2, gt=0, lt=1)  # of each source and class
    test_folds: int | None = setting(None, ge=2)  # each seed tests another fold of the objects
    scored_on: ScoredPart = "target"  # the latter leaves out the fifth that `oracle` tunes on
    augment: Augmentation = Augmentation()
    class_names: dict[str, str] = Field({})  # by label, what prompts call a class
    # Planning fills it in for forward targets: every domain in use, the earliest first.
    timeline: SkipJsonSchema[list[str] | None] = Field(None, repr=False)

    def load(self, seed: int) -> Examples:
        """The examples. Raises `InputError`, with every problem at once. Never downloads."""
        raise NotImplementedError(f"{type(self).__name__} must define load(seed)")

    def prepare(self) -> None:
        """Download whatever is absent."""

    def domains(self) -> list[str]:
        """The names that `sources` and `targets` can choose from."""
        return natural_order(self.load(0).table["domain"].astype(str))

    def content_digest(self) -> str | None:
        """A digest of the source, for a dataset whose `load(0)` shows only a part of it."""
        return None

    def table_files(self) -> list[Path]:
        """The files that `load` reads rows or texts from. A node's workers then share one load."""
        return []

    @field_validator("sources", "targets", "validation_domains", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        if isinstance(value, dict) and {"folds", "forward"} <= value.keys():
            raise ValueError("give `folds` or `forward`, not both")
        is_name = isinstance(value, str | int | float) and value not in ("each", "none")
        return [value] if is_name else value

    @field_validator("validation_domains")
    @classmethod
    def _in_one_order(cls, names: list[str] | None) -> list[str] | None:
        return natural_order(names) if names else None

    @field_validator("*")
    @classmethod
    def _resolve_paths(cls, value: Any, info: ValidationInfo) -> Any:
        folder = (info.context or {}).get("folder", Path.cwd())

        def resolve(item: Any) -> Any:
            if isinstance(item, dict):
                return {key: resolve(inner) for key, inner in item.items()}
            if isinstance(item, list):
                return [resolve(inner) for inner in item]
            return (folder / item.expanduser()).absolute() if isinstance(item, Path) else item

        return resolve(value)


class ImageDataset(Dataset):
    """The settings that every dataset of image files has."""

    image_size: int = setting(224, ge=8, le=2048)
    skip_unreadable: bool = False
    read_truncated: bool = False  # a JPEG that ends early is read as far as it goes
    pixel_range: PixelRange | None = None  # None: 0 to 65535 for integers, 0 to 1 for floats

    def image_files(self, paths: Sequence[Path]) -> ImageFiles:
        options = self.model_dump(include={"skip_unreadable", "pixel_range", "read_truncated"})
        return ImageFiles(paths, self.image_size, **options)

    @field_validator("pixel_range")
    @classmethod
    def _rises(cls, ends: PixelRange | None) -> PixelRange | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("give [low, high], with low below high, such as [0, 4095]")
        return ends
