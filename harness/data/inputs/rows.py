"""Rows of numbers and categories."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.backbone import BackboneFamily
from dgbench.harness.core.dataset import Dataset, Rows
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.check.columns import column_findings
from dgbench.harness.data.check.counts import CountedData
from dgbench.harness.data.check.label_leakage import leaking_columns
from dgbench.harness.data.coded_table import Mask
from dgbench.harness.data.digests import frame_digest
from dgbench.harness.data.duplicates.exact import Hashes, cell_hashes
from dgbench.harness.data.duplicates.rows import near_rows
from dgbench.harness.data.encoding import CategoricalColumn, RawRows, RowEncoder
from dgbench.harness.data.inputs.frames import FrameInputs, NewTable, read_columns
from dgbench.harness.data.inputs.modality import Convert, Encoded, NamedBatches, NewInputs, Request
from dgbench.harness.data.messages import some_names
from dgbench.harness.readers.tables.format import some

if TYPE_CHECKING:
    import torch

MOST_CELLS = 2**24  # in a chunk of rows

log = logging.getLogger("dgbench")


class RowInputs(FrameInputs[Rows]):
    kind = Rows.kind
    to_check = "the backbone's options"

    def contract_problem(self) -> str | None:
        if problem := super().contract_problem():
            return problem
        if self.inputs.frame.shape[1] == 0 or not self.inputs.frame.columns.is_unique:
            return "`frame` must have at least one column, and no two of one name"
        return None

    def bad_values(self) -> dict[str, Mask]:
        return {
            f"'{name}' is infinite": infinite
            for name, values in self.inputs.frame.items()
            if values.dtype.kind == "f"
            and (infinite := np.isinf(values.to_numpy(float, na_value=np.nan))).any()
        }

    def identity(self) -> list[Any]:
        return [self.inputs.standardize, frame_digest(self.inputs.frame)]

    @cached_property
    def cells(self) -> Hashes:
        return cell_hashes(self.inputs.frame)

    def near_copies(self, rows: Indices, domains: Indices) -> Iterator[Indices]:
        return near_rows(self.inputs.frame, self.cells, rows, domains)

    def findings(self, data: CountedData) -> Iterator[str]:
        if data.dataset.generated:  # it has such features on purpose
            return
        if columns := leaking_columns(self.inputs.frame, data.labels, np.flatnonzero(data.taught)):
            yield (
                f"A feature on its own gives the label away: {some_names(columns)}. If it is not "
                "known when predicting, list it in `drop_columns`."
            )
        yield from column_findings(data, self.inputs)

    def versions(self, dataset: Dataset) -> list[str]:
        return ["encoding 3"] if self.inputs.standardize or not dataset.generated else []

    def footprint(self) -> tuple[list[int], float]:
        sample, size = self.sample_and_bytes()
        return [len(RowEncoder.fit(self.inputs, sample).inputs)], size

    def hardest_batch(self, train: Indices, family: BackboneFamily) -> NDArray[Any]:
        return np.zeros((2, len(RowEncoder.fit(self.inputs, train).inputs)), np.float32)

    def encode(self, train: Indices, family: BackboneFamily, raw: RawRows, threads: int) -> Encoded:
        encoder = RowEncoder.fit(self.inputs, train, raw)
        rows = encoder.stored(self.inputs.frame)
        return Encoded(
            shape=[len(encoder.inputs)],
            gather=rows.__getitem__,
            preprocessing={
                "encoder": encoder.model_dump(mode="json"),
                "read_options": self.inputs.read_options,
            },
            bytes_each=rows[0].nbytes,
            input_names=[column.name for column in encoder.inputs],
            categorical=[column.kind == "categorical" for column in encoder.inputs],
        )

    @classmethod
    def converter(
        cls, shape: Sequence[int], preprocessing: dict[str, Any], device: "torch.device"
    ) -> Convert:
        """A category is stored as its code, and made one-hot a batch at a time."""
        import torch

        layout = RowEncoder.model_validate(preprocessing["encoder"]).stored_layout()
        if not any(is_code for _, is_code in layout):
            return super().converter(shape, preprocessing, device)
        starts, is_code = (torch.tensor(part, device=device) for part in zip(*layout, strict=True))

        def one_hot(stored: torch.Tensor) -> torch.Tensor:
            places = starts + torch.where(is_code, stored.nan_to_num(), 0).long()
            values = torch.where(is_code, stored >= 0, stored)
            return stored.new_zeros(len(stored), shape[0]).scatter_(1, places, values)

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
        if not isinstance(array := request.inputs, np.ndarray) or array.dtype == object:
            return super().read_new(request)
        np.save(file := request.scratch / "inputs.npy", array, allow_pickle=False)
        return replace(cls.read_file(request, file), names=range(len(array)))

    @classmethod
    def read_file(cls, request: Request, source: Path) -> NamedBatches:
        card = request.card
        table = read_rows(card, source, request.id_column)
        rows = RowEncoder.model_validate(card.preprocessing["encoder"]).stored(table.frame)
        size = cls.chunk_size(card.shape, on_gpu=False)
        return NamedBatches(
            table.names, lambda places: (rows[at] for at in places), table.ids, size
        )


def read_rows(card: ModelCard, source: Path, id_column: str | None) -> NewTable:
    encoder = RowEncoder.model_validate(card.preprocessing["encoder"])
    table = read_columns(card, source, {c.name: c.kind for c in encoder.columns}, id_column)
    if empty := [str(name) for name, cells in table.frame.items() if cells.isna().all()]:
        log.warning("These columns are wholly empty, and count as missing: %s.", some(empty))
    for column in encoder.columns:
        if isinstance(column, CategoricalColumn) and (
            unseen := column.unseen(table.frame[column.name])
        ):
            log.warning(
                "Column '%s' has categories that training never saw, taken as missing: %s.",
                column.name,
                some(map(repr, unseen)),
            )
    return table
