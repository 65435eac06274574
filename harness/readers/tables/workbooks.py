"""The table in an Excel or OpenDocument workbook, with its cells as a CSV file would have them."""

import datetime
import io
from typing import Any

import pandas as pd

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.readers.tables.decompression import TableSource
from dgbench.harness.readers.tables.delimited import HEADER_SEARCH, NO_HEADER, is_idle
from dgbench.harness.readers.tables.format import TableFormat, WantedColumns, some

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SHEET = "sheet"  # a study that asks for this column gets all sheets, each row with its sheet's name


def read_sheets(
    source: TableSource, format: TableFormat, wanted: WantedColumns
) -> dict[str, pd.DataFrame]:
    """The sheet that has the wanted columns, under their keys, with its rows' numbers as index."""
    from python_calamine import CalamineError

    try:
        book = pd.read_excel(
            io.BytesIO(source.stream.read()),
            sheet_name=None,
            header=None,
            dtype=object,
            na_filter=False,
            engine="calamine",
        )
    except CalamineError as error:
        raise InputError(
            f"{source.name} is not a whole workbook, or has a password ({error}). Save it anew."
        ) from error
    sheets = {
        name: _table(cells.map(_text).astype(str), format, wanted)
        for name, cells in book.items()
        if len(cells) > format.skip_rows
    }
    if format.sheet and len(book) > 1:
        if format.sheet not in sheets:
            hint = suggest(format.sheet, list(sheets))
            raise InputError(f"{source.name} has no sheet '{format.sheet}' with rows. {hint}")
        sheets = {format.sheet: sheets[format.sheet]}
    if not sheets:
        raise InputError(f"{source.name} has no rows.")
    most = max(wanted.count_in(table.columns) for table in sheets.values())
    fitting = {
        name: table for name, table in sheets.items() if wanted.count_in(table.columns) == most
    }
    name, first = next(iter(fitting.items()))
    if SHEET in wanted.required and SHEET not in first:
        fitting = {name: table.assign(**{SHEET: name}) for name, table in fitting.items()}
    elif len(fitting) > 1 and most == len(set(wanted.required)):
        raise InputError(
            f"{source.name} has the table's columns in several sheets: {some(fitting)}. Choose one "
            f"with `sheet`. If each is a domain, name '{SHEET}' as the column of domains."
        )
    for name, table in fitting.items():
        wanted.places(
            list(table.columns), f"{source.name}, sheet {name}", NO_HEADER * (not format.columns)
        )
    return fitting


def _table(cells: pd.DataFrame, format: TableFormat, wanted: WantedColumns) -> pd.DataFrame:
    cells = cells.set_axis(cells.index + 1).iloc[format.skip_rows :]
    cells = cells.loc[:, (cells != "").any()]
    head = cells.head(HEADER_SEARCH).to_numpy().tolist()
    place = max(
        range(len(head)),
        key=lambda row: wanted.count_in(head[row]) or -head[row].count("") / len(head[row] or "-"),
    )
    header, body = head[place], cells.iloc[place + 1 :]
    if format.columns and wanted.count_in(header) < len(set(wanted.required)):
        header, body = wanted.layout(format.columns, cells.shape[1]), cells
        if len(header) != cells.shape[1]:
            raise InputError(f"`columns` has {len(header)} names for a sheet's {cells.shape[1]}.")
    body = body.set_axis(wanted.keys(header), axis=1)
    return body[~is_idle(body, header, wanted)]


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell)
