"""Rotated MNIST, Fashion-MNIST and digits: each source shows the objects at its own angle."""

import functools
import math
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, model_validator

from dgbench.datasets.idx import FASHION_MNIST, IdxPictures, Pictures
from dgbench.harness.core import Examples, ImageArray, InputError, register_dataset, setting
from dgbench.harness.core.dataset import Targets, data_folder
from dgbench.harness.core.generated import GeneratedDataset, Split
from dgbench.harness.core.hashing import random_stream
from dgbench.harness.core.matches import Indices

USUAL_ANGLES = ["0", "15", "30", "45", "60", "75", "90"]
CLASSES = 10

Share = Annotated[float, Field(ge=0, le=1)]
SharePerClass = Annotated[list[Share], Field(min_length=CLASSES, max_length=CLASSES)]


class Rotated(GeneratedDataset):
    """A domain's name is its angle in degrees, anticlockwise."""

    sources: list[str] | None = setting(["30", "45", "60"])
    targets: Targets = setting(["0", "90"])
    objects: int = setting(2000, ge=5)  # for training; a fifth as many again validate
    # The share of each source's objects that the other sources show too. The rest are its own.
    shared_objects: Share = setting(1.0)
    image_size: int | None = setting(None, ge=8, le=1024)  # None: as drawn
    # By angle, the share of examples kept: one number for the classes 0 to 4, or one per class.
    skew: dict[str, Share | SharePerClass] = setting({})

    def pictures(self) -> Pictures:
        raise NotImplementedError

    def domains(self) -> list[str]:
        targets = self.targets if isinstance(self.targets, list) else []
        named = {*(self.sources or USUAL_ANGLES), *(self.validation_domains or []), *targets}
        return sorted(named, key=_degrees)

    def content_digest(self) -> str:
        return self.pictures().digest

    def load(self, seed: int) -> Examples:
        pictures = self.pictures()
        tables, pixels = [], []
        for (domain, split), drawn in self._draw_objects(pictures, seed).items():
            shown = drawn[self._kept(domain, pictures.labels[drawn])]
            columns = {"label": pictures.labels[shown], "object": shown}
            tables.append(pd.DataFrame({"domain": domain, "split": split, **columns}))
            pixels.append(rotate(pictures.pixels[shown], _degrees(domain)))
        size = None if self.image_size == pictures.pixels.shape[-1] else self.image_size
        images = ImageArray(np.concatenate(pixels)[:, None], size)
        return Examples(pd.concat(tables, ignore_index=True), images)

    def _draw_objects(self, pictures: Pictures, seed: int) -> dict[tuple[str, Split], Indices]:
        """Targets show the test file's objects or, with no such file, those left over."""
        rng = random_stream(seed, "objects")
        order = rng.permutation(pictures.n_train)
        others = pictures.n_train + rng.permutation(len(pictures.labels) - pictures.n_train)
        spare = pictures.n_train if len(others) else pictures.n_train - 100
        parts = self.parts()
        sources = [domain for domain, split in parts if split == "train"]
        most = int(spare * 5 // 6 / (1 + (1 - self.shared_objects) * max(len(sources) - 1, 0)))
        if self.objects > most:
            raise InputError(
                f"`objects` is {self.objects}, but validation and the targets need other objects. "
                f"Give at most {most}{', or raise `shared_objects`' * (self.shared_objects < 1)}."
            )
        train, validation, rest = np.split(order, [self.objects, self.objects * 6 // 5])
        first: dict[Split, Indices] = {"train": train, "validation": validation}
        drawn = {}
        for domain, split in parts:
            if split in first and domain in sources[1:]:
                size = len(first[split])
                shared = round(self.shared_objects * size)
                own, rest = np.split(rest, [size - shared])
                drawn[domain, split] = np.concatenate([first[split][:shared], own])
        first["test"] = (others if len(others) else rest)[: self.objects]
        return {
            (domain, split): drawn.get((domain, split), first[split]) for domain, split in parts
        }

    def _kept(self, domain: str, labels: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """The first of each class, so that a thinner domain's objects are in every fuller one."""
        share = self.skew.get(domain, 1.0)
        shares = share if isinstance(share, list) else [share] * 5 + [1.0] * 5
        kept = np.ones(len(labels), bool)
        for label, part in enumerate(shares):
            members = np.flatnonzero(labels == label)
            kept[members[round(part * len(members)) :]] = False
        return kept

    @model_validator(mode="after")
    def _names_are_distinct_angles(self) -> Self:
        seen: dict[float, str] = {}
        for name in self.domains():
            if (twin := seen.setdefault(_degrees(name) % 360, name)) != name:
                raise ValueError(f"'{twin}' and '{name}' are the same angle; keep one")
        if strangers := [name for name in self.skew if name not in self.domains()]:
            raise ValueError(f"`skew` names {', '.join(strangers)}: not a source or a target")
        return self


@register_dataset("rotated_mnist")
class RotatedMnist(IdxPictures, Rotated):
    """MNIST's digits, with one angle for each domain."""


@register_dataset("rotated_fashion")
class RotatedFashion(IdxPictures, Rotated):
    """Fashion-MNIST's clothes, with one angle for each domain."""

    source = FASHION_MNIST
    root: Path = Field(default_factory=lambda: data_folder("fashion_mnist"))
    objects: int = setting(10_000, ge=5)


@register_dataset("rotated_digits")
class RotatedDigits(Rotated):
    """scikit-learn's bundled digits, with one angle for each domain. Needs no download."""

    objects: int = setting(1000, ge=5)

    def pictures(self) -> Pictures:
        return _digits()


def rotate(images: NDArray[np.uint8], degrees: float) -> NDArray[np.uint8]:
    """Square images turned anticlockwise about their centres, bilinearly, with black corners."""
    n, side, _ = images.shape
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    centre = (side - 1) / 2
    down, right = np.indices((side, side)).reshape(2, -1) - centre
    # Where each pixel comes from, within a black frame that stands for all that is outside.
    y = np.clip(centre + 1 + cos * down + sin * right, 0, side + 1)
    x = np.clip(centre + 1 - sin * down + cos * right, 0, side + 1)
    framed = np.pad(images.transpose(1, 2, 0), ((1, 2), (1, 2), (0, 0)))
    turned = np.zeros((side * side, n), np.float32)
    for row in (y.astype(int), y.astype(int) + 1):
        for column in (x.astype(int), x.astype(int) + 1):
            weight = (1 - abs(y - row)) * (1 - abs(x - column))
            turned += weight.astype(np.float32)[:, None] * framed[row, column]
    return np.ascontiguousarray(np.rint(turned).astype(np.uint8).T).reshape(images.shape)


def _degrees(name: str) -> float:
    try:
        degrees = float(name)
    except ValueError:
        degrees = math.nan
    if not math.isfinite(degrees):
        raise ValueError(f"a domain here is an angle in degrees, such as 45, not '{name}'")
    return degrees


@functools.cache
def _digits() -> Pictures:
    from sklearn.datasets import load_digits

    digits = load_digits()
    small = np.rint(digits.images * 255 / 16).astype(np.uint8)
    # At 8 pixels a turn would leave little of a digit.
    pixels = [Image.fromarray(image).resize((16, 16), Image.Resampling.BILINEAR) for image in small]
    labels = digits.target.astype(np.uint8)
    return Pictures(np.stack([np.asarray(image) for image in pixels]), labels, len(labels))
