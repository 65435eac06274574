"""Embeddings that were computed elsewhere, with a table of their labels and domains."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from pydantic import model_validator

from dgbench.datasets.labelled_table import LabelledTable
from dgbench.harness.core import Examples, InputError, Rows, register_dataset, setting
from dgbench.harness.readers.tables.columns import ColumnErrors
from dgbench.harness.readers.tables.file_sets import FileSet, list_files
from dgbench.harness.readers.tables.files import TableFile, read_table
from dgbench.harness.readers.tables.format import column_key
from dgbench.harness.readers.tables.vectors import read_vectors, vector_frame


@register_dataset("embeddings")
class Embeddings(LabelledTable):
    """A vector for each row of a table, in a .npy file or in a column of lists."""

    vectors: FileSet | None = None  # as `path`; None: in the table itself
    vector_column: str = setting("embedding", min_length=1)
    standardize: bool = True

    def spoken_for(self) -> list[str]:
        return [self.vector_column]

    def load(self, seed: int) -> Examples:
        table, problems = self.read([self.vector_column]), ColumnErrors()
        with problems.gather():
            frame = vector_frame(table, self.vector_column).reset_index(drop=True)
        described = self.describe(table, problems)
        options = {"vector_column": column_key(self.vector_column)}
        return Examples(described, Rows(frame, self.standardize, options), table.warnings)

    def table_files(self) -> list[Path]:
        arrays = list_files(self.vectors, "vectors") if self.vectors else []
        return [*super().table_files(), *(file.path for file in arrays)]

    def read_file(self, path: Path, required: list[str], keep: Callable[[str], bool]) -> TableFile:
        key = column_key(self.vector_column)
        others = [name for name in required if name != self.vector_column]
        if self.vectors is None:
            table = read_table(path, self, others, keep=keep, lists=[key])
            if key not in table:
                raise InputError(
                    f"{path} has no column '{key}'. Name its column of lists in `vector_column`, "
                    "or a .npy file in `vectors`."
                )
            return table
        table = read_table(path, self, others, keep=lambda name: name != key and keep(name))
        file = _arrays_by_table(self.path, self.vectors)[path]
        lists = read_vectors(file)
        if len(lists) != len(table.frame):
            raise InputError(
                f"{file} has {len(lists):,} embeddings, and {path} has {len(table.frame):,} rows. "
                "Give one for each row, in the same order."
            )
        return table.with_column(key, lists)

    @model_validator(mode="after")
    def _an_array_for_each_table(self) -> Self:
        tables, arrays = (
            set(files) if isinstance(files, dict) else None for files in (self.path, self.vectors)
        )
        if self.vectors is not None and tables != arrays:
            raise ValueError("`vectors` must be as `path` is: one file, or one for each domain")
        return self


def _arrays_by_table(path: FileSet, vectors: FileSet) -> dict[Path, Path]:
    tables, arrays = list_files(path), list_files(vectors, "vectors")
    if [table.given for table in tables] != [array.given for array in arrays]:
        raise InputError("`vectors` must have a file for each in `path`, of its domain and split.")
    return {table.path: array.path for table, array in zip(tables, arrays, strict=True)}
