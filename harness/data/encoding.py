"""Feature columns as a network's inputs: imputed, scaled and one-hot."""

from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from dgbench.harness.core.dataset import MAX_CATEGORIES, Rows
from dgbench.harness.core.errors import InputError


class NumericColumn(BaseModel):
    """One input: `(value - shift) * scale`, with `fill` in place of a missing value."""

    kind: Literal["numeric"] = "numeric"
    name: str
    fill: float
    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, name: str, values: NDArray[np.float64], standardize: bool) -> Self:
        missing = np.isnan(values)
        if missing.all():
            return cls(name=name, fill=0.0, scale=0.0)
        fill = float(np.median(values[~missing]))
        if not standardize:
            return cls(name=name, fill=fill)
        filled = np.where(missing, fill, values)
        # A constant column teaches its weights nothing, so other values must not reach them.
        scale = 1 / float(filled.std()) if np.ptp(filled) else 0.0
        return cls(name=name, fill=fill, shift=float(filled.mean()), scale=scale)

    @property
    def width(self) -> int:
        return 1

    def encode(self, column: "pd.Series[Any]") -> NDArray[np.float32]:
        values = _numbers(column)
        scaled = (np.where(np.isnan(values), self.fill, values) - self.shift) * self.scale
        return scaled.astype(np.float32)[:, None]


class CategoricalColumn(BaseModel):
    """One input per category. A missing or unseen value is all zeros."""

    kind: Literal["categorical"] = "categorical"
    name: str
    categories: list[str]

    @classmethod
    def fit(cls, name: str, column: "pd.Series[Any]") -> Self:
        categories = sorted(set(column.dropna().astype(str)))
        if len(categories) > MAX_CATEGORIES:
            raise InputError(
                f"Column '{name}' has {len(categories):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. If it is an id or free text, list it in `drop_columns`."
            )
        return cls(name=name, categories=categories)

    @property
    def width(self) -> int:
        return len(self.categories)

    def encode(self, column: "pd.Series[Any]") -> NDArray[np.float32]:
        places = pd.Index(self.categories).get_indexer(pd.Index(column.astype(str)))
        known = np.flatnonzero((places >= 0) & column.notna().to_numpy())
        one_hot = np.zeros((len(column), self.width), np.float32)
        one_hot[known, places[known]] = 1
        return one_hot


class RowEncoder(BaseModel):
    """All that was learnt from the training rows, as plain data that is stored with a model."""

    columns: list[NumericColumn | CategoricalColumn]

    @classmethod
    def fit(cls, rows: Rows, train: NDArray[np.integer[Any]]) -> Self:
        return cls(
            columns=[
                NumericColumn.fit(str(name), _numbers(column)[train], rows.standardize)
                if pd.api.types.is_numeric_dtype(column)
                else CategoricalColumn.fit(str(name), column.iloc[train])
                for name, column in rows.frame.items()
            ]
        )

    @property
    def input_names(self) -> list[str]:
        """The table's column behind each input."""
        return [column.name for column in self.columns for _ in range(column.width)]

    def transform(self, frame: pd.DataFrame) -> NDArray[np.float32]:
        by_name = {str(name): column for name, column in frame.items()}
        return np.hstack([column.encode(by_name[column.name]) for column in self.columns])


def _numbers(column: "pd.Series[Any]") -> NDArray[np.float64]:
    return column.to_numpy(np.float64, na_value=np.nan)
