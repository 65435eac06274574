"""An epoch's batches. They follow from the seed and the epoch alone, so a trial can resume."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices, MatchTable
from dgbench.harness.core.method import Batch
from dgbench.harness.core.settings import Augmentation
from dgbench.harness.training.augment import FALLBACK_VIEW, augment
from dgbench.harness.training.inputs import to_device
from dgbench.harness.training.task import SourceTask


class Batches:
    def __init__(self, task: SourceTask, purpose: str = "train") -> None:
        self.task = task
        self.purpose = purpose
        self.augmentation = task.augmentation if task.augmentation != Augmentation() else None
        entropy = random_stream(task.seed, purpose, "augment").integers(2**62)
        self.generator = torch.Generator().manual_seed(int(entropy))

    def of_epoch(
        self, epoch: int, kind: str = "domains", matches: MatchTable | None = None, skip: int = 0
    ) -> Iterator[Batch]:
        """The batches of `kind` (a method's `batches`), less the first `skip`."""
        seed, sampler = self.task.seed, self.task.sampler
        if kind == "domains":
            rng = random_stream(seed, self.purpose, "domains", epoch)
            yield from self._load(sampler.ordinary(rng), rng, skip)
            return
        if matches is None:
            raise ValueError(f"A method with batches = {kind!r} must set self.matches in setup()")
        rng = random_stream(seed, self.purpose, "matches", epoch)
        ordinary = self.of_epoch(epoch, skip=skip) if kind == "both" else None
        for batch in self._load(sampler.matched(matches, rng), rng, skip):
            batch.ordinary = next(ordinary) if ordinary else None
            yield batch

    def _load(self, whole_plan: Indices, rng: np.random.Generator, skip: int) -> Iterator[Batch]:
        task, inputs, plan = self.task, self.task.inputs, whole_plan[skip:]
        present = plan >= 0
        examples, sizes = plan[present], present.sum(axis=(1, 2)).tolist()
        index, labels, domains = (
            to_device(values, task.device).split_with_sizes(sizes)
            for values in (examples, task.y[examples], task.train.domains[examples])
        )
        if len(examples) < plan.size:
            places = present.reshape(len(plan), -1).cumsum(axis=1).reshape(plan.shape) - 1
            cells = to_device(np.where(present, places, -1), task.device)
        if inputs.views:
            views = rng.integers(1, inputs.views + 1, whole_plan.shape)[skip:][present]
            examples = examples + views * len(inputs)
        for step, stored in enumerate(inputs.stream(examples, sizes)):
            x, n_domains = inputs.convert(stored), task.sampler.domains_per_batch
            batch = Batch(x, labels[step], domains[step], n_domains, index=index[step])
            if sizes[step] < plan[0].size:
                batch.cells = cells[step]
            if inputs.views:
                batch.other_view = partial(self._plain_features, plan[step][present[step]])
            elif task.kind == "images":
                batch.other_view = partial(self._other_view, batch.x)
                if self.augmentation:
                    batch.x = augment(batch.x, self.augmentation, self.generator)
            yield batch

    def _other_view(self, plain: Tensor) -> Tensor:
        return plain if self.augmentation else augment(plain, FALLBACK_VIEW, self.generator)

    def _plain_features(self, examples: Indices) -> Tensor:
        inputs = self.task.inputs
        return inputs.convert(next(inputs.stream(examples, [len(examples)])))
