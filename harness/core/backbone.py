"""The backbone contract: what maps inputs to features, and how those inputs are prepared."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray

from dgbench.harness.core.dataset import InputKind, Texts
from dgbench.harness.core.settings import Backbone

if TYPE_CHECKING:
    from torch import Tensor, nn


@dataclass(frozen=True)
class Trunk:
    """A module that maps a batch of inputs to vectors of `n_features`."""

    module: "nn.Module"
    n_features: int
    # Images are floats in [0, 1]. With these they reach `module` as (x - mean) / std.
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    channels: int = 3  # that `module` takes, where it has a `mean`
    model: "nn.Module | None" = None  # the part that a file of weights describes. None: all


class BackboneFamily:
    """One backbone, or a library of them. Define `build`.

    The harness adds `weights`, `lora`, `frozen`, `dropout` and the head to any of them.
    """

    version: ClassVar[int] = 1  # raise it when the same settings give another network
    inputs: ClassVar[tuple[InputKind, ...]] = ("images",)
    # Which of `options`, `pretrained`, `revision`, `width` and `depth` it reads.
    reads: ClassVar[tuple[str, ...]] = ()
    head_layers: int = 1

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone

    def build(self, shape: Sequence[int]) -> Trunk:
        """The trunk for inputs of this shape, with its own weights if `backbone.pretrained`."""
        raise NotImplementedError(f"{type(self).__name__} must define build(shape)")

    def image_size(self) -> int | None:
        """The side of the images that it was made for."""
        return None

    def tokenize(self, texts: Texts) -> NDArray[np.int32]:
        """Token ids, attention mask and type ids: (examples, 3, length), padded on the right."""
        raise NotImplementedError(f"{type(self).__name__} must define tokenize(texts)")

    @classmethod
    def claims(cls, name: str, kind: InputKind) -> bool:
        """Whether it builds a name other than the one that it is registered under."""
        return False

    @classmethod
    def listing(cls) -> dict[str, str] | None:
        """Names and descriptions for `dgbench list`. None: its own name and docstring."""
        return None

    def settle(self, folder: Path, text_pairs: bool) -> Backbone:
        """Check the settings, and pin what could change. `folder` is the study's."""
        return self.backbone

    def warnings(self) -> list[str]:
        return []

    def local_folder(self) -> Path | None:
        """The folder that a settled name stands for. Ids follow its files."""
        return None

    def convert(self, state: "dict[str, Tensor]", model: "nn.Module") -> "dict[str, Tensor]":
        """A file's tensors with the names and shapes that `model` has for them."""
        return state

    def save(self, folder: Path) -> None:
        """Write what it takes to build and feed the trunk, less the weights, into `folder`."""

    def saved_name(self, folder: Path) -> str:
        """The name under which it is built from what `save` wrote."""
        return self.backbone.name
