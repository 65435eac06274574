"""What rows and texts share: they are a table's columns."""

import logging
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import ValidationError

from dgbench.harness.core.dataset import Rows, Texts
from dgbench.harness.core.errors import InputError
from dgbench.harness.core.matches import Indices
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.duplicates.exact import (
    Hashes,
    equal_beyond_chance,
    first_equal,
    pairs_with,
)
from dgbench.harness.data.duplicates.search import plausible
from dgbench.harness.data.inputs.modality import (
    MODEL_FILE,
    Modality,
    NamedBatches,
    NewInputs,
    Request,
)
from dgbench.harness.readers.images.folders import path_text
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.decompression import table_suffix
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key, some
from dgbench.harness.readers.tables.unlabelled import ReadOptions

LOADING = 4  # times a table's size: its text, its frame, its encoded rows and the splits
SAMPLED = 20_000  # rows that a table's size is measured on
USUAL_ID = "id"

Columns = TypeVar("Columns", Rows, Texts)

log = logging.getLogger("dgbench")


class FrameInputs(Modality[Columns]):
    def contract_problem(self) -> str | None:
        frame: object = self.inputs.frame
        if not isinstance(frame, pd.DataFrame):
            return f"`frame` must be a pandas DataFrame, not {type(frame).__name__}"
        return None

    def __len__(self) -> int:
        return len(self.inputs.frame)

    def take(self, rows: Indices) -> Columns:
        return replace(self.inputs, frame=self.inputs.frame.iloc[rows].reset_index(drop=True))

    @property
    @abstractmethod
    def cells(self) -> Hashes:
        """The parts of each input that are compared in the search for copies."""

    def exact_copies(self, labels: NDArray[Any]) -> tuple[Indices, Indices]:
        cells = self.cells
        first = first_equal(cells.sum(axis=0))
        return first, plausible(pairs_with(first, equal_beyond_chance(cells, first)), labels)

    def sample_and_bytes(self) -> tuple[Indices, float]:
        """An even spread of rows, and what it says of the memory that all of them take."""
        spread = np.arange(0, len(self), len(self) // SAMPLED + 1)
        sampled = self.inputs.frame.iloc[spread].memory_usage(deep=True).sum()
        return spread, LOADING * sampled * len(self) / len(spread)

    def as_given(self, rows: Indices) -> NewInputs:
        return self.inputs.frame.iloc[rows]

    @classmethod
    def read_new(cls, request: Request) -> NamedBatches:
        inputs, scratch = request.inputs, request.scratch
        if isinstance(inputs, str):
            (inputs := scratch / "standard input").write_bytes(sys.stdin.buffer.read())
        if isinstance(inputs, Path):
            return cls.read_file(request, inputs)
        frame = inputs if isinstance(inputs, pd.DataFrame) else cls.as_frame(request.card, inputs)
        if not len(frame):
            raise InputError("There is nothing to label. Give at least one row.")
        _as_stored(frame).to_parquet(file := scratch / "inputs.parquet", index=False)
        read = cls.read_file(request, file)
        # Not as text, so that the labels can be joined to the frame on its own ids.
        own = {column_key(str(name)): cells.array for name, cells in frame.items()}
        ids = {name: own.get(column_key(name), as_text) for name, as_text in read.ids.items()}
        return replace(read, names=frame.index.tolist(), ids=ids)

    @classmethod
    @abstractmethod
    def read_file(cls, request: Request, source: Path) -> NamedBatches:
        """From a table, or a folder of them."""

    @classmethod
    @abstractmethod
    def as_frame(cls, card: ModelCard, items: Iterable[Any]) -> pd.DataFrame:
        """From a list of inputs."""


def text_frame(names: list[str], items: Iterable[Any]) -> pd.DataFrame:
    rows = [item if isinstance(item, list | tuple) else [item] for item in items]
    if any(len(row) != len(names) for row in rows):
        raise InputError(f"The model takes {' and '.join(names)} for each input. Give just that.")
    return pd.DataFrame(rows, items.index if isinstance(items, pd.Series) else None, names)


@dataclass(frozen=True)
class NewTable:
    names: list[str]  # each row's file and line
    frame: pd.DataFrame  # the model's columns
    ids: dict[str, list[str]]  # the id column as it was written, if there is one


def read_columns(
    card: ModelCard, source: Path, kinds: Mapping[str, str], id_column: str | None
) -> NewTable:
    """The rows of a table, or of a folder's tables, with each column read as its kind."""
    try:
        options = ReadOptions(**card.preprocessing["read_options"])
    except ValidationError as error:
        wrong = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())
        raise InputError(f"Correct `read_options` in {MODEL_FILE}: {wrong}.") from error
    also = [id_column] if id_column else []
    id_name = id_column or USUAL_ID
    wanted = {column_key(name) for name in (*kinds, id_name)}

    problems, frames, names, ids = columns.ColumnErrors(), [], [], []
    for file in _table_files(source, list(kinds), options.suffixes):
        with problems.gather():
            table = options.read(file, list(kinds), also, wanted.__contains__)
            readers: dict[str, Callable[[TableFile, str], pd.Series[Any]]] = {
                "numeric": options.for_file(table).numbers,
                "categorical": columns.categories,
                "text": TableFile.text,
            }
            read = {}
            for name, kind in kinds.items():
                with problems.gather():
                    read[name] = readers[kind](table, name)
            frames.append(pd.DataFrame(read))
            folder = path_text(file).removesuffix(path_text(file.name))
            names += table.frame.index.str.removeprefix(folder).tolist()
            ids += table.text(id_name).tolist() if id_name in table else [""] * len(table.frame)
            for warning in table.warnings:
                log.warning("%s", warning)
    if problems:
        problems.append(f"Settings for reading tables go under `read_options` in {MODEL_FILE}.")
    problems.check()
    frame = pd.concat(frames, ignore_index=True)
    return NewTable(names, frame, {id_name: ids} if id_column or any(ids) else {})


def _table_files(source: Path, needed: list[str], suffixes: tuple[str, ...]) -> list[Path]:
    if not source.is_dir():
        return [source]
    visible = sorted(source.glob("[!.]*"))
    if files := [file for file in visible if table_suffix(file) in suffixes]:
        return files
    raise InputError(
        f"The model takes a table with the columns {some(needed)}, and {source} holds no "
        f"{', '.join(suffixes)} file."
    )


def _as_stored(frame: pd.DataFrame) -> pd.DataFrame:
    """Parquet wants one type in a column, and the reader parses text as it does a file's."""

    def cell(value: Any) -> Any:
        return value if isinstance(value, list | np.ndarray) else str(value)

    stored = frame.rename(columns=str)
    if not stored.columns.is_unique:
        raise InputError("The DataFrame has two columns of one name. Rename one.")
    mixed = [name for name, cells in stored.items() if cells.dtype == object]
    return stored.assign(
        **{str(name): stored[name].map(cell, na_action="ignore") for name in mixed}
    )
