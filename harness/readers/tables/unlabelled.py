"""Reads a file to predict in the way that a model's training rows were read."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.images.folders import path_text
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.dates import days
from dgbench.harness.readers.tables.files import TableFile, places, read_table
from dgbench.harness.readers.tables.format import DateOrder, TableFormat, column_key
from dgbench.harness.readers.tables.vectors import read_vectors, vector_frame
from dgbench.harness.readers.tables.workbooks import WORKBOOKS


class ReadOptions(TableFormat):
    """The `read_options` of a dataset's inputs, which an exported model keeps."""

    aliases: dict[str, str] | None = None
    label_column: str | None = None  # which of `columns` a file to predict may lack
    vector_column: str | None = None  # the inputs are the entries of its lists
    # As training found them. `decimal` and `date_order` overrule them.
    decimal_marks: dict[str, Literal[".", ","]] | None = None
    date_columns: dict[str, DateOrder | None] | None = None

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Of the files in a folder that can hold the inputs."""
        return (
            *([".npy"] if self.vector_column else [".csv", ".tsv", *WORKBOOKS]),
            ".parquet",
            ".jsonl",
            ".ndjson",
        )

    def read(
        self, file: Path, inputs: Sequence[str], also: Sequence[str], keep: Callable[[str], bool]
    ) -> TableFile:
        """A table that has the model's `inputs` and the columns in `also`."""
        if self.vector_column:
            table = self._read_vectors(file, self.vector_column, also, keep)
            frame = vector_frame(table, self.vector_column)
            if frame.shape[1] != len(inputs):
                raise InputError(
                    f"The model takes embeddings of {len(inputs):,} numbers, and {file} has "
                    f"{frame.shape[1]:,}. Compute them as those for training were."
                )
            return replace(table, frame=pd.concat([frame, table.frame], axis=1))
        required = [*inputs, *also]
        others = {*map(column_key, self.columns or [])} - {*map(column_key, required)}
        optional = [others & {self.label_column}, others]
        return read_table(file, self, required, keep=keep, aliases=self.aliases, optional=optional)

    def numbers(self, table: TableFile, column: str) -> "pd.Series[float]":
        if self.date_columns and column in self.date_columns:
            order = self.date_order or self.date_columns[column]
            return days(table.with_format(date_order=order), column)
        if mark := self.decimal is None and (self.decimal_marks or {}).get(column):
            table = table.with_format(decimal=mark)
        return columns.numbers(table, column)

    def for_file(self, table: TableFile) -> Self:
        """Without training's decimal marks, if the file shows that it was saved another way."""
        marks = self.decimal_marks or {}
        try:
            for column in marks:
                self.numbers(table, column)
        except InputError:
            differs = True
        else:
            differs = any(table.notations.get(key, mark) != mark for key, mark in marks.items())
        if "," in marks.values() and self.delimiter != ",":
            differs |= table.lacks_decimal_commas()
        return self.model_copy(update={"decimal_marks": None}) if differs else self

    def _read_vectors(
        self, file: Path, column: str, also: Sequence[str], keep: Callable[[str], bool]
    ) -> TableFile:
        if file.suffix.lower() != ".npy":
            required = [column, *also]
            return read_table(
                file, self, required, keep=lambda key: key == column or keep(key), lists=[column]
            )
        if also:
            raise InputError(f"{file} is an array, and has no column '{also[0]}'.")
        lists = read_vectors(file)
        rows = places(path_text(file), "row", np.arange(len(lists)) + 1)
        return TableFile(pd.DataFrame({column: lists}, rows), self, [column], [])
