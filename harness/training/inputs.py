"""Inputs gathered by index and put on the device."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgbench.harness.backbones.families import family_of
from dgbench.harness.core.dataset import InputKind, Inputs, Texts
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.settings import Backbone
from dgbench.harness.data.encoding import RawRows
from dgbench.harness.data.inputs.kinds import BY_KIND, modality_of
from dgbench.harness.data.inputs.modality import Convert, Encoded
from dgbench.harness.training.devices import free_bytes

RESIDENT_SHARE = 0.2  # of a GPU's free memory; other trials may share the device


@dataclass(kw_only=True)
class DeviceInputs(Encoded):
    kind: InputKind
    device: torch.device
    count: int
    convert: Convert = lambda stored: stored  # from a stored batch to the network's inputs
    views: int = 0  # cached augmented copies: view v of example i is at v * count + i
    resident: Tensor | None = None  # all inputs, where they fit on the device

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
        size = BY_KIND[self.kind].chunk_size(self.shape, self.device.type != "cpu")
        whole, rest = divmod(len(index), size)
        return map(self.convert, self.stream(index, [size] * whole + [rest] * bool(rest)))


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def open_inputs(
    inputs: Inputs, train: Indices, backbone: Backbone, device: torch.device, raw: RawRows = False
) -> DeviceInputs:
    """Anything that is fitted to the inputs is fitted on `train` alone."""
    if raw == "terms" and isinstance(inputs, Texts):
        inputs = inputs.as_rows()
    modality, family = modality_of(inputs), family_of(backbone, inputs.kind)
    encoded = modality.encode(train, family, raw, torch.get_num_threads())
    convert = modality.converter(encoded.shape, encoded.preprocessing, device)
    return DeviceInputs(
        **vars(encoded), kind=inputs.kind, device=device, count=len(modality), convert=convert
    )
