"""What a transformers image processor does, found by running it: each has settings of its own."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from dgbench.harness.core.settings import Settings
from dgbench.harness.readers.images.framing import Framing

OBLONG = (96, 64)
CONVNEXT_SQUEEZES_FROM = 384  # px


class Colours(Settings):
    """Pixels in [0, 1] become (x - mean) / std, and then perhaps blue, green and red."""

    mean: list[float]
    std: list[float]
    bgr: bool = False

    def is_like(self, other: "Colours") -> bool:
        own, others = (torch.tensor([*c.mean, *c.std]) for c in (self, other))
        return self.bgr == other.bgr and torch.allclose(own, others, atol=1e-4)


def measure_colours(processor: Any) -> Colours:
    def centre(colour: str) -> Tensor:
        pixels = _processed(processor, colour)
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2].double()

    black, white, red = map(centre, ("black", "white", "red"))
    if bgr := bool((red - black).abs().argmax() == 2):
        black, white = black.flip(0), white.flip(0)
    # Rounded, as they go into ids and the last bits may differ between machines.
    mean, std = ((v / (white - black)).round(decimals=5).tolist() for v in (-black, 1))
    return Colours(mean=mean, std=std, bgr=bgr)


def measure_framing(processor: Any) -> Framing:
    kept, squeezed = 1.0, True
    height, width = _processed(processor).shape[1:]
    if height == width:  # any other keeps the whole picture
        short, long = _processed(processor, do_center_crop=False).shape[1:]
        if type(processor).__name__.startswith("ConvNext") and height < CONVNEXT_SQUEEZES_FROM:
            kept, squeezed = processor.crop_pct, False  # it crops as it resizes
        else:
            kept, squeezed = height / short, short == long
    resample = Image.Resampling(processor.resample).name.lower()
    return Framing(kept=min(kept, 1.0), squeezed=squeezed, resample=resample, odd_margin="down")


def _processed(processor: Any, colour: str = "black", **options: bool) -> Tensor:
    image = Image.new("RGB", OBLONG, colour)
    pixels: Tensor = processor(image, return_tensors="pt", **options)["pixel_values"][0]
    return pixels
