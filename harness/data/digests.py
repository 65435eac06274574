"""Digests of tables and arrays, by their values alone: no file name or dtype shows in it."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dgbench.harness.core.hashing import content_digest, digest
from dgbench.harness.data.coded_table import distinct_texts
from dgbench.harness.readers.tables.threads import side_by_side


def frame_digest(frame: pd.DataFrame) -> str:
    found = side_by_side(_column_digest, (values for _, values in frame.items()), len(frame))
    return digest([[str(name), one] for name, one in zip(frame.columns, found, strict=True)])


def _column_digest(values: "pd.Series[Any]") -> str:
    if not pd.api.types.is_numeric_dtype(values):
        return _texts_digest(*distinct_texts(values))
    numbers = values.to_numpy(float, na_value=np.nan)
    gaps = np.isnan(numbers)
    return array_digest(np.where(gaps, np.nan, numbers) if gaps.any() else numbers)


def _texts_digest(codes: NDArray[np.intp], texts: list[str | None]) -> str:
    """As `digest` of the list of every row's text, with each distinct one written out once."""
    if texts == [None]:
        return content_digest(b"[%b]" % (b", null" * len(codes))[2:])[:16]
    items = pa.array([f", {json.dumps(text)}" for text in texts], pa.large_string())
    listed = items.take(np.where(codes < 0, len(texts) - 1, codes))
    end = np.frombuffer(listed.buffers()[1], np.int64)[len(listed)]
    found = hashlib.sha256(b"[")
    found.update(memoryview(listed.buffers()[2])[2:end])
    found.update(b"]")
    return found.hexdigest()[:16]


def array_digest(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
