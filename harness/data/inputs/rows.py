"""Rows of numbers, categories and texts."""

import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import Dataset, Rows
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.check.columns import column_findings
from dgbench.harness.data.check.counts import CountedData
from dgbench.harness.data.check.label_leakage import leaking_columns
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.digests import frame_digest
from dgbench.harness.data.duplicates.exact import Hashes, cell_hashes, first_equal
from dgbench.harness.data.duplicates.near import NEIGHBOURS
from dgbench.harness.data.duplicates.rows import near_rows
from dgbench.harness.data.duplicates.texts import first_words, near_texts
from dgbench.harness.data.encoding import RawRows, RowEncoder
from dgbench.harness.data.inputs.frames import FrameInputs, NewTable, read_columns, text_frame
from dgbench.harness.data.inputs.modality import Convert, Encoded, NamedBatches, NewInputs, Request
from dgbench.harness.data.messages import some_names

if TYPE_CHECKING:
    import torch

MOST_CELLS = 2**24  # in a chunk of rows
RARE = 3  # rows with one text. More of them share a product or a template, and are no copies


class RowInputs(FrameInputs[Rows]):
    kind = Rows.kind
    to_check = "the backbone's options"
    _last_fit: ClassVar[tuple[weakref.ref[Rows], Indices, RawRows, RowEncoder] | None] = None

    def contract_problem(self) -> str | None:
        if problem := super().contract_problem():
            return problem
        if self.inputs.frame.shape[1] == 0 or not self.inputs.frame.columns.is_unique:
            return "`frame` must have at least one column, and no two of one name"
        if not set(self.inputs.texts) <= set(self.inputs.frame.columns):
            return "`texts` must be a list of the names of some of `frame`'s columns"
        return None

    def bad_values(self) -> dict[str, Mask]:
        return {
            f"'{name}' is infinite": infinite
            for name, values in self.inputs.frame.items()
            if values.dtype.kind == "f"
            and (infinite := np.isinf(values.to_numpy(float, na_value=np.nan))).any()
        }

    def identity(self) -> list[Any]:
        return [self.inputs.standardize, frame_digest(self.inputs.frame), *self.inputs.texts]

    @cached_property
    def cells(self) -> Hashes:
        if not self.has_texts:
            return cell_hashes(self.inputs.frame)
        starts = first_words(self._texts).set_axis(self.inputs.frame.index)
        return cell_hashes(pd.concat([self._tabular.frame, starts], axis=1))

    def near_copies(self, rows: Indices, domains: Indices) -> Iterator[Indices]:
        frame = self.inputs.frame
        yield from near_rows(
            frame, cell_hashes(frame) if self.has_texts else self.cells, rows, domains
        )
        if self.has_texts:
            same = first_equal(cell_hashes(self._texts.iloc[rows]).sum(axis=0))
            if len(rare := np.flatnonzero(np.bincount(same)[same] <= RARE)) > NEIGHBOURS:
                yield rare[near_texts(self._texts, rows[rare])]

    def findings(self, data: CountedData) -> Iterator[str]:
        rows = self._tabular
        if data.dataset.generated or rows.frame.empty:  # the first has such features on purpose
            return
        if columns := leaking_columns(rows.frame, data.labels, np.flatnonzero(data.taught)):
            yield (
                f"A feature on its own gives the label away: {some_names(columns)}. If it is not "
                "known when predicting, list it in `drop_columns`."
            )
        yield from column_findings(data, rows)

    @property
    def has_texts(self) -> bool:
        return bool(self.inputs.texts)

    @property
    def _texts(self) -> pd.DataFrame:
        return self.inputs.frame[list(self.inputs.texts)]

    @property
    def _tabular(self) -> Rows:
        frame = self.inputs.frame.drop(columns=list(self.inputs.texts))
        return replace(self.inputs, frame=frame, texts=())

    def versions(self, dataset: Dataset) -> list[str]:
        return ["encoding 3"] if self.inputs.standardize or not dataset.generated else []

    def footprint(self) -> tuple[list[int], float]:
        sample, size = self.sample_and_bytes()
        return RowEncoder.fit(self.inputs, sample).shape, size

    def hardest_batch(self, train: Indices, family: BackboneFamily) -> NDArray[Any]:
        return np.zeros((2, *self._fitted(train, False).shape), np.float32)

    def encode(self, train: Indices, family: BackboneFamily, raw: RawRows, threads: int) -> Encoded:
        encoder = self._fitted(train, raw)
        gather = encoder.stored(self.inputs.frame)
        return Encoded(
            shape=encoder.shape,
            gather=gather,
            preprocessing={
                "encoder": encoder.model_dump(mode="json"),
                "read_options": self.inputs.read_options,
            },
            bytes_each=None if self.has_texts else gather(train[:1]).nbytes,
            input_names=[column.name for column in encoder.inputs],
            categorical=[column.kind == "categorical" for column in encoder.inputs],
        )

    def _fitted(self, train: Indices, raw: RawRows) -> RowEncoder:
        """One trial after another has the same rows and the same split."""
        last = RowInputs._last_fit
        if not (last and last[0]() is self.inputs and last[1] is train and last[2] == raw):
            last = weakref.ref(self.inputs), train, raw, RowEncoder.fit(self.inputs, train, raw)
        RowInputs._last_fit = last
        return last[3]

    @classmethod
    def converter(
        cls, shape: Sequence[int], preprocessing: dict[str, Any], device: "torch.device"
    ) -> Convert:
        """A category is stored as its code, and made one-hot a batch at a time."""
        import torch

        encoder = RowEncoder.model_validate(preprocessing["encoder"])
        layout, width = encoder.stored_layout(), sum(c.kind != "text" for c in encoder.inputs)
        if not any(is_code for _, is_code in layout):
            return super().converter(shape, preprocessing, device)
        starts, is_code = (torch.tensor(part, device=device) for part in zip(*layout, strict=True))

        def one_hot(stored: torch.Tensor) -> torch.Tensor:
            cells, texts = stored[:, : len(layout)], stored[:, len(layout) :]
            places = starts + torch.where(is_code, cells.nan_to_num(), 0).long()
            inputs = stored.new_zeros(len(stored), width + texts.shape[1])
            inputs[:, width:] = texts
            return inputs.scatter_(1, places, torch.where(is_code, cells >= 0, cells))

        return one_hot

    @classmethod
    def chunk_size(cls, shape: Sequence[int], on_gpu: bool) -> int:
        return min(max(MOST_CELLS // max(shape[0], 1), 16), 8192)

    def as_given(self, rows: Indices) -> NewInputs:
        frame, options = self.inputs.frame.iloc[rows], self.inputs.read_options
        if "vector_column" in options:
            return frame.to_numpy()
        dates = options.get("date_columns", ())  # held as days
        return frame.assign(**{k: pd.to_datetime(frame[k] * 86_400e6, unit="us") for k in dates})

    @classmethod
    def read_new(cls, request: Request) -> NamedBatches:
        if not isinstance(array := request.inputs, np.ndarray) or array.dtype.kind in "OU":
            return super().read_new(request)
        np.save(file := request.scratch / "inputs.npy", array, allow_pickle=False)
        return replace(cls.read_file(request, file), names=range(len(array)))

    @classmethod
    def read_file(cls, request: Request, source: Path) -> NamedBatches:
        card = request.card
        table = read_rows(card, source, request.id_column)
        gather = RowEncoder.model_validate(card.preprocessing["encoder"]).stored(table.frame)
        size = cls.chunk_size(card.shape, on_gpu=False)
        return NamedBatches(
            table.names, lambda places: map(gather, places), table.ids, size, table.frame
        )

    @classmethod
    def as_frame(cls, card: ModelCard, items: Iterable[Any]) -> pd.DataFrame:
        columns = RowEncoder.model_validate(card.preprocessing["encoder"]).columns
        if any(column.kind != "text" for column in columns):
            raise InputError(
                "The model takes a table. Give a DataFrame with its columns, or a file."
            )
        return text_frame([column.name for column in columns], items)


def read_rows(card: ModelCard, source: Path, id_column: str | None) -> NewTable:
    encoder = RowEncoder.model_validate(card.preprocessing["encoder"])
    return read_columns(card, source, {c.name: c.kind for c in encoder.columns}, id_column)
