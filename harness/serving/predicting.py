"""Labels new inputs with an exported model."""

import logging
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from dgbench.harness.backbones.families import family_of
from dgbench.harness.backbones.standalone import exported_backbone
from dgbench.harness.core.batch_mean import joint_batches
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.names import natural_order
from dgbench.harness.data.inputs.kinds import BY_KIND
from dgbench.harness.data.inputs.modality import NamedBatches, NewInputs, Request
from dgbench.harness.planning import hardware
from dgbench.harness.serving.input_check.checking import MARK, check
from dgbench.harness.serving.input_check.observing import Observed, observing
from dgbench.harness.serving.model import Description, Model, load_model
from dgbench.harness.training.devices import device_for, torch_switches

STANDARD_INPUT = "-"

log = logging.getLogger("dgbench")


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

    If they are unlike the training inputs, it logs how, and the column `unusual` marks those rows.
    """
    if isinstance(inputs, Image.Image):
        inputs = [inputs]
    elif isinstance(inputs, str | os.PathLike) and inputs != STANDARD_INPUT:
        inputs = Path(inputs).expanduser()
        if not inputs.exists():
            raise InputError(f"There is no file or folder {inputs}.")
    read, answers, seen = run_model(model_folder, inputs, id_column, plugins)
    if taken := read.ids.keys() & {"input", MARK, *answers}:
        raise InputError(
            f"The output has a column '{min(taken)}' of its own. Rename the id column."
        )
    return pd.DataFrame({"input": read.names, **answers, **read.ids, **check(seen)})


def run_model(
    model_folder: str | Path,
    inputs: NewInputs,
    id_column: str | None = None,
    plugins: Iterable[str | Path] = (),
) -> tuple[NamedBatches, dict[str, Any], Observed]:
    model = load_model(model_folder, plugins=plugins)
    card = model.description
    family = family_of(exported_backbone(card.backbone, card.kind, Path(model_folder)), card.kind)
    with tempfile.TemporaryDirectory() as scratch:
        try:
            request = Request(card, family, inputs, id_column, Path(scratch))
            read = BY_KIND[card.kind].read_new(request)
            return read, *_answers(model, read)
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}/", "")) from error


def _places(card: Description, count: int, size: int) -> list[Indices]:
    """Which inputs go through the network together."""
    if card.joint_batch is None:
        return np.split(np.arange(count), range(size, count, size))
    log.warning(
        "This model predicts from a batch. The inputs are taken as one domain, in shuffled batches "
        "of up to %d, so each label depends on the other inputs. Give one domain at a time%s.",
        card.joint_batch,
        f", and more inputs than {count}" if 2 * count < card.joint_batch else "",
    )
    return joint_batches(np.zeros(count, np.int64), card.joint_batch)


def _answers(model: Model, read: NamedBatches) -> tuple[dict[str, Any], Observed]:
    card, device = model.description, device_for(hardware.usable_gpus())
    places = _places(card, len(read.names), read.batch_size)
    convert = BY_KIND[card.kind].converter(card.shape, card.preprocessing, torch.device("cpu"))
    batches = (convert(torch.from_numpy(stored)) for stored in read.batches(places))
    model.to(device)
    watching = observing(model, read.frame, np.concatenate(places))
    with torch_switches(torch.get_num_threads()), torch.no_grad(), watching as seen:
        outputs = torch.cat([model(batch.to(device)).cpu() for batch in batches])
    outputs = outputs[np.argsort(seen.order)]
    if not model.classes:
        return {"label": outputs.numpy()}, seen
    chances = dict(zip(model.classes, outputs.softmax(1).numpy().T, strict=True))
    labels = [model.classes[place] for place in outputs.argmax(1).tolist()]
    columns = {f"p({name})": chances[name] for name in natural_order(chances)}
    return {"label": labels, **columns}, seen
