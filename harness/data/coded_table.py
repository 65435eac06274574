"""A loaded table's names as numbers, worked out once for all the splits and checks of it."""

import weakref
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dgbench.harness.core.matches import Indices

UNMARKED, TRAIN, VALIDATION, TEST = -1, 0, 1, 2

Mask = NDArray[np.bool_]

_coded: dict[int, "CodedTable"] = {}


def code_table(table: pd.DataFrame) -> "CodedTable":
    """Remembered for as long as the table lives, as a loaded table is never changed."""
    if id(table) not in _coded:
        _coded[id(table)] = CodedTable(table)
        weakref.finalize(table, _coded.pop, id(table))
    return _coded[id(table)]


class CodedTable:
    """Names are numbered as they appear, and a missing one is -1."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.domains, self.domain_names = number(table["domain"])
        self._labels = table["label"]
        codes, spelt = number(table["split"])
        marks = [("train", "validation", "test").index(name) for name in spelt]
        self.marks: Indices = np.array([*marks, UNMARKED])[codes]
        self.objects: Indices = number(table["object"])[0]
        alone = np.arange(len(table))
        self.copies: Indices = pd.factorize(table["copy_of"])[0] if "copy_of" in table else alone
        groups = number(table["split_group"])[0]
        # An example's split group and its copies, and theirs: these never lie on two sides.
        self.has_units = _repeats(self.copies) or _repeats(groups)
        self.units: Indices = alone
        if self.has_units:
            self.units = pd.factorize(_joined([self.copies, groups], alone))[0]

    @cached_property
    def classes(self) -> tuple[Indices, list[str]]:
        """Each example's class, and their names."""
        return number(self._labels)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """Each example's label in a regression."""
        return self._labels.to_numpy(np.float64)

    @cached_property
    def groups(self) -> Indices:
        """Each example's leader in the whole table, which is the same for every seed and target."""
        return self.leaders(np.arange(len(self.domains)))

    def places(self, names: list[str]) -> Indices:
        """Where each example's domain is among `names`, or -1."""
        place = {name: i for i, name in enumerate(names)}
        return np.array([place.get(name, -1) for name in self.domain_names], np.int64)[self.domains]

    def leaders(self, rows: Indices) -> Indices:
        """For each of these rows, the position among them of the first that it is linked to.

        Examples are linked by an object, a split group or being copies, and through others.
        """
        return _joined([self.objects, self.units] if self.has_units else [self.objects], rows)


def components(pairs: Indices, size: int) -> Indices:
    """For each of `size` places, the first that these (2, n) pairs connect it to."""
    if not pairs.size:
        return np.arange(size)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(size, size))
    return _first_of_each(connected_components(graph, directed=False)[1])


def number(names: "pd.Series[str]") -> tuple[Indices, list[str]]:
    if _is_absent(names):
        return np.full(len(names), -1), []
    codes, distinct = pd.factorize(names)
    return codes.astype(np.int64, copy=False), distinct.tolist()


def _is_absent(values: "pd.Series[Any]") -> bool:
    return values.dtype == object and pd.api.types.infer_dtype(values, skipna=True) == "empty"


def runs(keys: Indices) -> tuple[Indices, Indices]:
    """The stable order of keys that are not negative, and the bounds of each key's run in it."""
    # NumPy sorts the narrowest integers several times as fast.
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
    return order, np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))


def _joined(columns: list[Indices], rows: Indices) -> Indices:
    """For each of these rows, the place among them of the first that shared codes lead to."""
    pairs = [np.empty((2, 0), np.int64)]
    for column in filter(_repeats, columns):
        known = np.flatnonzero(column[rows] >= 0)
        pairs.append(np.stack([known, known[_first_of_each(column[rows[known]])]]))
    return components(np.concatenate(pairs, axis=1), len(rows))


def _repeats(codes: Indices) -> bool:
    return bool(np.count_nonzero(codes >= 0) > codes.max(initial=-1) + 1)


def _first_of_each(codes: Indices) -> Indices:
    """For each code, the position where it first appears."""
    first = np.full(codes.max(initial=-1) + 1, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first[codes]


def distinct_texts(values: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str | None]]:
    """Each value's place in a list of texts, with None for a blank. A missing one's is -1."""
    if isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype) or values.dtype.kind in "iub":
        codes, distinct = pd.factorize(values)
        texts = [str(value) for value in distinct.tolist()]
    elif _is_absent(values):
        codes, texts = np.full(len(values), -1), []
    else:  # one by one, as values that are equal may be written differently: 1, 1.0 and True
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(str(value), len(seen)) for value in values.tolist()])
        codes[values.isna()], texts = -1, list(seen)
    return codes, [*(text if text.strip() else None for text in texts), None]
