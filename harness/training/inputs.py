"""Inputs gathered by index and put on the device."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from dgbench.harness.backbones.families import family_of
from dgbench.harness.core.dataset import ImageArray, ImageFiles, InputKind, Inputs, Rows, Texts
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.settings import Backbone
from dgbench.harness.data.cache.images import open_images
from dgbench.harness.data.cache.pixels import CachedSet
from dgbench.harness.data.encoding import RawRows, RowEncoder
from dgbench.harness.training.devices import free_bytes

RESIDENT_SHARE = 0.2  # of a GPU's free memory; other trials may share the device
MOST_CELLS = 2**24  # in a chunk of rows


@dataclass
class DeviceInputs:
    kind: InputKind
    shape: list[int]  # of one input, as the network gets it
    device: torch.device
    count: int
    gather: Callable[[Indices], NDArray[Any]]
    bytes_each: int | None = None  # None: they cannot be held in one tensor
    views: int = 0  # cached augmented copies: view v of example i is at v * count + i
    resident: Tensor | None = None  # all inputs, where they fit on the device
    preprocessing: dict[str, Any] = field(default_factory=dict)
    input_names: list[str] = field(default_factory=list)
    categorical: list[bool] = field(default_factory=list)
    widen: Callable[[Tensor], Tensor] | None = None  # from category codes to an input for each

    def __len__(self) -> int:
        return self.count

    def subset(self, examples: Indices) -> Self:
        """These examples and no others, numbered from 0. They move to the device if they fit."""
        places = (examples + self.count * np.arange(self.views + 1)[:, None]).ravel()
        gather, resident = self.gather, None
        room = 0 if self.device.type == "cpu" else RESIDENT_SHARE * free_bytes(self.device)
        if self.bytes_each and self.bytes_each * len(places) < room:
            resident = torch.from_numpy(gather(places)).to(self.device)
        return replace(
            self, count=len(examples), gather=lambda index: gather(places[index]), resident=resident
        )

    def stream(self, index: Indices, sizes: Sequence[int]) -> Iterator[Tensor]:
        """The stored inputs at `index`, in batches of these sizes."""
        if self.resident is not None:
            for batch in to_device(index, self.device).split(list(sizes)):
                yield self.resident.index_select(0, batch)
            return
        ends = itertools.accumulate(sizes, initial=0)
        batches = [index[start:end] for start, end in itertools.pairwise(ends)]
        if self.device.type == "cpu":
            yield from (torch.from_numpy(self.gather(batch)) for batch in batches)
            return
        with ThreadPoolExecutor(1) as loader:  # gathers the next batch while the GPU works
            ahead = loader.submit(self.gather, batches[0])
            for batch in batches[1:]:
                ready, ahead = ahead, loader.submit(self.gather, batch)
                yield to_device(ready.result(), self.device)
            yield to_device(ahead.result(), self.device)

    def chunks(self, index: Indices) -> Iterator[Tensor]:
        """The network's inputs at `index`, in batches of a size that suits evaluation."""
        size = chunk_size(self.kind, self.shape, self.device.type != "cpu")
        whole, rest = divmod(len(index), size)
        return map(self.convert, self.stream(index, [size] * whole + [rest] * bool(rest)))

    def convert(self, stored: Tensor) -> Tensor:
        if self.kind == "images":
            return as_network_images(stored, self.shape)
        return self.widen(stored) if self.widen else stored


def one_hot(encoder: RowEncoder, device: torch.device) -> Callable[[Tensor], Tensor] | None:
    """What turns a batch of the encoder's stored rows into its inputs, if they differ."""
    layout, width = encoder.stored_layout(), len(encoder.input_names)
    if not any(is_code for _, is_code in layout):
        return None
    starts, is_code = (torch.tensor(part, device=device) for part in zip(*layout, strict=True))

    def widen(stored: Tensor) -> Tensor:
        places = starts + torch.where(is_code, stored.nan_to_num(), 0).long()
        values = torch.where(is_code, stored >= 0, stored)
        return stored.new_zeros(len(stored), width).scatter_(1, places, values)

    return widen


def as_network_images(pixels: Tensor, shape: Sequence[int]) -> Tensor:
    """uint8 images as floats in [0, 1], at the size that the network takes."""
    images = pixels.float().div_(255)
    if list(images.shape[2:]) == list(shape[1:]):
        return images
    return F.interpolate(images, tuple(shape[1:]), mode="bilinear", antialias=True)


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def chunk_size(kind: InputKind, shape: Sequence[int], on_gpu: bool) -> int:
    """How many inputs suit one forward pass without gradients."""
    if kind == "rows":
        return min(max(MOST_CELLS // max(shape[0], 1), 16), 8192)
    if kind == "text":
        return 64
    pixels = 2**23 if on_gpu else 2**19
    return min(max(pixels // (shape[1] * shape[2]), 16), 512)


def input_form(inputs: ImageArray | ImageFiles | Texts) -> tuple[list[int], dict[str, Any]]:
    """The largest shape in which a backbone gets one input, and how to read new ones alike."""
    if isinstance(inputs, Texts):
        return [3, inputs.max_tokens], {
            "columns": list(inputs.frame.columns),
            "max_tokens": inputs.max_tokens,
            "read_options": inputs.read_options,
        }
    if isinstance(inputs, ImageFiles):
        shape = [3, inputs.size, inputs.size]
        ends = {"pixel_range": list(inputs.pixel_range)} if inputs.pixel_range else {}
        return shape, {"stored": shape, **ends}
    stored = list(inputs.pixels.shape[1:])
    shape = stored if inputs.size is None else [stored[0], inputs.size, inputs.size]
    return shape, {"stored": stored}


def open_inputs(
    inputs: Inputs, train: Indices, backbone: Backbone, device: torch.device, raw: RawRows = False
) -> DeviceInputs:
    """Anything that is fitted to the inputs is fitted on `train` alone."""
    if isinstance(inputs, Rows):
        encoder = RowEncoder.fit(inputs, train, raw)
        rows = encoder.stored(inputs.frame)
        return DeviceInputs(
            "rows",
            [len(encoder.input_names)],
            device,
            len(rows),
            rows.__getitem__,
            rows[0].nbytes,
            preprocessing={
                "encoder": encoder.model_dump(mode="json"),
                "read_options": inputs.read_options,
            },
            input_names=encoder.input_names,
            categorical=encoder.categorical,
            widen=one_hot(encoder, device),
        )
    shape, preprocessing = input_form(inputs)
    if isinstance(inputs, Texts):
        tokens = family_of(backbone, "text").tokenize(inputs)
        lengths = tokens[:, 1].sum(axis=1)
        return DeviceInputs(
            "text",
            list(tokens.shape[1:]),
            device,
            len(tokens),
            lambda index: tokens[index, :, : lengths[index].max()],
            preprocessing=preprocessing,
        )
    source: Any
    if isinstance(inputs, ImageArray):
        source, streams = inputs.pixels, False
    else:
        source = open_images(inputs, torch.get_num_threads())
        streams = not CachedSet(inputs, source.contents).exists()
    return DeviceInputs(
        "images",
        shape,
        device,
        len(source),
        source.__getitem__,
        None if streams else math.prod(preprocessing["stored"]),
        preprocessing=preprocessing,
    )
