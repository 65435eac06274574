"""Digests of tables and arrays, by their values alone: no file name or dtype shows in it."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dgbench.harness.core.hashing import digest
from dgbench.harness.data.coded_table import distinct_texts

ROWS_AT_ONCE = 2**15


def frame_digest(frame: pd.DataFrame) -> str:
    return digest([[str(name), _column_digest(values)] for name, values in frame.items()])


def _column_digest(values: "pd.Series[Any]") -> str:
    if not pd.api.types.is_numeric_dtype(values):
        return _texts_digest(*distinct_texts(values))
    numbers = values.to_numpy(float, na_value=np.nan)
    return array_digest(np.where(np.isnan(numbers), np.nan, numbers))


def _texts_digest(codes: NDArray[np.intp], texts: list[str | None]) -> str:
    """What `digest` gives for the list of every row's text, without making that list."""
    items = pa.array([f"{json.dumps(text)}, " for text in texts], pa.large_binary())
    content = hashlib.sha256(b"[")
    for start in range(0, len(codes), ROWS_AT_ONCE):
        block = codes[start : start + ROWS_AT_ONCE]
        written = items.take(np.where(block < 0, len(texts) - 1, block))
        last_comma = len(", ") * (start + len(block) == len(codes))
        content.update(written.buffers()[2][: written.total_values_length - last_comma])
    content.update(b"]")
    return content.hexdigest()[:16]


def array_digest(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
