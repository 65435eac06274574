"""The representation bank as Ray actors, sharded by class."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import ray
import torch
from numpy.typing import NDArray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from dgbench.harness.core.match_tables import count_domains, table_from
from dgbench.harness.core.matches import Bank, Indices, MatchTable, Tags
from dgbench.harness.matching.bank import RepresentationBank, checked_chunks
from dgbench.harness.plugins.loader import Plugin
from dgbench.harness.training.devices import device_for

PARCEL_BYTES = 2**23  # a call to an actor costs as much as sending several megabytes
PARCELS_IN_FLIGHT = 4
PATIENCE_SECONDS = 10


class ReservationLost(Exception):
    """A node that held a part of this trial's resources is gone."""


def check_reservation() -> None:
    """Ray would wait to replace the lost part while holding the rest, which can deadlock."""
    group = ray.util.get_current_placement_group()
    if group and ray.util.placement_group_table(group)["state"] != "CREATED":
        raise ReservationLost("The node of a match actor was lost.")


class MatchActor(RepresentationBank):
    def __init__(self, threads: int, gpus: float, plugins: Sequence[Plugin]) -> None:
        for plugin in plugins:  # which may register matchers
            plugin.load()
        torch.set_num_threads(threads)
        super().__init__(device_for(gpus))


class ActorBank(Bank):
    """A `Bank` whose actors start at its first use, and again after one has died.

    Within a trial they take the bundles that were reserved with it. Actors that reserve nothing
    use the trial's own cores, which are idle while it waits for them.
    """

    def __init__(
        self,
        shards: int = 1,
        cpus: float = 0,
        gpus: float = 0,
        threads: int = 1,
        plugins: Sequence[Plugin] = (),
    ) -> None:
        self.shards, self.cpus, self.gpus, self.plugins = shards, cpus, gpus, plugins
        self.threads = max(1, int(cpus) or threads // shards)
        self.starting_seconds = 0.0
        self._actors: list[Any] = []
        self._held: list[tuple[Any, Indices]] = []  # each actor in use, and its examples

    def fill(self, tags: Tags, chunks: Iterable[NDArray[np.float32]]) -> None:
        if not self._actors:
            began = time.monotonic()
            self._actors = [self._start(shard) for shard in range(self.shards)]
            self._get([actor.clear.remote() for actor in self._actors])  # answered once it is up
            self.starting_seconds += time.monotonic() - began
        classes = np.unique(tags.labels, return_inverse=True)[1]  # an unseen class is -1
        shard_of = _balance_classes(classes, self.shards)[classes]
        used = np.unique(shard_of)
        self._held = [(self._actors[shard], np.flatnonzero(shard_of == shard)) for shard in used]
        n_domains = count_domains(tags)
        sent = deque(actor.begin.remote(tags[own], n_domains) for actor, own in self._held)
        start = 0
        for parcel in _in_parcels(checked_chunks(chunks, len(tags))):
            owners = shard_of[start : start + len(parcel)]
            start += len(parcel)
            for shard in np.unique(owners):
                part = parcel if len(used) == 1 else parcel[owners == shard]
                sent.append(self._actors[shard].add.remote(part))
            while len(sent) > PARCELS_IN_FLIGHT * self.shards:
                self._get([sent.popleft()])
        self._get(list(sent))

    def match(self, matcher: str, neighbours: int = 1, seed: int = 0) -> MatchTable:
        asked = [actor.search.remote(matcher, neighbours, seed) for actor, _ in self._held]
        answers = self._get(asked)
        return table_from(
            [
                (own[anchors], np.where(found >= 0, own[found], -1))
                for (_, own), classes in zip(self._held, answers, strict=True)
                for anchors, found in classes
            ]
        )

    def ranks(self) -> Indices:
        return np.concatenate(self._get([actor.ranks.remote() for actor, _ in self._held]))

    def clear(self) -> None:
        for actor, _ in self._held:
            actor.clear.remote()
        self._held = []

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)
        self._actors, self._held = [], []

    def _start(self, shard: int) -> Any:
        options: dict[str, Any] = {"num_cpus": self.cpus, "num_gpus": self.gpus}
        if group := ray.util.get_current_placement_group():
            bundle = 1 + shard if self.cpus or self.gpus else 0
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(group, bundle)
        actor = ray.remote(MatchActor).options(**options)
        return actor.remote(self.threads, self.gpus, self.plugins)

    def _get(self, answers: list[Any]) -> list[Any]:
        try:
            while ray.wait(answers, num_returns=len(answers), timeout=PATIENCE_SECONDS)[1]:
                check_reservation()
            return list(ray.get(answers))
        except (ray.exceptions.RayError, ReservationLost):
            self.close()
            raise


def _in_parcels(chunks: Iterable[NDArray[np.float32]]) -> Iterator[NDArray[np.float32]]:
    """The same rows in larger arrays. Each is overwritten by the next, once Ray has copied it."""
    parcel, used = np.empty((0, 0), np.float32), 0
    for chunk in chunks:
        if used and used + len(chunk) > len(parcel):
            yield parcel[:used]
            used = 0
        if len(chunk) > len(parcel):
            height = max(len(chunk), PARCEL_BYTES // chunk[0].nbytes)
            parcel = np.empty((height, chunk.shape[1]), np.float32)
        parcel[used : used + len(chunk)] = chunk
        used += len(chunk)
    if used:
        yield parcel[:used]


def _balance_classes(labels: Indices, shards: int) -> Indices:
    """A shard for each class: the largest classes first, each to the emptiest shard."""
    sizes, loads = np.bincount(labels), np.zeros(shards)
    shard_of = np.zeros(len(sizes), dtype=np.int64)
    for label in np.argsort(-sizes, kind="stable"):
        shard_of[label] = loads.argmin()
        loads[shard_of[label]] += sizes[label]
    return shard_of
