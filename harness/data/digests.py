"""Digests of tables and arrays, by their values alone: no file name or dtype shows in it."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.hashing import digest
from dgbench.harness.data.coded_table import distinct_texts


def frame_digest(frame: pd.DataFrame) -> str:
    return digest([[str(name), _column_digest(values)] for name, values in frame.items()])


def _column_digest(values: "pd.Series[Any]") -> str:
    if not pd.api.types.is_numeric_dtype(values):
        codes, texts = distinct_texts(values)
        return digest(np.array(texts, object)[codes].tolist())
    numbers = values.to_numpy(float, na_value=np.nan)
    return array_digest(np.where(np.isnan(numbers), np.nan, numbers))


def array_digest(array: NDArray[Any]) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()
