"""New rows and texts, read and checked as the training table was."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.records import ModelCard
from dgbench.harness.data.encoding import CategoricalColumn, RowEncoder
from dgbench.harness.readers.images.folders import printable
from dgbench.harness.readers.tables import columns
from dgbench.harness.readers.tables.files import TableFile
from dgbench.harness.readers.tables.format import column_key, some
from dgbench.harness.readers.tables.sources import table_suffix
from dgbench.harness.readers.tables.unlabelled import ReadOptions
from dgbench.harness.serving.model import DESCRIPTION

USUAL_ID = "id"
ColumnReader = Callable[[TableFile, str], "pd.Series[Any]"]

log = logging.getLogger("dgbench")


@dataclass(frozen=True)
class NewTable:
    names: list[str]  # each row's file and line
    frame: pd.DataFrame  # the model's columns
    ids: dict[str, list[str]]  # the id column as it was written, if there is one


def read_rows(card: ModelCard, source: Path, id_column: str | None) -> NewTable:
    encoder = RowEncoder.model_validate(card.preprocessing["encoder"])
    table = _read(card, source, {c.name: c.kind for c in encoder.columns}, id_column)
    if empty := [str(name) for name, cells in table.frame.items() if cells.isna().all()]:
        log.warning("These columns are wholly empty, and count as missing: %s.", some(empty))
    for column in encoder.columns:
        if isinstance(column, CategoricalColumn) and (
            unseen := column.unseen(table.frame[column.name])
        ):
            log.warning(
                "Column '%s' has categories that training never saw, taken as missing: %s.",
                column.name,
                some(map(repr, unseen)),
            )
    return table


def read_texts(card: ModelCard, source: Path, id_column: str | None) -> NewTable:
    table = _read(card, source, dict.fromkeys(card.preprocessing["columns"], "text"), id_column)
    if (empty := (table.frame == "").any(axis=1)).any():
        places = (name for name, is_empty in zip(table.names, empty, strict=True) if is_empty)
        log.warning("A text is empty at %s, so its label means little.", some(places))
    return table


def _read(
    card: ModelCard, source: Path, kinds: Mapping[str, str], id_column: str | None
) -> NewTable:
    """The rows of a table, or of a folder's tables, with each column read as its kind."""
    try:
        options = ReadOptions(**card.preprocessing["read_options"])
    except ValidationError as error:
        wrong = "; ".join(f"{e['loc'][0]}: {e['msg']}" for e in error.errors())
        raise InputError(f"Correct `read_options` in {DESCRIPTION}: {wrong}.") from error
    also = [id_column] if id_column else []
    id_name = id_column or USUAL_ID
    wanted = {column_key(name) for name in (*kinds, id_name)}

    problems, frames, names, ids = columns.ColumnErrors(), [], [], []
    for file in _table_files(source, list(kinds), options.suffixes):
        with problems.gather():
            table = options.read(file, list(kinds), also, wanted.__contains__)
            readers: dict[str, ColumnReader] = {
                "numeric": options.for_file(table).numbers,
                "categorical": columns.categories,
                "text": TableFile.text,
            }
            read = {}
            for name, kind in kinds.items():
                with problems.gather():
                    read[name] = readers[kind](table, name)
            frames.append(pd.DataFrame(read))
            folder = printable(file).removesuffix(printable(file.name))
            names += table.frame.index.str.removeprefix(folder).tolist()
            ids += table.text(id_name).tolist() if id_name in table else [""] * len(table.frame)
            for warning in table.warnings:
                log.warning("%s", warning)
    if problems:
        problems.append(f"Settings for reading tables go under `read_options` in {DESCRIPTION}.")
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
