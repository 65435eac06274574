"""A dataset's features under a frozen backbone: their keys in the cache, and what it lacks."""

import hashlib
from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np

from dgbench.harness.core.dataset import Examples
from dgbench.harness.core.hashing import digest
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.core.registry import DATASETS
from dgbench.harness.core.settings import Augmentation, Backbone
from dgbench.harness.data.cache.features import KEY, FeatureCache, Keys, Vectors
from dgbench.harness.data.inputs.kinds import modality_of
from dgbench.harness.data.inputs.modality import Freezable
from dgbench.harness.data.loading import load_verified
from dgbench.harness.identity.backbones import trunk_identity
from dgbench.harness.training.augment import FALLBACK_VIEW

FEATURES_VERSION = 1  # raise it when the same backbone and example would give other features
# The batches that are computed and stored together. Each holds places in `FeatureSet.keys`.
Portion = list[Indices]
Compute = Callable[[list[Portion]], Generator[tuple[Portion, Vectors], None, None]]
BATCHES_PER_PORTION = 4

_last_keys: list[tuple[Examples, Keys]] = []


class FeatureSet:
    """Making one reads no weights and imports no backbone's library."""

    def __init__(self, spec: TrialSpec) -> None:
        dataset = DATASETS[spec.dataset.name].model_validate(spec.dataset.settings)
        roles = spec.dataset.written_roles
        self.examples = load_verified(dataset, spec.seed, spec.fingerprint, roles)
        self.backbone, self.precision = Backbone(**spec.backbone), spec.train["precision"]
        self.augmentation = FALLBACK_VIEW if dataset.augment == Augmentation() else dataset.augment
        inputs = modality_of(self.examples.inputs)
        assert isinstance(inputs, Freezable)
        self.inputs, self.kind, self.shape = inputs, inputs.kind, inputs.shape

        reading = [self.shape, *map(inputs.preprocessing.get, ("stored", "pixel_range"))]
        trunk = trunk_identity(self.backbone)
        self.cache = FeatureCache(
            digest([FEATURES_VERSION, trunk, reading, inputs.decoder, self.precision])
        )

        plain, settings = self._content_keys(), self.augmentation.model_dump()
        views = [_mixed(plain, [settings, view + 1]) for view in range(self.backbone.views)]
        self.keys = np.concatenate([plain, *views])  # view v of example i is at v * examples + i

    def portions(self, places: Indices, on_gpu: bool) -> list[Portion]:
        """No batch mixes domains or given splits, so that nothing held out can change a training
        example's features, even by rounding."""
        table = self.examples.table
        rows = places % len(table)
        groups = table.groupby(["domain", "split"], dropna=False).ngroup().to_numpy()[rows]
        order = np.lexsort((self.keys[places], self.inputs.lengths()[rows], groups))
        size = self.inputs.chunk_size(self.shape, on_gpu)
        batches = [
            group[start : start + size]
            for group in np.split(places[order], np.flatnonzero(np.diff(groups[order])) + 1)
            for start in range(0, len(group), size)
        ]
        starts = range(0, len(batches), BATCHES_PER_PORTION)
        return [batches[start : start + BATCHES_PER_PORTION] for start in starts]

    def fill(self, compute: Compute, on_gpu: bool) -> None:
        """Add what the cache lacks, each portion as soon as `compute` gives it."""
        if self.cache.has(self.keys):
            return
        with self.cache.filling():
            if len(places := self.cache.lacks(self.keys)):
                with closing(compute(self.portions(places, on_gpu))) as computed:
                    for portion, features in computed:
                        self.cache.add(self.keys[np.concatenate(portion)], features)

    def _content_keys(self) -> Keys:
        """A key for each example, from its input alone. The next trial here finds them made."""
        if not _last_keys or _last_keys[0][0] is not self.examples:
            _last_keys[:] = [(self.examples, np.fromiter(map(_key, self.inputs.contents()), KEY))]
        return _last_keys[0][1]


def _key(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()[: KEY.itemsize]


def _mixed(keys: Keys, purpose: object) -> Keys:
    salt = np.frombuffer(_key(digest(purpose).encode()), np.uint64)
    return (keys.view(np.uint64).reshape(len(keys), -1) ^ salt).view(KEY).ravel()
