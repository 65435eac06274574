"""New images, decoded and checked as the training images were."""

import logging
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from dgbench.harness.core.activities import counted
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.inputs.modality import MODEL_FILE, NewInputs, Request
from dgbench.harness.readers.images.decoding import UnreadableImage, read_image, value_span
from dgbench.harness.readers.images.embedded import image_columns, unpack_images
from dgbench.harness.readers.images.folders import find_images, path_text
from dgbench.harness.readers.images.framing import framing_of
from dgbench.harness.readers.images.pixel_ranges import Span, range_doubt, range_problem
from dgbench.harness.readers.tables.files import PARQUET
from dgbench.harness.readers.tables.format import some

LUMA = (0.299, 0.587, 0.114)
USUAL_COLUMN = "image"
FEW = 10  # so few images may all be dark by nature

log = logging.getLogger("dgbench")


def named_images(inputs: NewInputs, scratch: Path) -> list[tuple[Any, Path]]:
    if isinstance(inputs, pd.DataFrame):
        raise InputError("The model takes images. Give a list, such as the DataFrame's paths.")
    if isinstance(inputs, Path):
        return _at_path(inputs, scratch)
    if isinstance(inputs, str):
        inputs = [line for line in sys.stdin.read().splitlines() if line.strip()]
    elif _is_one_image(getattr(inputs, "shape", ())):
        inputs = [inputs]  # or each row of its pixels would get a label
    images: list[tuple[Any, Path]] = []
    for place, item in enumerate(inputs):
        if isinstance(item, str | Path):
            images.append((str(item), Path(item).expanduser()))
            continue
        try:
            image = item if isinstance(item, Image.Image) else Image.fromarray(np.asarray(item))
        except TypeError as error:
            raise InputError(
                f"Input {place} is no image ({error}). Give paths, PIL images, or uint8 arrays "
                "shaped (height, width) or (height, width, 3)."
            ) from error
        format = "tiff" if image.mode in ("F", "I", "CMYK") else "png"
        image.save(file := scratch / str(place), format, exif=image.getexif())
        images.append((place, file))
    if not images:
        raise InputError("There is nothing to label. Give at least one image.")
    return images


def _is_one_image(shape: Sequence[int]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)


def _at_path(source: Path, scratch: Path) -> list[tuple[str, Path]]:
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
    return [(f"{path_text(table.name)}, row {n}", folder / name) for n, name in enumerate(names, 1)]


def image_batches(
    request: Request, images: list[tuple[str, Path]], batches: Sequence[Indices]
) -> Iterator[NDArray[np.uint8]]:
    """Raises once it has tried them all, if any cannot be read."""
    card = request.card
    channels, size, _ = card.preprocessing["stored"]
    if framing := framing_of(request.family.backbone):
        size = min(card.shape[1:])
    given = card.preprocessing.get("pixel_range")
    pixel_range, unreadable = given and (given[0], given[1]), []
    spans: list[Span] = []
    for batch in counted(batches, "batches of images labelled"):
        pixels = []
        for name, path in (images[place] for place in batch):
            try:
                rgb = read_image(path, size, pixel_range, frame=framing)
                pixels.append(rgb if channels > 1 else np.tensordot([LUMA], rgb, 1).round())
                spans += filter(None, [value_span(path.read_bytes())])
            except UnreadableImage as error:
                unreadable.append(f"  {name}: {error.reason}")
        if not unreadable:
            yield np.array(pixels, np.uint8)
    if unreadable:
        raise InputError("\n".join(["Unreadable images to repair or remove:", *unreadable]))
    problem = range_problem(spans, pixel_range)
    place = f"It goes under `preprocessing` in {MODEL_FILE}."
    if problem and len(spans) > max(FEW, len(images) / 10):
        raise InputError(f"{problem} {place}")
    if spans and (doubt := problem or range_doubt(spans, pixel_range)):
        log.warning("%s %s", doubt, place)
