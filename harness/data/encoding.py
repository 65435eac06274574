"""Feature columns as a model's inputs: imputed, scaled, one-hot and TF-IDF, or raw for trees."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import sparse

from dgbench.harness.core.dataset import MAX_CATEGORIES, MOST_TERMS, Rows
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.data.outliers import (
    COMMON_CODE,
    Range,
    Values,
    is_code,
    median,
    own_codes,
    plausible_range,
    reach,
    where,
)
from dgbench.harness.data.spelling import is_case_meant, spelling_key
from dgbench.harness.data.terms import hashed_terms, words
from dgbench.harness.readers.tables.threads import side_by_side

RawRows: TypeAlias = bool | Literal["float64", "terms"]
Gather: TypeAlias = Callable[[Indices], NDArray[Any]]

COLUMNS_AT_ONCE = 16  # they fill a cache line of each row; one at a time is several times slower
LARGEST_INPUT = 10  # by its deviation alone, the 1 of a rare 0/1 column would be in the hundreds
OUTLIER_INPUT = 4.0  # as large as a clipped value, so that as small a weight can undo that
ABSURD = 20  # times the farthest training value
MOST_WORDS = 2000  # of a text column
TEXT_LENGTH = 4.0  # of its inputs together; at 1, a network is slow to use them beside numbers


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
        known = where(~np.isnan(values), values)
        if not len(known):
            return cls(name=name, fill=0.0, scale=0.0)
        if not standardize:
            return cls(name=name, fill=median(known))
        plausible, written = plausible_range(known), len(known)
        if plausible:
            known = where(~is_code(known, plausible), known)
        known = where(~np.isin(known, codes := own_codes(known)), known)
        fill = median(known)
        distances = known - fill
        if not (radius := reach(np.abs(distances, out=distances), fill)):
            # A constant column teaches its weights nothing, so other values must not reach them.
            return cls(name=name, fill=fill, shift=fill, scale=0.0)
        is_ordinary, farthest = distances <= radius, distances.max()
        ordinary = where(is_ordinary, known)
        absurd = ABSURD * where(is_ordinary, distances).max()
        filled = np.zeros(len(ordinary) + len(values) - len(known))
        np.subtract(ordinary, fill, out=filled[: len(ordinary)])
        low, high = ordinary.min(), ordinary.max()
        margin = (high - low) / 2
        return cls(
            name=name,
            fill=fill,
            shift=fill + filled.mean(),
            scale=1 / max(filled.std(), radius / LARGEST_INPUT),
            usual=(max(low - margin, fill - radius), min(high + margin, fill + radius)),
            plausible=plausible,
            codes=codes,
            unclipped=distances[~is_ordinary].min(initial=absurd),
            farthest=farthest,
            has_outliers=len(ordinary) < len(known),
            marks_side=farthest > absurd,
            marks_gaps=written - len(known) >= COMMON_CODE * len(values),
        )

    @property
    def width(self) -> int:
        return 1 + self.marks_side + self.has_outliers + self.marks_gaps

    def encode(self, column: "pd.Series[Any]") -> NDArray[np.float32]:
        values = self.raw(column)[:, 0]
        gaps = np.isnan(values) | self.is_absurd(values)
        values = np.where(gaps, self.fill, values) if gaps.any() else values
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
        coded = np.isin(values, self.codes)
        if self.plausible:
            coded |= is_code(values, self.plausible)
        return (np.where(coded, np.nan, values) if coded.any() else values)[:, None]

    def clipped(self, values: Values) -> Values:
        if not (self.usual and self.has_outliers):
            return values
        is_near = self.distances(values) < self.unclipped
        return np.where(is_near, values, np.clip(values, *self.usual))

    def is_absurd(self, values: Values) -> NDArray[np.bool_]:
        """Whether each is so far beyond all of training that it is best taken as missing."""
        return self.distances(values) > ABSURD * (self.farthest or np.inf)

    def distances(self, values: Values) -> Values:
        apart = values - self.fill
        return np.abs(apart, out=apart)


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

    def _places(self, names: list[str]) -> list[float]:
        exact = {name: place for place, name in enumerate(self.categories)}
        if not self.any_spelling or exact.keys() >= set(names):
            return [exact.get(name, np.nan) for name in names]
        keep_case = is_case_meant(self.categories)
        places = {spelling_key(name, keep_case): place for name, place in exact.items()}
        return [places.get(spelling_key(name, keep_case), np.nan) for name in names]


class TextColumn(BaseModel):
    """One input for each of training's commonest words: its sublinear TF-IDF."""

    kind: Literal["text"] = "text"
    name: str
    idf: dict[str, float] = {}

    @classmethod
    def fit(cls, name: str, column: "pd.Series[Any]") -> Self:
        rows_with = Counter(word for text in _texts(column) for word in set(words(text)))
        ranked = sorted((-rows, word) for word, rows in rows_with.items() if rows > 1)
        idf = {word: 1 + np.log((1 + len(column)) / (1 - n)) for n, word in ranked[:MOST_WORDS]}
        return cls(name=name, idf={word: round(value, 4) for word, value in idf.items()})

    @property
    def width(self) -> int:
        return len(self.idf)

    def encode(self, column: "pd.Series[Any]") -> Any:
        """A sparse matrix."""
        from sklearn.feature_extraction.text import TfidfVectorizer

        model = TfidfVectorizer(analyzer=words, vocabulary=list(self.idf), sublinear_tf=True)
        model.idf_ = np.array(list(self.idf.values()))
        return TEXT_LENGTH * model.transform(_texts(column))


Column: TypeAlias = NumericColumn | CategoricalColumn | TextColumn


class RowEncoder(BaseModel):
    """All that was learnt from the training rows, as plain data that is stored with a model.

    With `raw`, a number is one input as it is, and a category is its place. A missing value or an
    unseen category is NaN. With `terms`, the texts' hashed terms follow the inputs, padded with -1.
    """

    columns: list[Column]  # with the texts last
    raw: bool = False
    terms: bool = False
    dtype: Literal["float32", "float64"] = "float32"

    @classmethod
    def fit(cls, rows: Rows, train: NDArray[np.integer[Any]], raw: RawRows = False) -> Self:
        terms = raw == "terms"

        def fitted(column: "pd.Series[Any]") -> Column:
            if pd.api.types.is_numeric_dtype(column):
                return NumericColumn.fit(
                    str(column.name), _numbers(column)[train], rows.standardize
                )
            return CategoricalColumn.fit(str(column.name), column.iloc[train])

        tabular = (column for name, column in rows.frame.items() if name not in rows.texts)
        others = side_by_side(fitted, tabular, len(train))
        # Whoever takes terms learns them itself: they are too many for a trial's record.
        taught = train[:0] if terms else train
        texts = [TextColumn.fit(str(name), rows.frame[name].iloc[taught]) for name in rows.texts]
        dtype: Any = "float64" if isinstance(raw, str) else "float32"
        return cls(columns=[*others, *texts], raw=bool(raw) and not terms, terms=terms, dtype=dtype)

    @property
    def inputs(self) -> list[Column]:
        """The column behind each input."""
        return [column for column in self.columns for _ in range(self._width(column))]

    @property
    def shape(self) -> list[int]:
        """Of the longest row."""
        return [len(self.inputs) + MOST_TERMS * self.terms]

    def stored_layout(self) -> list[tuple[int, bool]]:
        """For each stored number before the texts': its first input, and whether it is a code."""
        layout, start = [], 0
        for column in self._tabular:
            is_coded = column.kind == "categorical" and not self.raw
            count = 1 if is_coded else self._width(column)
            layout += [(start + place, is_coded) for place in range(count)]
            start += self._width(column)
        return layout

    def stored(self, frame: pd.DataFrame) -> Gather:
        """Gives rows of inputs, but with a category's place, or NaN, for its one-hot ones."""
        by_name = {str(name): column for name, column in frame.items()}
        inputs = np.empty((len(frame), len(self.stored_layout())), self.dtype)
        columns, done = self._tabular, 0

        def encoded(c: NumericColumn | CategoricalColumn) -> NDArray[Any]:
            return (c.raw if self.raw or c.kind == "categorical" else c.encode)(by_name[c.name]).T

        for first in range(0, len(columns), COLUMNS_AT_ONCE):
            some = side_by_side(encoded, columns[first : first + COLUMNS_AT_ONCE], len(frame))
            block = np.vstack(some, dtype=self.dtype)
            inputs[:, done : done + len(block)] = block.T
            done += len(block)
        texts = [column for column in self.columns if column.kind == "text"]
        if self.terms:
            rows = zip(*(_texts(by_name[column.name]) for column in texts), strict=True)
            terms = [hashed_terms(row) for row in rows]
            return lambda at: np.hstack([inputs[at], _padded([terms[row] for row in at])])
        if parts := [column.encode(by_name[column.name]) for column in texts if column.width]:
            tf_idf = sparse.hstack(parts, "csr", self.dtype)
            return lambda at: np.hstack([inputs[at], tf_idf[at].toarray()])
        return inputs.__getitem__

    @property
    def _tabular(self) -> list[NumericColumn | CategoricalColumn]:
        return [column for column in self.columns if column.kind != "text" and self._width(column)]

    def _width(self, column: Column) -> int:
        return 1 if self.raw and column.kind != "text" else column.width


def _padded(rows: list[NDArray[Any]]) -> Values:
    padded = np.full((len(rows), max(map(len, rows), default=0)), -1.0)
    for place, row in enumerate(rows):
        padded[place, : len(row)] = row
    return padded


def _texts(column: "pd.Series[Any]") -> list[str]:
    return column.astype("str").fillna("").tolist()


def _numbers(column: "pd.Series[Any]") -> NDArray[np.float64]:
    return column.to_numpy(np.float64, na_value=np.nan)


def distinct_names(column: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str]]:
    """Each value's place among the distinct names, or -1 where it is missing."""
    if column.dtype == object:  # where 1, 1.0 and True would count as one
        column = column.astype(str).where(column.notna())
    codes, values = pd.factorize(column)
    return codes, pd.Series(values).astype(str).tolist()
