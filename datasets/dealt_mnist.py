"""DomainBed's two MNIST sets: all 70,000 digits, shuffled and dealt to the domains."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.datasets.colored_mnist import COLOUR_NOISE, colour
from dgbench.datasets.idx import IdxPictures
from dgbench.datasets.rotated import rotate
from dgbench.harness.core import Examples, ImageArray, register_dataset
from dgbench.harness.core.generated import GeneratedDataset
from dgbench.harness.core.hashing import random_stream

Bytes = NDArray[np.uint8]
Drawn = tuple[Bytes, NDArray[Any]]  # a domain's images, with their channels, and its labels


class DealtMnist(IdxPictures, GeneratedDataset):
    """No digit is in two domains, so there are no objects."""

    def draw(self, domain: str, grey: Bytes, digits: Bytes, seed: int) -> Drawn:
        raise NotImplementedError

    def load(self, seed: int) -> Examples:
        mnist = self.pictures()
        order = random_stream(seed, "dealt_mnist").permutation(len(mnist.labels))
        tables, pixels = [], []
        for place, domain in enumerate(self.known_domains):
            hand = order[place :: len(self.known_domains)]
            images, labels = self.draw(domain, mnist.pixels[hand], mnist.labels[hand], seed)
            pixels.append(images)
            tables.append(pd.DataFrame({"domain": domain, "label": labels}))
        return Examples(pd.concat(tables, ignore_index=True), ImageArray(np.concatenate(pixels)))


@register_dataset("domainbed_rotated_mnist")
class DealtRotatedMnist(DealtMnist):
    """DomainBed's Rotated MNIST: a sixth of the digits at each angle."""

    known_domains = ("0", "15", "30", "45", "60", "75")

    def draw(self, domain: str, grey: Bytes, digits: Bytes, seed: int) -> Drawn:
        return rotate(grey, float(domain))[:, None], digits


@register_dataset("domainbed_colored_mnist")
class DealtColoredMnist(DealtMnist):
    """DomainBed's Colored MNIST: a third of the digits in each domain, at 28 pixels."""

    known_domains = tuple(COLOUR_NOISE)

    def draw(self, domain: str, grey: Bytes, digits: Bytes, seed: int) -> Drawn:
        return colour(grey, digits, 0.25, domain, random_stream(seed, "dealt_mnist", domain))
