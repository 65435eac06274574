"""Tables for a terminal, or for a pipe."""

import io
import shutil
from collections.abc import Iterable, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from dgbench.harness.reporting.escaping import one_line, printable
from dgbench.harness.reporting.sections import Document
from dgbench.harness.reporting.tables.table import Field, Table
from dgbench.harness.reporting.text.opening import Opening

GAP = 2
MOST_CHOSEN = 40


def render(document: Document, width: int | None, colour: bool) -> str:
    output = io.StringIO()
    console = Console(
        file=output,
        width=usable(width),
        height=25,  # or rich takes both sizes from a dumb terminal
        force_terminal=colour,
        force_jupyter=False,
        color_system="standard" if colour else None,
    )
    for opening in document.openings:
        _open_with(console, opening)
    for table in document.tables:
        table = table.abridged(MOST_CHOSEN if document.tables[1:] else None)
        console.print(Text(one_line(table.title), "bold"))
        for place, grid in enumerate(_grids(table, console.width)):
            console.line(place > 0)
            console.print(grid)
        console.print(Text(one_line(table.legend("*", "~")), "dim"))
        for line in map(one_line, table.notes):  # those on a shift are its findings
            console.print(Text(f"\n{line}") if table.kind == "shift" else Text(line, "dim"))
        console.print()
    if document.notes:
        console.print(Text("Notes", "bold"))
        listed = Grid.grid(padding=(0, 1))
        listed.add_column()
        listed.add_column(overflow="fold")
        for note in document.notes:
            listed.add_row("-", Text(one_line(note)))
        console.print(listed)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines()).rstrip() + "\n"


def usable(width: int | None) -> int:
    return max(width or shutil.get_terminal_size().columns, 40)


def _open_with(console: Console, opening: Opening) -> None:
    title = f"{one_line(opening.title)}: " * bool(opening.title)
    for text, kind in opening.lines:
        if kind == "command":  # never broken into lines, so that it runs as it is pasted
            console.print(Text(f"  {printable(text)}", "cyan"), soft_wrap=True)
        else:
            warning = "Warning: " * (kind == "warning")
            console.print(Text.assemble((title, "bold"), (warning, "yellow"), one_line(text)))
        title = ""
    console.print()


def layout(table: Table, limit: int) -> tuple[list[int], list[list[int]]]:
    """Each column's width, and the blocks of columns that fit side by side.

    Figures never wrap: long names do.
    """
    header = [one_line(column.heading) for column in table.columns]
    widths = [max(text.cell_len for text in _column(column.fields)) for column in table.columns]
    whole = [max(w, cell_len(heading)) for w, heading in zip(widths, header, strict=True)]
    if sum(whole) + GAP * (len(whole) - 1) > limit:
        words = [min(20, max(map(cell_len, heading.split()), default=1)) for heading in header]
        whole = list(map(max, widths, words))
        for i in range(table.labels):
            whole[i] = min(whole[i], limit // (2 + table.labels))
    room = limit - sum(whole[: table.labels]) - GAP * table.labels
    whole = whole[: table.labels] + [min(w, room) for w in whole[table.labels :]]
    return whole, table.blocks([w + GAP for w in whole], limit + GAP)


def _grids(table: Table, limit: int) -> Iterable[Grid]:
    widths, blocks = layout(table, limit)
    for block in blocks:
        columns = [table.columns[i] for i in block]
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for i, column in zip(block, columns, strict=True):
            grid.add_column(Text(one_line(column.heading)), width=widths[i], overflow="fold")
        for row in zip(*(_column(column.fields) for column in columns), strict=True):
            grid.add_row(*row)
        yield grid


def _column(fields: Sequence[Field]) -> list[Text]:
    """Numbers line up on their last digit."""
    digits = max((len(field.text) for field in fields if field.value is not None), default=0)
    return [
        Text.assemble(
            (
                one_line(field.text) if field.value is None else field.text.rjust(digits),
                "bold" if field.bold else "dim" if field.muted else "",
            ),
            (f" {field.aside}".rstrip(), "dim"),
            " *" * field.bold,
            (" ~" * field.tied, "dim"),
        )
        for field in fields
    ]
