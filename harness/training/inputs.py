"""Inputs gathered by index and put on the device."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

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
from dgbench.harness.training.devices import pinned, send

RESIDENT_SHARE = 0.2  # of a trial's part of a GPU's memory
FEATURES_IN_MEMORY = 2**27  # bytes, on a CPU
PIECE = 2**25  # bytes that move to the device at a time
AHEAD = 3  # batches
LOADERS = 2  # one pins its batch while the other's is being decoded

Loaded = TypeVar("Loaded")


@dataclass(kw_only=True)
class DeviceInputs(Encoded):
    kind: InputKind
    device: torch.device
    count: int
    convert: Convert = lambda stored: stored  # from a stored batch to the network's inputs
    views: int = 0  # cached augmented copies: view v of example i is at v * count + i
    room: float = 0  # the bytes that may stay on the device
    resident: Tensor | None = None  # all inputs, where they fit on the device

    def __len__(self) -> int:
        return self.count

    def subset(self, examples: Indices) -> Self:
        """These examples and no others, numbered from 0. They move to the device if all fit."""
        places = (examples + self.count * np.arange(self.views + 1)[:, None]).ravel()
        gather, resident = self.gather, None
        if self.bytes_each and self.bytes_each * self.count * (self.views + 1) < self.room:
            resident = self._on_device(places, 1 + self.bytes_each * len(places) // PIECE)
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
        for stored in self._on_host(index[start:end] for start, end in itertools.pairwise(ends)):
            yield stored.to(self.device, non_blocking=True)

    def chunks(self, index: Indices) -> Iterator[Tensor]:
        """The network's inputs at `index`, in batches of a size that suits evaluation."""
        size = BY_KIND[self.kind].chunk_size(self.shape, self.device.type != "cpu")
        whole, rest = divmod(len(index), size)
        return map(self.convert, self.stream(index, [size] * whole + [rest] * bool(rest)))

    def _on_host(self, batches: Iterable[Indices]) -> Iterator[Tensor]:
        def load(batch: Indices) -> Tensor:
            return pinned(torch.from_numpy(self.gather(batch)), self.device)

        # A trial on the CPU has no core to spare while it takes a step.
        return map(load, batches) if self.device.type == "cpu" else ahead(load, batches)

    def _on_device(self, places: Indices, pieces: int) -> Tensor:
        """Piece by piece, so that the host never holds them all."""
        like = torch.from_numpy(self.gather(places[:1]))
        whole = like.new_empty((len(places), *like.shape[1:]), device=self.device)
        loaded = self._on_host(np.array_split(places, pieces))
        for target, piece in zip(whole.tensor_split(pieces), loaded, strict=True):
            target.copy_(piece, non_blocking=True)
        return whole


def ahead(load: Callable[[Indices], Loaded], batches: Iterable[Indices]) -> Iterator[Loaded]:
    """`map`, by threads that keep a few batches ready. Nothing random happens in them."""
    loaders = ThreadPoolExecutor(LOADERS)
    try:
        started = (loaders.submit(load, batch) for batch in batches)
        waiting = deque(itertools.islice(started, AHEAD))
        while waiting:
            waiting.extend(itertools.islice(started, 1))
            yield waiting.popleft().result()
    finally:
        loaders.shutdown(wait=False, cancel_futures=True)


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    return send(torch.from_numpy(array), device)


def room_for_inputs(device: torch.device, gpus: float, frozen: bool) -> float:
    """The bytes of them that a trial may keep on its device."""
    if device.type == "cpu":  # only frozen features take work to gather
        return FEATURES_IN_MEMORY * frozen
    free, total = torch.get_device_module(device).mem_get_info(device)
    return float(RESIDENT_SHARE * min(free, gpus * total))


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
