"""A frozen backbone's forward passes."""

import functools
from collections.abc import Generator

import numpy as np
import torch
from torch import Tensor, nn

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.hub import first_line
from dgbench.harness.backbones.networks import build_trunk
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.training.augment import augment
from dgbench.harness.training.feature_sets import FeatureSet, Portion
from dgbench.harness.training.inputs import to_device

DECODERS_FOR_A_GPU = 8  # processes. Features come before trials, so the cores are idle


class Extractor:
    """Computes portions of a feature set in this process."""

    def __init__(self, features: FeatureSet, device: torch.device) -> None:
        self.features, self.device = features, device
        self.family = family_of(features.backbone, features.kind)
        self.convert = features.inputs.converter(
            features.shape, features.inputs.preprocessing, device
        )

    @functools.cached_property
    def trunk(self) -> nn.Module:
        own = self.features
        return build_trunk(own.backbone, own.kind, own.shape, own.precision).to(self.device)

    def compute_all(
        self, portions: list[Portion]
    ) -> Generator[tuple[Portion, Vectors], None, None]:
        return ((portion, self.compute(portion)) for portion in portions)

    def compute(self, portion: Portion) -> Vectors:
        name = self.features.backbone.name
        try:
            trunk = self.trunk
            with torch.inference_mode():
                vectors = torch.cat([trunk(self._inputs(batch)) for batch in portion]).cpu().numpy()
        except InputError:
            raise
        except Exception as error:  # a library's or a plugin's, of any kind
            raise InputError(
                f"Backbone '{name}' failed while its features were computed "
                f"({type(error).__name__}: {first_line(error)}). If memory ran out, raise "
                "resources.cpus or resources.gpus, so that fewer processes share it. What is "
                "computed so far is kept."
            ) from error
        if not np.isfinite(vectors).all():
            raise InputError(
                f"Backbone '{name}' gives features that are NaN or infinite. Check its weights, "
                "or set train.precision: float32."
            )
        return vectors

    def _inputs(self, batch: Indices) -> Tensor:
        features = self.features
        views, rows = np.divmod(batch, len(features.inputs))
        on_cpu = self.device.type == "cpu"
        threads = torch.get_num_threads() if on_cpu else min(usable_cpus(), DECODERS_FOR_A_GPU)
        stored = features.inputs.select(rows).for_frozen(self.family, threads)
        inputs = self.convert(to_device(stored, self.device))
        for place in np.flatnonzero(views):
            # Drawn from its key, so a view is the same in any batch, seed and study.
            seed = int.from_bytes(features.keys[batch[place]][:7])
            generator = torch.Generator().manual_seed(seed)
            inputs[place] = augment(inputs[place][None], features.augmentation, generator)[0]
        return inputs
