"""The part of a picture that a frozen backbone's own pipeline shows it."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from dgbench.harness.core.settings import Backbone, Settings


class Framing(Settings):
    """A resize and a centre crop. At any size, the crop keeps the same share of the picture."""

    kept: float  # of the shorter side, or of each side if the picture is squeezed
    squeezed: bool  # to a square, before the crop
    resample: str  # one of Pillow's filters
    odd_margin: Literal["down", "to_even"]  # how transformers, and torchvision, halve one

    def __call__(self, image: Image.Image, size: int) -> Image.Image:
        short = int(size / self.kept + 1e-6)
        edges = []
        for side in image.size:
            resized = short if self.squeezed else short * side // min(image.size)
            margin = (resized - size) / 2
            start = int(margin) if self.odd_margin == "down" else round(margin)
            edges.append((start * side / resized, (start + size) * side / resized))
        (left, right), (top, bottom) = edges
        # Only what is kept is resized, so a long strip takes no more memory than a square.
        box = left, top, right, bottom
        return image.resize((size, size), Image.Resampling[self.resample.upper()], box)

    def of_arrays(self, pixels: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
        """For images shaped (examples, channels, height, width)."""
        return np.array([[self(Image.fromarray(c), size) for c in image] for image in pixels])


def framing_of(backbone: Backbone) -> Framing | None:
    """None: the whole picture, squeezed to a square."""
    pinned = backbone.pinned.pipeline.get("framing")
    return Framing(**pinned) if pinned else None
