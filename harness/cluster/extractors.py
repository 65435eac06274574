"""Frozen features on Ray. Every node computes a share, the driver's cache collects them all, and
a node that has a cache of its own copies from there what its trials need."""

import contextlib
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from dgbench.harness.cluster.nodes import cluster_hardware
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.jobs import Job
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.data.cache.features import FeatureCache, Keys, Vectors
from dgbench.harness.plugins.loader import Plugin
from dgbench.harness.training.allocator import keep_freed_memory
from dgbench.harness.training.devices import device_for, torch_switches
from dgbench.harness.training.extraction import Extractor
from dgbench.harness.training.feature_sets import FeatureSet, Portion

LOSSES = 3  # of extractors in a row, with no portion finished between, before the run gives up
COPIED_AT_ONCE = 8192  # examples


class ExtractorActor:
    """An actor rather than a task, so that the weights are loaded once and a GPU is freed after."""

    def start(self, job: Job, plugins: Sequence[Plugin]) -> None:
        keep_freed_memory()
        for plugin in plugins:
            plugin.load()
        self.extractor = Extractor(FeatureSet(job.spec), device_for(job.gpus))
        self.threads = job.threads

    def compute(self, portion: Portion) -> Vectors:
        with torch_switches(self.threads, precision=self.extractor.features.precision):
            return self.extractor.compute(portion)


def compute_on_ray(
    job: Job, plugins: Sequence[Plugin], portions: list[Portion]
) -> Generator[tuple[Portion, Vectors], None, None]:
    """The portions as they finish, from as many extractors as there is room for such jobs.

    Only an extractor that has started is given work, so none waits behind one that finds no room.
    """
    actor_class: Any = ray.remote(num_cpus=job.cpus, num_gpus=job.gpus)(ExtractorActor)
    waiting, left, losses = deque(portions), len(portions), 0
    actors: list[Any] = []
    calls: dict[Any, tuple[Any, Portion | None]] = {}

    def add_extractor() -> None:
        actors.append(actor_class.remote())
        calls[actors[-1].start.remote(job, plugins)] = actors[-1], None

    slots = min(max(cluster_hardware().slots(job), 1), len(portions))
    idle: list[Any] = []
    try:
        for _ in range(slots):
            add_extractor()
        while left:
            while idle and waiting:
                actor, due = idle.pop(), waiting.popleft()
                calls[actor.compute.remote(due)] = actor, due
            (call,), _ = ray.wait(list(calls))
            actor, portion = calls.pop(call)
            try:
                features = ray.get(call)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except ray.exceptions.RayError as error:
                if (losses := losses + 1) >= LOSSES * slots:
                    raise InputError(
                        "The processes that compute features keep dying. Most often a node ran "
                        "out of memory: raise resources.cpus, so that fewer share a node. What "
                        "is computed so far is kept."
                    ) from error
                ray.kill(actor)
                waiting.extendleft([portion] if portion else [])
                add_extractor()
                continue
            idle.append(actor)
            if portion:
                left, losses = left - 1, 0
                yield portion, features
    finally:
        for actor in actors:
            ray.kill(actor)


@dataclass(frozen=True)
class FeatureSource:
    """Where the driver's feature cache is."""

    node: str
    folder: Path

    @classmethod
    def here(cls) -> Self:
        return cls(ray.get_runtime_context().get_node_id(), FeatureCache("").folder)

    def fetch(self, spec: TrialSpec) -> None:
        """Copy what this node lacks. After any failure the trial computes it, or says why not."""
        if not spec.backbone.get("frozen"):
            return
        with contextlib.suppress(Exception):
            features = FeatureSet(spec)
            if not features.cache.has(features.keys):
                self._copy(features.cache, features.keys)

    def _copy(self, cache: FeatureCache, keys: Keys) -> None:
        on_driver = NodeAffinitySchedulingStrategy(self.node, soft=False)
        read = ray.remote(FeatureCache.read).options(num_cpus=0, scheduling_strategy=on_driver)
        with cache.filling():
            keys = keys[cache.lacks(keys)]
            for start in range(0, len(keys), COPIED_AT_ONCE):
                wanted = keys[start : start + COPIED_AT_ONCE]
                cache.add(*ray.get(read.remote(replace(cache, folder=self.folder), wanted)))
