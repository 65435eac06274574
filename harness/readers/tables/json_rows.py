"""The rows of a JSON or JSON Lines file. Numbers stay text, as they do in a CSV file."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.tables.decompression import TableSource
from dgbench.harness.readers.tables.format import TableFormat, WantedColumns

# Not by Arrow or pandas, which would make one name of 1.0 and 1, and round long ids.
DECODER = json.JSONDecoder(parse_float=str, parse_int=str)
# Half of an emoji, as where a post was cut short, is no character. The group is what stays.
HALF_A_PAIR = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)

Record = dict[str, Any]


def read_records(
    source: TableSource, format: TableFormat, wanted: WantedColumns
) -> tuple[str, dict[int, Record]]:
    """What the rows' numbers count, and the rows by them. Either suffix may hold either form."""
    text = "".join(source.text(format.encoding)).rstrip()
    text = HALF_A_PAIR.sub(lambda found: found[1] or r"\ufffd", text)
    values, line = {}, 1
    try:
        first, end = DECODER.raw_decode(text, len(text) - len(text.lstrip())) if text else ([], 0)
        if end == len(text) and (source.suffix == ".json" or not isinstance(first, dict)):
            return "row", dict(enumerate(_records(first, source.name, format, wanted), 1))
        for line, written in enumerate(text.split("\n"), 1):
            if written.strip():
                values[line] = DECODER.decode(written)
                if not isinstance(values[line], dict):
                    raise json.JSONDecodeError("Expecting an object", written, 0)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source.name}, line {line + error.lineno - 1} is not JSON: {error.msg} at character "
            f"{error.colno:,}. Correct it."
        ) from error
    except RecursionError:
        raise InputError(f"{source.name} is nested too deeply to be a table.") from None
    return "line", values


def _records(document: Any, name: str, format: TableFormat, wanted: WantedColumns) -> list[Record]:
    """From a list of objects, an object of columns, or keys within keys that are cells."""
    if isinstance(document, dict):
        values = list(document.values())
        if wanted.count_in(document):
            return _as_records(document, name)
        if {"columns", "data"} <= document.keys() and isinstance(document["columns"], list):
            format = format.model_copy(update={"columns": list(map(str, document["columns"]))})
            document = document["data"]  # pandas's orient="split"
        elif not format.columns:
            tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
            if len(tables) == 1:  # beside a version, a schema or the like
                document = tables[0]
            elif all(_is_one_row(v) and wanted.count_in(v) for v in values):
                document = values  # its keys only name the rows

    rows = list(_flattened(document, (), name, wanted))
    usual = [key for key in format.nested_columns() if key in wanted.required]
    names = format.columns or (usual if rows and not rows[0][1] else [])
    for number, (cells, _) in enumerate(rows, 1):
        if len(cells) != len(names):
            shown = ", ".join(repr(cell)[:30] for cell in cells[:5])
            raise InputError(
                f"{name}, row {number} has {len(cells)} nested keys or values ({shown}), and "
                f"{len(names)} have a column. Name them in order with `columns`."
            )
    return [record | dict(zip(names, cells, strict=True)) for cells, record in rows]


def _flattened(
    node: Any, above: tuple[Any, ...], name: str, wanted: WantedColumns
) -> Iterator[tuple[tuple[Any, ...], Record]]:
    """Each row's cells that have no name, from the outermost key inwards, and those that do."""
    if isinstance(node, dict) and not wanted.count_in(node):
        for key, inner in node.items():
            yield from _flattened(inner, (*above, key), name, wanted)
        return
    if isinstance(node, dict):
        node = _as_records(node, name)
    for item in node if isinstance(node, list) else [node]:
        if isinstance(item, dict):
            yield above, item
        else:
            yield (*above, *(item if isinstance(item, list) else [item])), {}


def _is_one_row(node: Any) -> bool:
    return isinstance(node, dict) and not all(isinstance(v, list | dict) for v in node.values())


def _as_records(node: Record, name: str) -> list[Record]:
    """From one row, or from an object of columns."""
    if _is_one_row(node):
        return [node]
    try:
        frame = pd.DataFrame(node, dtype=object)
    except ValueError as error:
        raise InputError(f"{name}: its columns differ in length or in form.") from error
    return [dict(zip(map(str, frame), row, strict=True)) for row in frame.itertuples(index=False)]
