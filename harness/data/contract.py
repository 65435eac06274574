"""Holds what a dataset's `load` returns to the contract, and gives its table one form."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dgbench.harness.core.dataset import Examples
from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.settings import TaskKind
from dgbench.harness.data.coded_table import distinct_texts
from dgbench.harness.data.inputs.kinds import MODALITIES, modality_of
from dgbench.harness.data.messages import locate, origins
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
    given, inputs = examples.table.reset_index(drop=True), modality_of(examples.inputs)
    absent = pd.Series(np.full(len(given), None), dtype=object)
    table = pd.DataFrame(dict.fromkeys((*REQUIRED, *OPTIONAL, "content"), absent), copy=False)
    for name in ("object", "split_group"):
        if name in given:
            table[name] = _as_text(given[name])
    if "origin" in given:
        is_text = isinstance(given["origin"].dtype, pd.StringDtype)
        table["origin"] = given["origin"] if is_text else _as_text(given["origin"])
    elif files := inputs.origins():
        table["origin"] = pd.Series(files, dtype=object)
    table["domain"] = _names(given["domain"])
    table["label"] = (
        _values(given["label"], table) if task == "regression" else _names(given["label"])
    )

    faults = {f"the {name} is missing": table[name].isna().to_numpy() for name in REQUIRED}
    if "split" in given:
        codes, spelt = distinct_texts(given["split"])
        known = [text and SPLITS.get(text.strip().lower()) for text in spelt]
        table["split"] = pd.Series(np.array(known, object)[codes], dtype=object)
        is_written = pd.notna(np.array(spelt, object))[codes]
        faults[UNKNOWN_SPLIT] = is_written & table["split"].isna().to_numpy()
    faults |= inputs.bad_values()

    def described(row: int) -> str:
        found = (
            fault.format(spelt[codes[row]]) if fault == UNKNOWN_SPLIT else fault
            for fault, rows in faults.items()
            if rows[row]
        )
        return f"{locate(table, row)}: {'; '.join(found)}"

    bad_rows = np.flatnonzero(np.any(list(faults.values()), axis=0))
    return table, bad_rows, (described(int(row)) for row in bad_rows)


def _as_text(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Strings, with None for a missing or blank value."""
    codes, texts = distinct_texts(values)
    return pd.Series(np.array(texts, object)[codes], dtype=object)


def _names(values: "pd.Series[Any]") -> "pd.Series[str]":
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
    if not isinstance(examples.inputs, tuple(MODALITIES)):
        *others, last = (given.__name__ for given in MODALITIES)
        found = type(examples.inputs).__name__
        return [f"`inputs` must be {', '.join(others)} or {last}, not {found}"]
    inputs = modality_of(examples.inputs)
    if problem := inputs.contract_problem():
        return [problem]
    if len(inputs) != len(examples.table):
        return [f"`table` has {len(examples.table)} rows, but there are {len(inputs)} inputs"]
    return []
