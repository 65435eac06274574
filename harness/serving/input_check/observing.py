"""What the check sees of some inputs, in the same way on exporting and on predicting."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.cache.features import Vectors
from dgbench.harness.data.encoding import CategoricalColumn, NumericColumn, RowEncoder
from dgbench.harness.data.plain_features import of_images, of_texts, overall
from dgbench.harness.serving.model import Description, Model

BACKBONE, PIXELS, WORDS = "backbone features", "pixels", "words"  # as messages name them
TEXTS_AT_ONCE = 10_000

Tabular = NumericColumn | CategoricalColumn


@dataclass
class Observed:
    card: Description
    frame: pd.DataFrame | None  # a table's or a text's columns, as they were read
    order: Indices  # in which the inputs went through the model
    batches: dict[str, list[Vectors]] = field(default_factory=dict)

    def features(self) -> Iterator[tuple[str, Iterator[Vectors], Indices]]:
        """Each kind's name, its batches, and the inputs that they hold."""
        for name, batches in self.batches.items():
            if sum(map(len, batches)) == len(self.order):  # a method's own network may differ
                yield name, iter(batches), self.order
        texts = [name for name, column in columns_of(self.card).items() if column is None]
        if texts and (frame := self.frame) is not None:
            starts = range(0, len(frame), TEXTS_AT_ONCE)
            words = (of_texts(frame[texts].iloc[at : at + TEXTS_AT_ONCE]) for at in starts)
            yield WORDS, words, np.arange(len(frame))


def columns_of(card: ModelCard) -> dict[str, Tabular | None]:
    """By name. None stands for a text."""
    if "encoder" not in card.preprocessing:
        return dict.fromkeys(card.preprocessing.get("columns", ()))
    columns = RowEncoder.model_validate(card.preprocessing["encoder"]).columns
    return {column.name: None if column.kind == "text" else column for column in columns}


@contextmanager
def observing(model: Model, frame: pd.DataFrame | None, order: Indices) -> Iterator[Observed]:
    seen = Observed(card := model.description, frame, order)

    def keep_features(module: nn.Module, inputs: Any, features: Tensor) -> None:
        seen.batches.setdefault(BACKBONE, []).append(features.flatten(1).float().cpu().numpy())

    def keep_pixels(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        images = (255 * inputs[0]).round().byte().cpu().numpy()
        for name, vectors in {PIXELS: (plain := of_images(images)), **overall(plain)}.items():
            seen.batches.setdefault(name, []).append(vectors)

    with ExitStack() as hooks:
        if card.kind == "images":
            hooks.enter_context(model.register_forward_pre_hook(keep_pixels))
        # Features that depend on the rest of their batch say nothing of one input.
        if card.kind != "rows" and (card.backbone.frozen or card.joint_batch is None):
            trunk = model.trunk if card.backbone.frozen else model.network.features
            hooks.enter_context(trunk.register_forward_hook(keep_features))
        yield seen
