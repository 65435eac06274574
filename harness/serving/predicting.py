"""Labels new inputs. Those in memory are written out first, so that one reader checks them all."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.standalone import exported_backbone
from dgbench.harness.core.batch_mean import joint_batches
from dgbench.harness.core.dataset import Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.encoding import RowEncoder
from dgbench.harness.planning import hardware
from dgbench.harness.readers.tables.format import column_key
from dgbench.harness.serving.model import Description, Model, load_model
from dgbench.harness.serving.new_images import image_batches, named_images
from dgbench.harness.serving.new_tables import read_rows, read_texts
from dgbench.harness.training.devices import device_for, torch_switches
from dgbench.harness.training.inputs import chunk_size, one_hot

NewInputs: TypeAlias = str | Path | pd.DataFrame | Iterable[Any]

STANDARD_INPUT = "-"
BATCH = 64  # of images or texts

log = logging.getLogger("dgbench")


@dataclass(frozen=True)
class NamedBatches:
    names: Sequence[Any]
    batches: Callable[[Sequence[Indices]], Iterable[Tensor]]  # the inputs at these places
    ids: dict[str, Any] = field(default_factory=dict)


def predict(
    model_folder: str | Path,
    inputs: NewInputs | Image.Image,
    *,
    id_column: str | None = None,
    plugins: Iterable[str | Path] = (),
) -> pd.DataFrame:
    """One row per input: `input`, the predicted `label`, `p(CLASS)` for every class, and any id.

    `inputs` is an image or a table, as the model takes, or a folder of them; a DataFrame; a list
    of texts, pairs of texts or images; or "-" for standard input.
    """
    if isinstance(inputs, Image.Image):
        inputs = [inputs]
    elif isinstance(inputs, str | os.PathLike) and inputs != STANDARD_INPUT:
        inputs = Path(inputs).expanduser()
        if not inputs.exists():
            raise InputError(f"There is no file or folder {inputs}.")
    model = load_model(model_folder, plugins=plugins)
    card = model.description
    with tempfile.TemporaryDirectory() as scratch:
        try:
            if card.kind != "images":
                read = _tables(card, Path(model_folder), inputs, id_column, Path(scratch))
            elif id_column:
                raise InputError("An id column is for tables. Images are named by their paths.")
            else:
                images = _images(inputs, Path(scratch))
                names = [name for name, _ in images]
                read = NamedBatches(names, partial(image_batches, card, images))
            answers = _answers(model, read)
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}/", "")) from error
    if taken := read.ids.keys() & {"input", *answers}:
        raise InputError(
            f"The output has a column '{min(taken)}' of its own. Rename the id column."
        )
    return pd.DataFrame({"input": read.names, **answers, **read.ids})


def _places(card: Description, count: int) -> list[Indices]:
    """Which inputs go through the network together."""
    if card.joint_batch is None:
        size = chunk_size("rows", card.shape, on_gpu=False) if card.kind == "rows" else BATCH
        return np.split(np.arange(count), range(size, count, size))
    log.warning(
        "This model predicts from a batch. The inputs are taken as one domain, in shuffled batches "
        "of up to %d, so each label depends on the other inputs. Give one domain at a time%s.",
        card.joint_batch,
        f", and more inputs than {count}" if 2 * count < card.joint_batch else "",
    )
    return joint_batches(np.zeros(count, np.int64), card.joint_batch)


def _answers(model: Model, read: NamedBatches) -> dict[str, Any]:
    places = _places(model.description, len(read.names))
    device = device_for(hardware.usable_gpus())
    model.to(device)
    with torch_switches(torch.get_num_threads()), torch.no_grad():
        outputs = torch.cat([model(batch.to(device)).cpu() for batch in read.batches(places)])
    outputs = outputs[np.argsort(np.concatenate(places))]
    if not model.classes:
        return {"label": outputs.numpy()}
    chances = dict(zip(model.classes, outputs.softmax(1).numpy().T, strict=True))
    labels = [model.classes[place] for place in outputs.argmax(1).tolist()]
    return {"label": labels, **{f"p({name})": chances[name] for name in natural_order(chances)}}


def _images(inputs: NewInputs, scratch: Path) -> list[tuple[Any, Path]]:
    if isinstance(inputs, pd.DataFrame):
        raise InputError("The model takes images. Give a list, such as the DataFrame's paths.")
    if isinstance(inputs, Path):
        return named_images(inputs, scratch)
    if isinstance(inputs, str):
        inputs = [line for line in sys.stdin.read().splitlines() if line.strip()]
    elif isinstance(inputs, np.ndarray | Tensor) and _is_one_image(inputs.shape):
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


def _tables(
    card: Description, folder: Path, inputs: NewInputs, id_column: str | None, scratch: Path
) -> NamedBatches:
    if isinstance(inputs, str):
        (inputs := scratch / "standard input").write_bytes(sys.stdin.buffer.read())
    if isinstance(inputs, Path):
        return _table_file(card, folder, inputs, id_column)

    if isinstance(inputs, np.ndarray) and card.kind == "rows" and inputs.dtype != object:
        np.save(file := scratch / "inputs.npy", inputs, allow_pickle=False)
        return replace(_table_file(card, folder, file, id_column), names=range(len(inputs)))
    frame = inputs if isinstance(inputs, pd.DataFrame) else _texts_as_frame(card, inputs)
    if not len(frame):
        raise InputError("There is nothing to label. Give at least one row.")
    _as_stored(frame).to_parquet(file := scratch / "inputs.parquet", index=False)
    read = _table_file(card, folder, file, id_column)
    # Not as text, so that the labels can be joined to the frame on its own ids.
    own = {column_key(str(name)): cells.array for name, cells in frame.items()}
    ids = {name: own.get(column_key(name), as_text) for name, as_text in read.ids.items()}
    return NamedBatches(frame.index.tolist(), read.batches, ids)


def _table_file(
    card: Description, folder: Path, source: Path, id_column: str | None
) -> NamedBatches:
    if card.kind == "rows":
        table = read_rows(card, source, id_column)
        encoder = RowEncoder.model_validate(card.preprocessing["encoder"])
        rows = torch.from_numpy(encoder.stored(table.frame))
        widen = one_hot(encoder, rows.device) or (lambda batch: batch)
        return NamedBatches(
            table.names, lambda places: (widen(rows[at]) for at in places), table.ids
        )
    table = read_texts(card, source, id_column)
    family = family_of(exported_backbone(card.backbone, "text", folder), "text")

    def tokens(at: Indices) -> Tensor:
        texts = Texts(table.frame.iloc[at], card.preprocessing["max_tokens"])
        batch = torch.tensor(family.tokenize(texts))
        return batch[:, :, : batch[:, 1].sum(1).max().clamp(min=1)]

    return NamedBatches(table.names, lambda places: map(tokens, places), table.ids)


def _texts_as_frame(card: Description, inputs: Iterable[Any]) -> pd.DataFrame:
    if card.kind != "text":
        raise InputError("The model takes a table. Give a DataFrame with its columns, or a file.")
    names = card.preprocessing["columns"]
    rows = [item if isinstance(item, list | tuple) else [item] for item in inputs]
    if any(len(row) != len(names) for row in rows):
        raise InputError(f"The model takes {' and '.join(names)} for each input. Give just that.")
    return pd.DataFrame(rows, inputs.index if isinstance(inputs, pd.Series) else None, names)


def _as_stored(frame: pd.DataFrame) -> pd.DataFrame:
    """Parquet wants one type in a column, and the reader parses text as it does a file's."""

    def cell(value: Any) -> Any:
        return value if isinstance(value, list | np.ndarray) else str(value)

    stored = frame.rename(columns=str)
    if not stored.columns.is_unique:
        raise InputError("The DataFrame has two columns of one name. Rename one.")
    mixed = [name for name, cells in stored.items() if cells.dtype == object]
    return stored.assign(
        **{str(name): stored[name].map(cell, na_action="ignore") for name in mixed}
    )
