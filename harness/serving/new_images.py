"""New images, decoded and checked as the training images were."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dgbench.harness.backbones.framing import framing_of
from dgbench.harness.core.activities import counted
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.readers.images.decoding import UnreadableImage, read_image, value_span
from dgbench.harness.readers.images.embedded import image_columns, unpack_images
from dgbench.harness.readers.images.folders import find_images, printable
from dgbench.harness.readers.images.pixel_ranges import Span, range_doubt, range_problem
from dgbench.harness.readers.tables.files import PARQUET
from dgbench.harness.readers.tables.format import some
from dgbench.harness.serving.model import DESCRIPTION, Description
from dgbench.harness.training.augment import LUMA
from dgbench.harness.training.inputs import as_network_images

USUAL_COLUMN = "image"
FEW = 10  # so few images may all be dark by nature

log = logging.getLogger("dgbench")


def named_images(source: Path, scratch: Path) -> list[tuple[str, Path]]:
    """Those in a Parquet file are named by their rows, and are unpacked in `scratch`."""
    if source.suffix.lower() in PARQUET and source.is_file():
        return _embedded(source, scratch)
    if not source.is_dir():
        return [(source.name, source)]
    if paths := find_images(source):
        return [(path.relative_to(source).as_posix(), path) for path in paths]
    if tables := sorted(f for f in source.glob("[!.]*") if f.suffix.lower() in PARQUET):
        return [image for f in tables for image in _embedded(f, scratch / f.name)]
    raise InputError(f"The model takes images, and {source} holds none.")


def _embedded(table: Path, folder: Path) -> list[tuple[str, Path]]:
    found = image_columns(table)
    column = found[0] if len(found) == 1 else USUAL_COLUMN
    if column not in found:
        raise InputError(
            f"The model takes one image a row, and {table} has "
            + (f"several ({some(found)}). Call one '{USUAL_COLUMN}'." if found else "none.")
        )
    if not (names := unpack_images(table, column, folder)):
        raise InputError(f"{table} has no rows.")
    return [(f"{printable(table.name)}, row {n}", folder / name) for n, name in enumerate(names, 1)]


def image_batches(
    card: Description, images: list[tuple[str, Path]], batches: Sequence[Indices]
) -> Iterator[Tensor]:
    """Raises once it has tried them all, if any cannot be read."""
    channels, size, _ = card.preprocessing["stored"]
    if framing := framing_of(card.backbone):
        size = min(card.shape[1:])
    given = card.preprocessing.get("pixel_range")
    pixel_range, unreadable = given and (given[0], given[1]), []
    spans: list[Span] = []
    for batch in counted(batches, "batches of images labelled"):
        pixels = []
        for name, path in (images[place] for place in batch):
            try:
                rgb = read_image(path, size, pixel_range, frame=framing)
                pixels.append(_with_channels(rgb, channels))
                spans += filter(None, [value_span(path.read_bytes())])
            except UnreadableImage as error:
                unreadable.append(f"  {name}: {error.reason}")
        if not unreadable:
            yield as_network_images(torch.from_numpy(np.stack(pixels)), card.shape)
    if unreadable:
        raise InputError("\n".join(["Unreadable images to repair or remove:", *unreadable]))
    problem, place = (
        range_problem(spans, pixel_range),
        f"It goes under `preprocessing` in {DESCRIPTION}.",
    )
    if problem and len(spans) > max(FEW, len(images) / 10):
        raise InputError(f"{problem} {place}")
    if spans and (doubt := problem or range_doubt(spans, pixel_range)):
        log.warning("%s %s", doubt, place)


def _with_channels(rgb: NDArray[np.uint8], channels: int) -> NDArray[np.uint8]:
    if channels > 1:
        return rgb[:channels]
    grey: NDArray[np.uint8] = np.tensordot([LUMA], rgb, 1).round().astype(np.uint8)
    return grey
