"""Precomputed embeddings: a NumPy file with a row for each example, or a column of lists."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.tables.decompression import open_table
from dgbench.harness.readers.tables.distinct_cells import some_places
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key

ROWS_AT_ONCE = 256  # a block of this many turns from rows to columns within the CPU's cache


def read_vectors(path: Path) -> "pd.api.extensions.ExtensionArray":
    """A .npy file's rows as a table's column, so that they follow the table's rows."""
    try:
        with open_table(path) as source:
            array = np.lib.format.read_array(source.stream, allow_pickle=False)
    except ValueError as error:
        raise InputError(
            f"Cannot read {path} as an array of numbers: {error}. Write it with numpy.save."
        ) from error
    if array.ndim != 2 or array.dtype.kind not in "fiub" or not array.size:
        raise InputError(
            f"{path} must hold numbers shaped (examples, features), not {array.dtype} shaped "
            f"{array.shape}."
        )
    with np.errstate(over="ignore"):  # `vector_frame` names the row
        flat = np.ascontiguousarray(array, np.float32).ravel()
    return pd.arrays.ArrowExtensionArray(pa.FixedSizeListArray.from_arrays(flat, array.shape[1]))


def vector_frame(table: TableFile, column: str) -> pd.DataFrame:
    """The lists' entries as float32 columns, named `column[0]`, `column[1]` and so on."""
    key, places = column_key(column), table.frame.index
    lists = _lists(table.frame[key])
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = int(np.bincount(lengths).argmax())
    if not width or (lengths != width).any():
        raise InputError(
            f"Column '{key}' must hold lists of one length, but has an empty one or another "
            f"length at {some_places(places, (lengths != width) | (lengths == 0))}."
        )
    rows = np.asarray(pc.list_flatten(lists)).reshape(-1, width)
    if (broken := ~np.isfinite(rows).all(axis=1)).any():
        raise InputError(
            f"The embedding has a missing or infinite value at {some_places(places, broken)}. "
            "Compute it again, or remove those rows."
        )
    by_column = np.empty(rows.shape, np.float32, order="F")
    for start in range(0, len(rows), ROWS_AT_ONCE):
        by_column[start : start + ROWS_AT_ONCE] = rows[start : start + ROWS_AT_ONCE]
    return pd.DataFrame(by_column, places, [f"{key}[{i}]" for i in range(width)], copy=False)


def _lists(cells: "pd.Series[Any]") -> pa.Array:
    try:
        lists = pa.array(cells.array)
        if pa.types.is_nested(lists.type):
            return lists.cast(pa.large_list(pa.float32()), safe=False)
    except pa.ArrowException:
        pass
    raise InputError(
        f"Column '{cells.name}' must hold a list of numbers in every row, as Parquet and JSON "
        "Lines can. Beside a CSV file, give the embeddings as a .npy file."
    )
