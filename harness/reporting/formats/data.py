"""CSV and JSON. Figures are not rounded."""

import json
from typing import Any

import pandas as pd

from dgbench.harness.reporting.escaping import one_line, to_csv
from dgbench.harness.reporting.tables.table import Table
from dgbench.harness.reporting.text import words


def rows_as(format: str, rows: list[dict[str, Any]]) -> str:
    if format == "csv":
        return to_csv(pd.DataFrame(rows))
    return "[\n" + ",\n".join(json.dumps(row, allow_nan=False) for row in rows) + "\n]\n"


def table_as(format: str, table: Table) -> str:
    """It keeps its shape. What is shown after a figure gets a column of its own."""
    columns: dict[str, list[float | str | None]] = {}

    def add(heading: str, values: list[float | str | None]) -> None:
        while heading in columns:  # a domain may be called "Method"
            heading += "'"
        columns[heading] = values

    for column in table.columns:
        heading, fields = one_line(column.heading), column.fields
        add(heading, [one_line(f.text) or None if f.value is None else f.value for f in fields])
        if any(one.aside for one in fields):
            kind = "±" if any(one.aside.startswith("±") for one in fields) else "(note)"
            add(f"{heading} {kind}", [one.aside.removeprefix("± ") or None for one in fields])
    if table.name.endswith(words.ORACLE):  # the file has no title to say so
        add("Selection", ["oracle"] * len(table.rows))
    frame = pd.DataFrame(columns, dtype=object)
    if format == "csv":
        return to_csv(frame)
    return frame.to_json(orient="records", double_precision=15) + "\n"
