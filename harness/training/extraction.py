"""A frozen backbone's forward passes."""

import functools
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.framing import framing_of
from dgbench.harness.backbones.hub import first_line
from dgbench.harness.backbones.networks import build_trunk
from dgbench.harness.core.dataset import ImageArray, ImageFiles, Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.data.loading import select_examples
from dgbench.harness.readers.cpus import usable_cpus
from dgbench.harness.readers.images.decoding import TruncatedImage, read_image
from dgbench.harness.training.augment import augment
from dgbench.harness.training.feature_sets import FeatureSet, Portion
from dgbench.harness.training.inputs import as_network_images, to_device

DECODERS_FOR_A_GPU = 8  # threads


class Extractor:
    """Computes portions of a feature set in this process."""

    def __init__(self, features: FeatureSet, device: torch.device) -> None:
        self.features, self.device = features, device
        self.family = family_of(features.backbone, features.kind)
        self.framing = framing_of(features.backbone)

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
        views, rows = np.divmod(batch, len(features.examples.table))
        examples = select_examples(features.examples, rows)
        inputs = examples.inputs
        if isinstance(inputs, Texts):
            return torch.tensor(self.family.tokenize(inputs), device=self.device)
        if isinstance(inputs, ImageArray):
            pixels = inputs.pixels
            if self.framing:
                pixels = self.framing.of_arrays(pixels, min(features.shape[1:]))
        else:
            assert isinstance(inputs, ImageFiles)
            pixels = self._decode(inputs, examples.table["content"].tolist())
        images = as_network_images(to_device(pixels, self.device), features.shape)
        for place in np.flatnonzero(views):
            # Drawn from its key, so a view is the same in any batch, seed and study.
            seed = int.from_bytes(features.keys[batch[place]][:7])
            generator = torch.Generator().manual_seed(seed)
            images[place] = augment(images[place][None], features.augmentation, generator)[0]
        return images

    def _decode(self, files: ImageFiles, contents: list[str]) -> NDArray[np.uint8]:
        """Not through the pixel cache: each is needed once, and as the backbone frames it."""

        def read(path: Path, content: str) -> NDArray[np.uint8]:
            try:
                return read_image(path, files.size, files.pixel_range, content, self.framing)
            except TruncatedImage as cut:  # loading has let it pass, and the bytes are the same
                return cut.pixels

        on_cpu = self.device.type == "cpu"
        threads = torch.get_num_threads() if on_cpu else min(usable_cpus(), DECODERS_FOR_A_GPU)
        with ThreadPoolExecutor(threads) as pool:
            return np.stack(list(pool.map(read, files.paths, contents)))
