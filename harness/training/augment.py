"""Random changes to a batch of images, with a draw of its own for each image."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dgbench.harness.core.settings import Augmentation
from dgbench.harness.data.inputs.new_images import LUMA
from dgbench.harness.training.devices import send

WIDEST_CROP = 4 / 3  # its width over its height, or the reverse
# The second view of an image in a study that has no augmentation of its own.
FALLBACK_VIEW = Augmentation(crop=0.7, flip=True, jitter=0.3, greyscale=0.1)


def augment(images: Tensor, settings: Augmentation, generator: torch.Generator) -> Tensor:
    """Crop, flip, jitter and grey out float images in [0, 1], shaped (n, 1 or 3, height, width).

    The draws are made on the CPU, so a seed gives the same ones on every device.
    """
    if settings.crop < 1:
        images = _crop(images, settings, torch.rand(5, len(images), generator=generator))
    elif settings.flip:
        flipped = torch.rand(len(images), 1, 1, 1, generator=generator) < 0.5
        images = torch.where(send(flipped, images.device), images.flip(3), images)
    if settings.jitter or settings.greyscale:
        images = _recolour(images, settings, torch.rand(5, len(images), 1, 1, generator=generator))
    return images


def _crop(images: Tensor, settings: Augmentation, draws: Tensor) -> Tensor:
    """Crops and flips in one resampling."""
    area = settings.crop + (1 - settings.crop) * draws[0]
    # Drawn among the shapes that fit, so that no draw has to be made again.
    aspect = ((2 * draws[1] - 1) * (-area.log()).clamp(max=math.log(WIDEST_CROP))).exp()
    sides = torch.stack([area * aspect, area / aspect], dim=1).sqrt()
    centres = (2 * draws[2:4].T - 1) * (1 - sides)
    if settings.flip:
        sides[:, 0] *= torch.where(draws[4] < 0.5, -1, 1)
    sides, centres = _send(torch.stack([sides, centres]), images)

    def positions(axis: int, count: int) -> Tensor:
        steps = (2 * torch.arange(count, device=images.device) + 1) / count - 1
        return torch.addcmul(centres[:, axis, None], sides[:, axis, None], steps)

    n, _, height, width = images.shape
    grid = images.new_empty(n, height, width, 2)
    grid[..., 0] = positions(0, width)[:, None, :]
    grid[..., 1] = positions(1, height)[:, :, None]
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)


def _recolour(images: Tensor, settings: Augmentation, draws: Tensor) -> Tensor:
    """Every colour change is linear, so together they are one matrix and an offset per image."""
    brightness, contrast, saturation, hue = 1 + settings.jitter * (2 * draws[:4] - 1)
    if images.shape[1] == 1:
        luma = torch.ones(1)
        mix = brightness * contrast
    else:
        luma = torch.tensor(LUMA)
        to_grey = luma.expand(3, 3)
        mix = _hue_turn(hue - 1) @ (saturation * torch.eye(3) + (1 - saturation) * to_grey)
        mix = torch.where(draws[4] < settings.greyscale, to_grey @ mix, mix)
        mix = brightness * contrast * mix
    pixels = images.flatten(2)
    offset = _send(brightness * (1 - contrast) * luma, images) @ pixels.mean(2, keepdim=True)
    return torch.baddbmm(offset, _send(mix, images), pixels).clamp_(0, 1).view(images.shape)


def _hue_turn(turns: Tensor) -> Tensor:
    """Rotations about the grey axis: a third of a turn takes red to green."""
    angle = 2 * math.pi * turns
    cross = torch.tensor([[0.0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    return angle.cos() * torch.eye(3) + angle.sin() * cross + (1 - angle.cos()) / 3


def _send(values: Tensor, images: Tensor) -> Tensor:
    return send(values.to(images.dtype), images.device)
