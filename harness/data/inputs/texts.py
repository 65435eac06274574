"""Texts, or pairs of texts."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import Texts
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.digests import frame_digest
from dgbench.harness.data.duplicates.exact import Hashes, cell_hashes
from dgbench.harness.data.duplicates.texts import first_words, near_texts
from dgbench.harness.data.encoding import RawRows
from dgbench.harness.data.inputs.frames import FrameInputs, read_columns, text_frame
from dgbench.harness.data.inputs.modality import Encoded, Freezable, NamedBatches, Request
from dgbench.harness.data.plain_features import of_texts

SPREAD, LONGEST = 1000, 100  # texts among which the hardest are looked for
CHARACTERS_A_TOKEN = 4


class TextInputs(FrameInputs[Texts], Freezable[Texts]):
    kind = Texts.kind
    plain_by = "their words, script and length"
    to_check = (
        "that it is a text encoder, that its tokenizer is its own, and that it takes the "
        "dataset's max_tokens"
    )

    def contract_problem(self) -> str | None:
        if problem := super().contract_problem():
            return problem
        if (width := self.inputs.frame.shape[1]) not in (1, 2):
            return f"`frame` must have one or two columns of text, not {width}"
        return None

    def identity(self) -> list[Any]:
        return [self.inputs.max_tokens, frame_digest(self.inputs.frame)]

    @property
    def cells(self) -> Hashes:
        return cell_hashes(first_words(self.inputs.frame))

    def near_copies(self, rows: Indices, domains: Indices) -> Iterator[Indices]:
        yield near_texts(self.inputs.frame, rows)

    @property
    def has_texts(self) -> bool:
        return True

    @property
    def are_pairs(self) -> bool:
        return self.inputs.frame.shape[1] == 2

    def footprint(self) -> tuple[list[int], float]:
        sample, size = self.sample_and_bytes()
        tokens = int(np.quantile(self.select(sample).lengths(), 0.9)) // CHARACTERS_A_TOKEN + 2
        shape = [3, min(self.inputs.max_tokens, tokens)]
        return shape, size + 4 * len(self) * math.prod(shape)

    def hardest_batch(self, train: Indices, family: BackboneFamily) -> NDArray[Any]:
        """The text with the most tokens, and the one with the highest token id."""
        by_length = np.argsort(self.lengths())
        sample = np.union1d(by_length[:: len(self) // SPREAD + 1], by_length[-LONGEST:])
        tokens = family.tokenize(self.take(sample))
        return tokens[[tokens[:, 1].sum(1).argmax(), tokens[:, 0].max(1).argmax()]]

    def encode(self, train: Indices, family: BackboneFamily, raw: RawRows, threads: int) -> Encoded:
        tokens = family.tokenize(self.inputs)
        lengths = tokens[:, 1].sum(axis=1)
        return Encoded(
            shape=list(tokens.shape[1:]),
            gather=lambda index: tokens[index, :, : lengths[index].max()],
            preprocessing=self.preprocessing,
        )

    @classmethod
    def chunk_size(cls, shape: Sequence[int], on_gpu: bool) -> int:
        return 64

    @property
    def shape(self) -> list[int]:
        return [3, self.inputs.max_tokens]

    @property
    def preprocessing(self) -> dict[str, Any]:
        return {
            "columns": list(self.inputs.frame.columns),
            "max_tokens": self.inputs.max_tokens,
            "read_options": self.inputs.read_options,
        }

    def contents(self) -> Iterable[bytes]:
        return (json.dumps(texts).encode() for texts in zip(*self._columns(), strict=True))

    def plain_features(self, rows: Indices) -> NDArray[np.float32]:
        return of_texts(self.inputs.frame.iloc[rows])

    def lengths(self) -> Indices:
        return np.asarray(sum(texts.str.len().to_numpy(np.int64) for texts in self._columns()))

    def for_frozen(self, family: BackboneFamily, threads: int) -> NDArray[Any]:
        return np.array(family.tokenize(self.inputs))

    @classmethod
    def read_file(cls, request: Request, source: Path) -> NamedBatches:
        saved = request.card.preprocessing
        kinds = dict.fromkeys(saved["columns"], "text")
        table = read_columns(request.card, source, kinds, request.id_column)

        def tokens(at: Indices) -> NDArray[np.int32]:
            batch = request.family.tokenize(Texts(table.frame.iloc[at], saved["max_tokens"]))
            return np.array(batch[:, :, : max(batch[:, 1].sum(1).max(), 1)])

        return NamedBatches(
            table.names, lambda places: map(tokens, places), table.ids, frame=table.frame
        )

    @classmethod
    def as_frame(cls, card: ModelCard, items: Iterable[Any]) -> pd.DataFrame:
        return text_frame(card.preprocessing["columns"], items)

    def _columns(self) -> list["pd.Series[str]"]:
        return [column.fillna("").astype(str) for _, column in self.inputs.frame.items()]
