"""What all images share, and those that a dataset holds in memory."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import ImageArray
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.digests import array_digest
from dgbench.harness.data.duplicates.exact import first_equal, pairs_with
from dgbench.harness.data.duplicates.search import near_pictures
from dgbench.harness.data.duplicates.sketches import miniature
from dgbench.harness.data.encoding import RawRows
from dgbench.harness.data.inputs.modality import (
    Convert,
    Encoded,
    Freezable,
    Given,
    NamedBatches,
    NewInputs,
    Request,
)
from dgbench.harness.data.inputs.new_images import image_batches, named_images
from dgbench.harness.data.plain_features import of_images
from dgbench.harness.readers.images.framing import framing_of

if TYPE_CHECKING:
    import torch

THUMBNAIL_SIZE = 64


class Images(Freezable[Given]):
    kind = ImageArray.kind
    to_check = "the dataset's image_size and the backbone's options"
    plain_by = "their colours and edges"

    def exact_copies(self, labels: NDArray[Any]) -> tuple[Indices, Indices]:
        digests = [hashlib.sha256(content).digest() for content in self.contents()]
        first = first_equal(pd.factorize(np.array(digests, object))[0])
        return first, pairs_with(first)

    @property
    def image_size(self) -> int:
        return min(self.shape[1:])

    def hardest_batch(self, train: Indices, family: BackboneFamily) -> NDArray[Any]:
        return np.zeros((2, *self.shape), np.float32)

    @classmethod
    def converter(
        cls, shape: Sequence[int], preprocessing: dict[str, Any], device: "torch.device"
    ) -> Convert:
        return partial(as_network_images, shape=shape)

    @classmethod
    def chunk_size(cls, shape: Sequence[int], on_gpu: bool) -> int:
        pixels = 2**23 if on_gpu else 2**19
        return min(max(pixels // (shape[1] * shape[2]), 16), 512)

    @classmethod
    def read_new(cls, request: Request) -> NamedBatches:
        if request.id_column:
            raise InputError("An id column is for tables. Images are named by their paths.")
        images = named_images(request.inputs, request.scratch)
        return NamedBatches([name for name, _ in images], partial(image_batches, request, images))


class ImagesInMemory(Images[ImageArray]):
    def contract_problem(self) -> str | None:
        pixels, size = self.inputs.pixels, self.inputs.size
        if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8:
            found = getattr(pixels, "dtype", type(pixels).__name__)
            return f"`pixels` must be a NumPy array of uint8 (0 to 255), not {found}"
        if pixels.ndim != 4 or pixels.shape[1] not in (1, 3):
            return (
                "`pixels` must be shaped (examples, 1 or 3 channels, height, width), "
                f"not {pixels.shape}"
            )
        return None if size is None else size_problem(size)

    def __len__(self) -> int:
        return len(self.inputs.pixels)

    def take(self, rows: Indices) -> ImageArray:
        return replace(self.inputs, pixels=self.inputs.pixels[rows])

    def identity(self) -> list[Any]:
        return [self.inputs.size, self.inputs.pixels.shape, array_digest(self.inputs.pixels)]

    def near_copies(self, rows: Indices, domains: Indices) -> Iterator[Indices]:
        yield near_pictures([miniature(self.inputs.pixels[row]) for row in rows])

    def footprint(self) -> tuple[list[int], float]:
        return self.shape, self.inputs.pixels.nbytes

    def encode(self, train: Indices, family: BackboneFamily, raw: RawRows, threads: int) -> Encoded:
        pixels = self.inputs.pixels
        return Encoded(self.shape, pixels.__getitem__, self.preprocessing, pixels[0].nbytes)

    @property
    def shape(self) -> list[int]:
        channels, height, width = self.inputs.pixels.shape[1:]
        return [channels, self.inputs.size or height, self.inputs.size or width]

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {"stored": list(self.inputs.pixels.shape[1:])}

    def contents(self) -> Iterable[bytes]:
        return (image.tobytes() for image in self.inputs.pixels)

    def plain_features(self, rows: Indices) -> NDArray[np.float32]:
        return of_images(self.inputs.pixels[row] for row in rows)

    def for_frozen(self, family: BackboneFamily, threads: int) -> NDArray[Any]:
        framing, pixels = framing_of(family.backbone), self.inputs.pixels
        return framing.of_arrays(pixels, self.image_size) if framing else pixels

    def thumbnail(self, row: int) -> bytes:
        return as_png(self.inputs.pixels[row])

    def as_given(self, rows: Indices) -> NewInputs:
        return [_channels_last(image) for image in self.inputs.pixels[rows]]


def size_problem(size: object) -> str | None:
    if type(size) is not int or size < 1:
        return f"`size` must be a positive whole number of pixels, not {size!r}"
    return None


def as_network_images(pixels: "torch.Tensor", shape: Sequence[int]) -> "torch.Tensor":
    """uint8 images as floats in [0, 1], at the size that the network takes."""
    from torch.nn.functional import interpolate

    images = pixels.float().div_(255)
    if list(images.shape[2:]) == list(shape[1:]):
        return images
    return interpolate(images, tuple(shape[1:]), mode="bilinear", antialias=True)


def as_png(pixels: NDArray[np.uint8]) -> bytes:
    """A thumbnail of an image that is shaped (channels, height, width)."""
    image = Image.fromarray(_channels_last(pixels))
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.save(file := io.BytesIO(), "png")
    return file.getvalue()


def _channels_last(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return image[0] if len(image) == 1 else image.transpose(1, 2, 0)
