"""A CSV or TSV file: which line is its header, and on which line each row starts."""

import contextlib
import csv
import itertools
import re
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from dgbench.harness.core.errors import InputError
from dgbench.harness.readers.tables.decompression import TableSource
from dgbench.harness.readers.tables.format import TableFormat, WantedColumns, some

DELIMITERS = ",;\t|"
HEADER_SEARCH = 30  # lines
NO_HEADER = "If the file has no header, name its columns in order with `columns`."
UNUSED_DELIMITER, UNUSED_QUOTE = "\x1f", "\x1e"

Body: TypeAlias = bytes | bytearray


def read_delimited(
    source: TableSource, format: TableFormat, wanted: WantedColumns
) -> tuple[pd.DataFrame, str]:
    """The cells as text under their columns' keys, with lines as the index; and the delimiter."""
    content = bytearray()  # it grows, and loses its header, without being copied
    for block in source.text(format.encoding):
        content += block.encode()
    most = format.skip_rows + HEADER_SEARCH
    head = [line[0] for line in itertools.islice(re.finditer(rb".*\n|.+", content), most)]
    searched = [line.decode() for line in head[format.skip_rows :]]
    if not (found := _find_header(searched, format, wanted)):
        raise InputError(f"{source.name} has no rows.")
    header, delimiter, start = found
    wanted.places(header, source.name, "" if format.columns else NO_HEADER)

    above, keys = head[: format.skip_rows + start], wanted.keys(header)
    del content[: sum(map(len, above))]
    body: Body = content
    del content
    first_line = len(above) + 1
    quote = '"' if format.quoted is not False and b'"' in body else UNUSED_QUOTE
    if delimiter == " " and (paths := format.column_of_paths()) in keys:
        body = _with_quoted_paths(body, keys.index(paths), len(keys), quote)
    body, separator = _tidied(body, delimiter, quote, source.name, first_line)
    cells, widths = _cells(body, len(header), separator, quote)

    lines = np.arange(len(cells)) + first_line
    if quote == '"' and body.count(b"\n", 0, -1) >= len(cells):
        breaks = _count(cells, "\n")
        lines += np.cumsum(breaks) - breaks
        # Two stray marks in an unquoted TSV would swallow the rows between them.
        swallowed = lines[breaks * _count(cells, "\t") > 0]
        if format.quoted is None and delimiter == "\t" and len(swallowed):
            raise _open_quote(source.name, swallowed[0])
    named = max(place for place, title in enumerate(header) if title.strip()) + 1
    frame = cells.to_pandas(types_mapper=pd.ArrowDtype).set_axis(keys, axis=1).set_axis(lines)
    idle = is_idle(frame, header, wanted)
    if len(header) == 1 and quote == '"':  # programs quote a row's only cell where it is empty
        idle &= np.array([line != b'""' for line in body.split(b"\n")])[lines - first_line]
    if (ragged := ((widths < named) & ~idle) | (widths > len(header))).any():
        rows = map("line {} has {}".format, lines[ragged], widths[ragged])
        raise InputError(
            f"{source.name} has {named} columns, but {some(rows, ragged.sum())}. Give every row "
            "all its cells, and quote those that hold the `delimiter`, or name the right one. "
            "Remove notes below the table, and pass over those above it with `skip_rows`."
        )
    return frame[~idle] if idle.any() else frame, delimiter


def is_idle(cells: pd.DataFrame, header: list[str], wanted: WantedColumns) -> NDArray[np.bool_]:
    """Whether each row is empty, or the header again where files were joined."""
    suspects, idle = np.arange(len(cells)), np.zeros(len(cells), bool)
    for place, title in enumerate(header):
        column = pa.array(cells.iloc[:, place].array)
        written = pc.utf8_trim_whitespace(column.take(suspects) if place else column)
        spellings = pc.ascii_lower(pa.array(["", title.strip()], written.type))
        if not len(suspects := suspects[np.asarray(pc.is_in(pc.ascii_lower(written), spellings))]):
            return idle
    keys, rows = wanted.keys(header), cells.iloc[suspects].to_numpy().tolist()
    idle[suspects] = [not "".join(row).strip() or wanted.keys(row) == keys for row in rows]
    return idle


def _find_header(
    head: list[str], format: TableFormat, wanted: WantedColumns
) -> tuple[list[str], str, int] | None:
    """The header, the delimiter, and how many lines precede the data.

    The header is the line that names most of the required columns, so titles are passed over.
    """
    options = [
        (*_first_row(head, place, delimiter, format.quoted is not False), delimiter)
        for place, line in enumerate(head)
        for delimiter in format.delimiter or DELIMITERS
        if line.strip(DELIMITERS + ' "\n')
    ]
    if not options:
        return None
    header, end, delimiter = max(options, key=lambda option: wanted.count_in(option[0]))
    if (names := format.columns) and wanted.count_in(header) < len(set(wanted.required)):
        first = min(options, key=lambda option: abs(len(option[0]) - len(names)))
        return wanted.layout(names, len(first[0])), first[2], 0
    if not wanted.count_in(header):
        header, _, delimiter = max(options, key=lambda o: (len(o[0]) > 1, -o[1], len(o[0])))
    return header, delimiter, end


def _first_row(head: list[str], place: int, delimiter: str, quoted: bool) -> tuple[list[str], int]:
    """The cells that start on this line, and where they end: a heading may be wrapped."""
    csv.field_size_limit(2**31 - 1)  # a cell may hold a whole document
    quoting = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    dialect: dict[str, Any] = {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": True}
    reader = csv.reader(head[place:], strict=True, **dialect)
    with contextlib.suppress(csv.Error):
        return next(reader), place + reader.line_num
    return next(csv.reader([head[place]], **dialect)), place + 1


def _with_quoted_paths(body: Body, place: int, width: int, quote: str) -> bytes:
    """In "Alarm Clock/1.jpg 0", what the other columns leave over is the path."""
    line = rf"(?m)^( *(?:\S+ +){{{place}}})([^\s{quote}][^\n{quote}]*? [^\n{quote}]*?\S)"
    after = rf"((?: +\S+){{{width - place - 1}}}) *$"
    return re.sub(line + after, rf"\1{quote}\2{quote}\3", body.decode()).encode()


def _tidied(body: Body, delimiter: str, quote: str, name: str, line: int) -> tuple[Body, str]:
    """With a separator that Arrow takes. It would silently mend an open quotation mark."""
    is_plain = delimiter.isascii() and delimiter not in ' "\r\n'
    if is_plain and quote == UNUSED_QUOTE:
        return body, delimiter
    bounds = pa.py_buffer(np.array([0, len(body)], np.int64))
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, bounds, pa.py_buffer(body)])
    mark = rf"\x{{{ord(delimiter):x}}}"
    quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"
    bare = rf"(?:[^{quote} {mark}\n][^{mark}\n]*)?"
    cell = f"(?:{quoted}| *{bare})"
    if is_plain and pc.match_substring_regex(text, rf"^{cell}(?:[{mark}\n]{cell})*$")[0].as_py():
        return body, delimiter
    after = "" if delimiter == " " else " *"
    padded = rf" *(?:({quoted}){after}|({bare}))(?:(\n)|{mark})"
    text = pa.array([body.decode().removesuffix("\n") + "\n"], pa.large_string())
    rest = pc.replace_substring_regex(text, f"^(?:{padded})*", "", max_replacements=1)[0].as_py()
    if rest:
        raise _open_quote(name, line + text[0].as_py().count("\n") - rest.count("\n"))
    tidy = pc.replace_substring_regex(text, padded, rf"\1\2{UNUSED_DELIMITER}\3")[0].as_py()
    return tidy.replace(f"{UNUSED_DELIMITER}\n", "\n").encode(), UNUSED_DELIMITER


def _cells(body: Body, width: int, separator: str, quote: str) -> tuple[pa.Table, NDArray[Any]]:
    """Every row, filled up or cut to `width`, and how many cells it has but for spare ones."""
    schema = pa.schema((str(place), pa.string()) for place in range(width))
    odd: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "skip"

    def parse(handler: Any = None, **reading: Any) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.py_buffer(body or b"\n"),
            pyarrow.csv.ReadOptions(column_names=schema.names, **reading),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char=quote,
                newlines_in_values=quote == '"',
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            pyarrow.csv.ConvertOptions(column_types=schema, check_utf8=False),
        )

    try:
        cells = parse()
    except pa.ArrowInvalid:  # only one thread can number the rows, and a block must hold a row
        cells = parse(set_aside, use_threads=False, block_size=min(len(body) + 1, 2**30))
    widths = np.full(len(cells) + len(odd), width)
    if not odd:
        return cells, widths
    places = np.array([row.number - 1 for row in odd])
    rows = list(csv.reader((row.text for row in odd), delimiter=separator, quotechar=quote))
    widths[places] = [len(row if "".join(row[width:]).strip() else row[:width]) for row in rows]
    even = ((row + [""] * width)[:width] for row in rows)
    filled = pa.table([*map(pa.array, zip(*even, strict=True))], schema=schema)
    order = np.concatenate([np.delete(np.arange(len(widths)), places), places]).argsort()
    return pa.concat_tables([cells, filled]).take(order), widths


def _count(cells: pa.Table, character: str) -> NDArray[np.int64]:
    return np.asarray(sum(pc.count_substring(one, character).to_numpy() for one in cells.columns))


def _open_quote(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, line {line}: a quotation mark does not close at the end of its cell. If the "
        "file does not quote its cells, give `quoted: false`."
    )
