"""Reads a user's CSV, TSV, JSON, Parquet or Excel table. Cells stay as they were written."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.images.embedded import holds_images
from dgbench.harness.readers.tables.decompression import TableSource, open_parquet, open_table
from dgbench.harness.readers.tables.delimited import read_delimited
from dgbench.harness.readers.tables.distinct_cells import Spellings
from dgbench.harness.readers.tables.format import TableFormat, WantedColumns, column_key, some
from dgbench.harness.readers.tables.json_rows import read_records
from dgbench.harness.readers.tables.workbooks import WORKBOOKS, read_sheets

UNNAMED = r"$|unnamed: |__index_level_"  # as pandas saves its row numbers
PARQUET = (".parquet", ".pq")
NOT_TABLES = (".tar", ".npy", ".npz")


@dataclass(frozen=True)
class TableFile:
    """Cells under their `column_key`. The index holds each row's file and line, for messages."""

    frame: pd.DataFrame
    format: TableFormat  # with the delimiter that was found
    header: list[str]  # the key of every column in the file, kept or not
    warnings: list[str]
    files: Sequence["TableFile"] = ()  # where it joins several
    unread: pd.DataFrame | None = None  # a text file's other columns, for their decimal mark
    is_typed: bool = False  # whether numbers were stored as such, and only now became text
    # The decimal mark or the order of dates that each column was found to have.
    notations: dict[str, str] = field(default_factory=dict, compare=False)
    _spellings: dict[str, Spellings] = field(default_factory=dict, init=False, compare=False)

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self.frame

    def text(self, column: str) -> "pd.Series[str]":
        """A column as text without padding. An empty cell is the empty string."""
        return self._written(column).str.strip()

    def spellings(self, column: str) -> Spellings:
        if column not in self._spellings:
            self._spellings[column] = Spellings.of(self._written(column))
        return self._spellings[column]

    def notation(self, column: str) -> str | None:
        """How a column that has been read was written, if its files show that and agree."""
        found = {file.notations.get(column) for file in self.files or [self]} - {None}
        return found.pop() if len(found) == 1 else None

    def lacks_decimal_commas(self) -> bool:
        """Whether its 1.000 is one, though other files of its kind write a thousand so."""
        parted_by_commas = self.format.delimiter == "," and len(self.header) > 1
        texts = (cells for _, cells in self.frame.items() if pd.api.types.is_string_dtype(cells))
        commas = (cells.str.contains("[0-9],[0-9]", na=False).any() for cells in texts)
        return (self.is_typed or parted_by_commas) and not any(commas)

    def with_format(self, **settings: Any) -> Self:
        return replace(self, format=self.format.model_copy(update=settings))

    def with_column(self, key: str, values: Any) -> Self:
        return replace(self, frame=self.frame.assign(**{key: values}))

    def with_warnings(self, *warnings: str) -> Self:
        return replace(self, warnings=[*self.warnings, *warnings])

    def without_rows(self, unwanted: NDArray[np.bool_]) -> Self:
        ends = np.cumsum([len(file.frame) for file in self.files], dtype=int)
        files = list(map(TableFile.without_rows, self.files, np.split(unwanted, ends)))
        return replace(self, frame=self.frame[~unwanted], files=files)

    def _written(self, column: str) -> "pd.Series[str]":
        cells = self.frame[column_key(column)]
        texts = cells.astype(str)
        return texts.where(cells.notna().to_numpy(), "") if cells.hasnans else texts


def read_table(
    path: Path,
    format: TableFormat,
    required: Sequence[str],
    *,
    keep: Callable[[str], bool] | None = None,
    aliases: Mapping[str, str] | None = None,
    lists: Collection[str] = (),
    optional: Sequence[Collection[str]] = (),
) -> TableFile:
    """The columns whose key passes `keep`; without it, the required ones.

    `aliases` maps other spellings to the names that the caller uses. The columns in `lists` may
    hold lists. A file without a header may lack one of the sets of columns in `optional`.
    """
    keys = [column_key(name) for name in required]
    wanted = WantedColumns(
        keys, keep or keys.__contains__, aliases or {}, optional, format.advice_on
    )
    with open_table(path) as source:
        if source.suffix in NOT_TABLES:
            raise InputError(f"{path} is not a plain table. Save it as CSV, Parquet or Excel.")
        table = READERS.get(source.suffix, _from_delimited)(source, format, wanted)
    if format.decimal == "," and table.lacks_decimal_commas():
        table = table.with_format(decimal=None)
    frame = table.frame
    if not len(frame):
        raise InputError(f"{path} has no rows.")
    for key, dtype in frame.dtypes.items():
        if key not in lists and _is_compound(kind := getattr(dtype, "pyarrow_dtype", pa.null())):
            reader = "parquet_images" if holds_images(kind) else "embeddings"
            raise InputError(
                f"{path}: column '{key}' holds {kind}, not numbers or text. List it in "
                "`drop_columns`, give its parts columns of their own, or use the dataset "
                f"`{reader}`."
            )
    if unnamed := [key for key in frame if re.match(UNNAMED, str(key)) and key not in keys]:
        table = replace(table, frame=frame.drop(columns=unnamed))
        if any(cells.astype(str).str.strip().ne("").any() for _, cells in frame[unnamed].items()):
            table = table.with_warnings(f"{path.name}: a column without a name was left out.")
    return table


def join_tables(tables: Mapping[str, TableFile]) -> TableFile:
    """One table of several files, each under a name for messages."""
    if len(parts := list(tables.values())) == 1:
        return parts[0]
    keys = dict.fromkeys(str(key) for table in parts for key in table.frame)
    lacking = [
        f"{name} lacks '{key}'"
        for name, table in tables.items()
        for key in keys
        if key not in table.frame
    ]
    if lacking:
        raise InputError(
            f"The files have different columns: {some(lacking)}. "
            "Add those columns, even empty, or list them in a table's `drop_columns`."
        )
    # As objects, so that one file's whole numbers do not turn into another's floats.
    frames = (
        table.frame.astype(
            {k: object for k, kind in table.frame.dtypes.items() if kind.kind not in "OU"}
        )
        for table in parts
    )
    header = [key for table in parts for key in table.header]
    warnings = [text for table in parts for text in table.warnings]
    return TableFile(pd.concat(frames), parts[0].format, header, warnings, parts)


def places(name: str, unit: str, numbers: ArrayLike) -> "pd.Index[str]":
    """Such as "wages.csv, line 2", as Arrow strings."""
    digits = pa.array(numbers, pa.int64()).cast(pa.large_string())
    texts: pd.Series[str] = pc.binary_replace_slice(digits, 0, 0, f"{name}, {unit} ").to_pandas()
    return pd.Index(texts)


def _from_delimited(source: TableSource, format: TableFormat, wanted: WantedColumns) -> TableFile:
    whole, delimiter = read_delimited(source, format, wanted)
    whole.index = places(source.name, "line", whole.index)
    return _of_text(whole, format, wanted).with_format(delimiter=delimiter)


def _from_workbook(source: TableSource, format: TableFormat, wanted: WantedColumns) -> TableFile:
    tables = {}
    for sheet, whole in read_sheets(source, format, wanted).items():
        whole.index = places(name := f"{source.name}, sheet {sheet}", "row", whole.index)
        tables[name] = _of_text(whole, format, wanted)
    # Not as several files, which would each be read apart from the others.
    return replace(join_tables(tables), files=(), is_typed=True)


def _of_text(whole: pd.DataFrame, format: TableFormat, wanted: WantedColumns) -> TableFile:
    kept = np.array([wanted.keep(key) for key in whole.columns])
    return TableFile(whole.loc[:, kept], format, list(whole.columns), [], (), whole.loc[:, ~kept])


def _from_parquet(source: TableSource, format: TableFormat, wanted: WantedColumns) -> TableFile:
    with open_parquet(source) as file:
        names = file.schema_arrow.names
        images = [field.name for field in file.schema_arrow if holds_images(field.type)]
        key = format.column_of_paths()
        if images and key in wanted.required and key not in wanted.keys(names):
            raise InputError(
                f"{source.name} has no column '{key}', but images in '{images[0]}'. Use the "
                "dataset `parquet_images`, or name a column of paths in `path_column`."
            )
        kept = wanted.places(names, source.name)
        table = file.read([names[place] for place in kept], use_threads=False)
    frame = table.to_pandas(
        ignore_metadata=True,
        integer_object_nulls=True,
        types_mapper=lambda kind: pd.ArrowDtype(kind) if _is_compound(kind) else None,
    )
    frame.columns = pd.Index(kept.values())
    frame.index = places(source.name, "row", np.arange(len(frame)) + 1)
    return TableFile(frame, format, wanted.keys(names), [])


def _from_json(source: TableSource, format: TableFormat, wanted: WantedColumns) -> TableFile:
    unit, records = read_records(source, format, wanted)
    rows, names = {}, dict[str, None]()
    for number, record in records.items():
        keys = wanted.keys(record)
        names |= dict.fromkeys(keys)
        cells = zip(keys, record.values(), strict=True)
        rows[number] = {key: cell for key, cell in cells if wanted.keep(key)}
    kept = list(wanted.places(list(names), source.name).values()) if rows else []
    frame = pd.DataFrame(list(rows.values()), places(source.name, unit, list(rows)), kept)
    return TableFile(frame, format, list(names), [], is_typed=True)


def _is_compound(kind: pa.DataType) -> bool:
    return bool(pa.types.is_nested(kind) or pa.types.is_binary(kind))


READERS = {
    **dict.fromkeys(PARQUET, _from_parquet),
    **dict.fromkeys(WORKBOOKS, _from_workbook),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), _from_json),
}
