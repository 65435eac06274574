"""Holds what a dataset's `load` returns to the contract, and gives its table one form."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.dataset import Examples, ImageArray, ImageFiles, Inputs, Rows, Texts
from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.settings import TaskKind
from dgbench.harness.readers.images.folders import printable
from dgbench.harness.readers.tables.columns import SPLITS, numbers
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import TableFormat

REQUIRED = ("domain", "label")
OPTIONAL = ("object", "split", "split_group", "origin")
UNKNOWN_SPLIT = "the split '{}' is not train, validation or test"


def check_structure(examples: object, owner: str) -> None:
    """Raises `InputError` unless there is a table with one usable input for each row."""
    if not isinstance(examples, Examples):
        problems = [f"it must return Examples(table, inputs), not {type(examples).__name__}"]
    elif not isinstance(examples.table, pd.DataFrame):
        problems = [f"`table` must be a pandas DataFrame, not {type(examples.table).__name__}"]
    else:
        problems = _table_problems(examples.table) + _input_problems(examples)
        if isinstance(examples.warnings, str):
            problems.append("`warnings` must be a list of sentences, not one string")
    if problems:
        raise InputError("\n  ".join([f"{owner}.load breaks the dataset contract:", *problems]))


def normalise(
    examples: Examples, task: TaskKind = "classification"
) -> tuple[pd.DataFrame, NDArray[np.int64], Iterator[str]]:
    """The table in the form that `load_examples` gives, its bad rows, and what ails each."""
    given = examples.table.reset_index(drop=True)
    absent = pd.Series(np.full(len(given), None), dtype=object)
    table = pd.DataFrame(dict.fromkeys((*REQUIRED, *OPTIONAL, "content"), absent), copy=False)
    for name in ("object", "split_group"):
        if name in given:
            table[name] = as_text(given[name])
    if "origin" in given:
        is_text = isinstance(given["origin"].dtype, pd.StringDtype)
        table["origin"] = given["origin"] if is_text else as_text(given["origin"])
    elif isinstance(examples.inputs, ImageFiles):
        table["origin"] = pd.Series([str(path) for path in examples.inputs.paths], dtype=object)
    table["domain"] = _names(given["domain"])
    table["label"] = (
        _values(given["label"], table) if task == "regression" else _names(given["label"])
    )

    faults = {f"the {name} is missing": table[name].isna().to_numpy() for name in REQUIRED}
    if "split" in given:
        codes, spelt = distinct_texts(given["split"])
        known = [text and SPLITS.get(text.strip().lower()) for text in spelt]
        table["split"] = pd.Series(np.array(known, object)[codes], dtype=object)
        strange = np.array(
            [bool(text and not split) for text, split in zip(spelt, known, strict=True)]
        )
        faults[UNKNOWN_SPLIT] = strange[codes]
    if isinstance(examples.inputs, Rows):
        for column, values in examples.inputs.frame.items():
            if (
                values.dtype.kind == "f"
                and (infinite := np.isinf(values.to_numpy(float, na_value=np.nan))).any()
            ):
                faults[f"'{column}' is infinite"] = infinite

    def described(row: int) -> str:
        found = (
            fault.format(spelt[codes[row]]) if fault == UNKNOWN_SPLIT else fault
            for fault, rows in faults.items()
            if rows[row]
        )
        return f"{locate(table, row)}: {'; '.join(found)}"

    bad_rows = np.flatnonzero(np.any(list(faults.values()), axis=0))
    return table, bad_rows, (described(int(row)) for row in bad_rows)


def distinct_texts(values: "pd.Series[Any]") -> tuple[NDArray[np.intp], list[str | None]]:
    """Each value's place in a list of texts, with None for a blank. A missing one's is -1."""
    if isinstance(values.dtype, pd.StringDtype | pd.CategoricalDtype) or values.dtype.kind in "iub":
        codes, distinct = pd.factorize(values)
        texts = [str(value) for value in distinct.tolist()]
    elif pd.api.types.infer_dtype(values, skipna=True) == "empty":
        codes, texts = np.full(len(values), -1), []
    else:  # one by one, as values that are equal may be written differently: 1, 1.0 and True
        seen: dict[str, int] = {}
        codes = np.array([seen.setdefault(str(value), len(seen)) for value in values.tolist()])
        codes[values.isna()], texts = -1, list(seen)
    return codes, [*(text if text.strip() else None for text in texts), None]


def as_text(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Strings, with None for a missing or blank value."""
    codes, texts = distinct_texts(values)
    return pd.Series(np.array(texts, object)[codes], dtype=object)


def locate(table: pd.DataFrame, row: Any) -> str:
    """An example's file or row, for messages."""
    return _place(table["origin"][row], row)


def origins(table: pd.DataFrame) -> "pd.Series[str]":
    """As `locate`, for every example."""
    given = table["origin"]
    if isinstance(given.dtype, pd.StringDtype) and given.fillna("").ne("").all():
        return given
    return pd.Series([_place(origin, row) for row, origin in given.items()])


def _place(origin: Any, row: Any) -> str:
    return printable(origin) if isinstance(origin, str) and origin else f"example {row}"


def _names(values: "pd.Series[Any]") -> "pd.Series[str]":
    if values.dtype == "str" and all(str(name).strip() for name in values.unique()):
        return values
    codes, texts = distinct_texts(values)
    return pd.Series(pd.Series(texts, dtype=str).array.take(codes), copy=False)


def _values(labels: "pd.Series[Any]", table: pd.DataFrame) -> NDArray[np.float64]:
    """A regression's labels, which a dataset may give as numbers or as text."""
    cells = TableFile(labels.to_frame().set_axis(pd.Index(origins(table))), TableFormat(), [], [])
    advice = "If it holds classes, remove `task: regression`."
    return np.asarray(numbers(cells, "label", advice), np.float64)


def _table_problems(table: pd.DataFrame) -> list[str]:
    columns = [str(name) for name in table.columns]
    problems = [
        f"`table` has no column '{name}'. {suggest(name, columns)}"
        for name in REQUIRED
        if name not in columns
    ]
    if len(set(columns)) < len(columns):
        problems.append("`table` has two columns of one name")
    if len(table) == 0:
        problems.append("`table` has no rows")
    return problems


def _input_problems(examples: Examples) -> list[str]:
    inputs = examples.inputs
    if problem := _form_problem(inputs):
        return [problem]
    if isinstance(inputs, ImageArray):
        count = len(inputs.pixels)
    else:
        count = len(inputs.paths if isinstance(inputs, ImageFiles) else inputs.frame)
    if count != len(examples.table):
        return [f"`table` has {len(examples.table)} rows, but there are {count} inputs"]
    return []


def _form_problem(inputs: Inputs) -> str | None:
    match inputs:
        case ImageArray(pixels) if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8:
            found = getattr(pixels, "dtype", type(pixels).__name__)
            return f"`pixels` must be a NumPy array of uint8 (0 to 255), not {found}"
        case ImageArray(pixels) if pixels.ndim != 4 or pixels.shape[1] not in (1, 3):
            return (
                "`pixels` must be shaped (examples, 1 or 3 channels, height, width), "
                f"not {pixels.shape}"
            )
        case ImageArray(size=None):
            return None
        case ImageArray(size=size) | ImageFiles(size=size) if type(size) is not int or size < 1:
            return f"`size` must be a positive whole number of pixels, not {size!r}"
        case ImageFiles(paths) if isinstance(paths, str) or not hasattr(paths, "__len__"):
            return f"`paths` must be a list of files, not {type(paths).__name__}"
        case ImageFiles(paths) if not all(isinstance(path, str | Path) for path in paths):
            return "`paths` must hold a path for every example"
        case Rows(frame) | Texts(frame) if not isinstance(frame, pd.DataFrame):
            return f"`frame` must be a pandas DataFrame, not {type(frame).__name__}"
        case Rows(frame) if frame.shape[1] == 0 or not frame.columns.is_unique:
            return "`frame` must have at least one column, and no two of one name"
        case Texts(frame) if frame.shape[1] not in (1, 2):
            return f"`frame` must have one or two columns of text, not {frame.shape[1]}"
        case ImageArray() | ImageFiles() | Rows() | Texts():
            return None
    return f"`inputs` must be ImageArray, ImageFiles, Rows or Texts, not {type(inputs).__name__}"
