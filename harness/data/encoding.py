"""Feature columns as a model's inputs: imputed, scaled and one-hot, or raw for trees."""

from itertools import compress
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel

from dgbench.harness.core.dataset import MAX_CATEGORIES, Rows
from dgbench.harness.core.errors import InputError
from dgbench.harness.data.outliers import (
    COMMON_CODE,
    Range,
    Values,
    is_code,
    own_codes,
    plausible_range,
    reach,
)
from dgbench.harness.data.spelling import is_case_meant, spelling_key

RawRows: TypeAlias = bool | Literal["float64"]

COLUMNS_AT_ONCE = 16  # they fill a cache line of each row; one at a time is several times slower
LARGEST_INPUT = 10  # by its deviation alone, the 1 of a rare 0/1 column would be in the hundreds
OUTLIER_INPUT = 4.0  # as large as a clipped value, so that as small a weight can undo that
ABSURD = 20  # times the farthest training value


class NumericColumn(BaseModel):
    """An input `(value - shift) * scale`, with `fill` for a missing value.

    Outliers have no say in these. Where training has some, they are clipped to `usual`, and one
    more input gives the excess, so that a model can learn whether they are real. Models stored up
    to format 2 have only the fields as far as `scale`.
    """

    kind: Literal["numeric"] = "numeric"
    name: str
    fill: float
    shift: float = 0.0
    scale: float = 1.0
    usual: Range | None = None
    plausible: Range | None = None  # outside it, a code such as -9999 is a missing value
    codes: list[float] = []  # the table's own, which are missing values too
    unclipped: float = 0.0  # from `fill`: a shifted domain lies beyond training, and is no outlier
    farthest: float | None = None  # of the training values, from `fill`
    has_outliers: bool = False
    marks_side: bool = False  # an input, where absurd outliers dwarf the excess of the others
    marks_gaps: bool = False  # a last input, where a code is so common that it may mean something

    @classmethod
    def fit(cls, name: str, values: Values, standardize: bool) -> Self:
        known = values[~np.isnan(values)]
        if not len(known):
            return cls(name=name, fill=0.0, scale=0.0)
        if not standardize:
            return cls(name=name, fill=float(np.median(known)))
        plausible, written = plausible_range(known), len(known)
        if plausible:
            known = known[~is_code(known, plausible)]
        known = known[~np.isin(known, codes := own_codes(known))]
        fill = float(np.median(known))
        if not (radius := reach(known, fill)):
            # A constant column teaches its weights nothing, so other values must not reach them.
            return cls(name=name, fill=fill, shift=fill, scale=0.0)
        distances = np.abs(known - fill)
        is_ordinary = distances <= radius
        ordinary = known[is_ordinary]
        absurd = ABSURD * distances[is_ordinary].max()
        filled = np.append(ordinary - fill, np.zeros(len(values) - len(known)))
        low, high, margin = ordinary.min(), ordinary.max(), np.ptp(ordinary) / 2
        return cls(
            name=name,
            fill=fill,
            shift=fill + filled.mean(),
            scale=1 / max(filled.std(), radius / LARGEST_INPUT),
            usual=(max(low - margin, fill - radius), min(high + margin, fill + radius)),
            plausible=plausible,
            codes=codes,
            unclipped=distances[~is_ordinary].min(initial=absurd),
            farthest=distances.max(),
            has_outliers=len(ordinary) < len(known),
            marks_side=distances.max() > absurd,
            marks_gaps=written - len(known) >= COMMON_CODE * len(values),
        )

    @property
    def width(self) -> int:
        return 1 + self.marks_side + self.has_outliers + self.marks_gaps

    def encode(self, column: "pd.Series[Any]") -> NDArray[np.float32]:
        values = self.raw(column)[:, 0]
        gaps = np.isnan(values) | self.is_absurd(values)
        values = np.where(gaps, self.fill, values)
        clipped = self.clipped(values)
        inputs = [(clipped - self.shift) * self.scale]
        if self.marks_side:
            inputs.append(OUTLIER_INPUT * np.sign(values - clipped))
        if self.has_outliers and self.farthest:
            inputs.append(OUTLIER_INPUT * (values - clipped) / self.farthest)
        if self.marks_gaps:
            inputs.append(gaps.astype(float))
        return np.array(inputs, np.float32).T

    def raw(self, column: "pd.Series[Any]") -> Values:
        values = _numbers(column)
        if self.plausible:
            values = np.where(is_code(values, self.plausible), np.nan, values)
        return np.where(np.isin(values, self.codes), np.nan, values)[:, None]

    def clipped(self, values: Values) -> Values:
        if not (self.usual and self.has_outliers):
            return values
        is_near = np.abs(values - self.fill) < self.unclipped
        return np.where(is_near, values, np.clip(values, *self.usual))

    def is_absurd(self, values: Values) -> NDArray[np.bool_]:
        """Whether each is so far beyond all of training that it is best taken as missing."""
        return np.abs(values - self.fill) > ABSURD * (self.farthest or np.inf)


class CategoricalColumn(BaseModel):
    """One input per category. A missing or unseen value is all zeros."""

    kind: Literal["categorical"] = "categorical"
    name: str
    categories: list[str]
    any_spelling: bool = False  # whether `Yes` is the category `yes`; not so up to format 2

    @classmethod
    def fit(cls, name: str, column: "pd.Series[Any]") -> Self:
        spellings = sorted(set(distinct_names(column)[1]))
        keep_case = is_case_meant(spellings)  # as in the genotypes Aa and AA
        merged = {spelling_key(text, keep_case): text for text in spellings}
        if len(merged) > MAX_CATEGORIES:
            raise InputError(
                f"Column '{name}' has {len(merged):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. If it is an id or free text, list it in `drop_columns`."
            )
        return cls(name=name, categories=sorted(merged.values()), any_spelling=True)

    @property
    def width(self) -> int:
        return len(self.categories)

    def raw(self, column: "pd.Series[Any]") -> Values:
        """Each value's place among the categories, or NaN."""
        codes, names = distinct_names(column)
        return np.append(self._places(names), np.nan)[codes, None]

    def unseen(self, column: "pd.Series[Any]") -> list[str]:
        names = distinct_names(column)[1]
        return sorted(compress(names, np.isnan(self._places(names))))

    def _places(self, names: list[str]) -> list[float]:
        exact = {name: place for place, name in enumerate(self.categories)}
        if not self.any_spelling or exact.keys() >= set(names):
            return [exact.get(name, np.nan) for name in names]
        keep_case = is_case_meant(self.categories)
        places = {spelling_key(name, keep_case): place for name, place in exact.items()}
        return [places.get(spelling_key(name, keep_case), np.nan) for name in names]


Column: TypeAlias = NumericColumn | CategoricalColumn


class RowEncoder(BaseModel):
    """All that was learnt from the training rows, as plain data that is stored with a model.

    With `raw`, a column is one input: a number as it is, or a category's place. A missing value
    or an unseen category is NaN.
    """

    columns: list[Column]
    raw: bool = False
    dtype: Literal["float32", "float64"] = "float32"

    @classmethod
    def fit(cls, rows: Rows, train: NDArray[np.integer[Any]], raw: RawRows = False) -> Self:
        return cls(
            columns=[
                NumericColumn.fit(str(name), _numbers(column)[train], rows.standardize)
                if pd.api.types.is_numeric_dtype(column)
                else CategoricalColumn.fit(str(name), column.iloc[train])
                for name, column in rows.frame.items()
            ],
            raw=bool(raw),
            dtype="float64" if raw == "float64" else "float32",
        )

    @property
    def inputs(self) -> list[Column]:
        """The column behind each input."""
        return [column for column in self.columns for _ in range(1 if self.raw else column.width)]

    def stored_layout(self) -> list[tuple[int, bool]]:
        """For each number of a stored row: its first input, and whether it is a category's code."""
        layout, start = [], 0
        for column in self.columns:
            width = 1 if self.raw else column.width
            is_coded = column.kind == "categorical" and not self.raw
            count = min(width, 1) if is_coded else width
            layout += [(start + place, is_coded) for place in range(count)]
            start += width
        return layout

    def stored(self, frame: pd.DataFrame) -> NDArray[Any]:
        """The inputs, but with a category's place, or NaN, for all of its column's one-hot ones."""
        parts = [
            (column.name, column.raw if self.raw or column.kind == "categorical" else column.encode)
            for column in self.columns
            if self.raw or column.width
        ]
        by_name = {str(name): column for name, column in frame.items()}
        inputs = np.empty((len(frame), len(self.stored_layout())), self.dtype)
        done = 0
        for first in range(0, len(parts), COLUMNS_AT_ONCE):
            some = parts[first : first + COLUMNS_AT_ONCE]
            block = np.vstack([encode(by_name[name]).T for name, encode in some])
            inputs[:, done : done + len(block)] = block.T
            done += len(block)
        return inputs


def _numbers(column: "pd.Series[Any]") -> NDArray[np.float64]:
    return column.to_numpy(np.float64, na_value=np.nan)


def distinct_names(column: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Each value's place among the distinct names, or -1 where it is missing."""
    if column.dtype == object:  # where 1, 1.0 and True would count as one
        column = column.astype(str).where(column.notna())
    codes, values = pd.factorize(column)
    return codes, pd.Series(values).astype(str).tolist()
