"""Colored MNIST (Arjovsky et al. 2019): colour beats shape in the sources, and then flips."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.datasets.idx import IdxPictures
from dgbench.harness.core import Examples, ImageArray, register_dataset, setting
from dgbench.harness.core.dataset import Targets
from dgbench.harness.core.generated import GeneratedDataset
from dgbench.harness.core.hashing import random_stream

COLOUR_NOISE = {"+90%": 0.1, "+80%": 0.2, "-90%": 0.9}


@register_dataset("colored_mnist")
class ColoredMnist(IdxPictures, GeneratedDataset):
    """Digits below 5 against the rest, in red or green by a chance that depends on the domain."""

    known_domains = tuple(COLOUR_NOISE)
    targets: Targets = setting(["-90%"])
    examples: int | None = setting(None, ge=10)  # at most this many per domain
    label_noise: float = setting(0.25, ge=0, le=0.5)
    image_size: int | None = setting(None, ge=8, le=1024)  # None: 14 pixels, as drawn

    def load(self, seed: int) -> Examples:
        mnist = self.pictures()
        cut = mnist.n_train * 5 // 6
        first = random_stream(seed, "colored_mnist").permutation(cut)
        pools = (first[::2], first[1::2], np.arange(cut, mnist.n_train))
        tables, pixels = [], []
        for domain, pool in zip(COLOUR_NOISE, pools, strict=True):
            rng = random_stream(seed, "colored_mnist", domain)
            shown = pool[: self.examples]
            halved = mnist.pixels[shown, ::2, ::2]
            images, labels = colour(halved, mnist.labels[shown], self.label_noise, domain, rng)
            pixels.append(images)
            tables.append(pd.DataFrame({"domain": domain, "label": labels}))
        return Examples(
            pd.concat(tables, ignore_index=True),
            ImageArray(np.concatenate(pixels), self.image_size),
        )


def colour(
    grey: NDArray[np.uint8],
    digits: NDArray[np.uint8],
    label_noise: float,
    domain: str,
    rng: np.random.Generator,
) -> tuple[NDArray[np.uint8], NDArray[np.str_]]:
    """The images in red or green, and their noisy labels."""
    low = (digits < 5) ^ (rng.random(len(digits)) < label_noise)
    green = low ^ (rng.random(len(digits)) < COLOUR_NOISE[domain])
    lit = np.stack([~green, green, np.zeros_like(green)], axis=1)
    return grey[:, None] * lit[:, :, None, None], np.where(low, "0-4", "5-9")
