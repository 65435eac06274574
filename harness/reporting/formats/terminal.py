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
        width=max(width or shutil.get_terminal_size().columns, 40),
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
        for grid in _grids(table, console.width):
            console.print()
            console.print(grid)
        console.print()
        for line in (table.legend("*", "~"), *table.notes):
            console.print(Text(one_line(line), "dim"))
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


def _open_with(console: Console, opening: Opening) -> None:
    console.print(Text.assemble((f"{one_line(opening.title)}: ", "bold"), one_line(opening.lead)))
    for warning in opening.warnings:
        console.print(Text.assemble(("Warning: ", "yellow"), one_line(warning)))
    if opening.advice:
        console.print(Text(one_line(opening.advice)))
    if opening.command:
        # Never broken into lines, so that it runs as it is pasted.
        console.print(Text(f"  {printable(opening.command)}", "cyan"), soft_wrap=True)
    console.print()


def _grids(table: Table, limit: int) -> Iterable[Grid]:
    """Figures never wrap: long names do, and columns that don't fit go in a further block."""
    columns = [_column(column.fields) for column in table.columns]
    header = [one_line(column.heading) for column in table.columns]
    widths = [max(text.cell_len for text in column) for column in columns]
    whole = [max(w, cell_len(heading)) for w, heading in zip(widths, header, strict=True)]
    if sum(whole) + GAP * (len(whole) - 1) > limit:
        words = [min(20, max(map(cell_len, heading.split()), default=1)) for heading in header]
        whole = list(map(max, widths, words))
        for i in range(table.labels):
            whole[i] = min(whole[i], limit // (2 + table.labels))
    room = limit - sum(whole[: table.labels]) - GAP * table.labels
    whole = whole[: table.labels] + [min(w, room) for w in whole[table.labels :]]
    for block in table.blocks([w + GAP for w in whole], limit + GAP):
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for i in block:
            grid.add_column(Text(header[i]), width=whole[i], overflow="fold")
        for row in zip(*(columns[i] for i in block), strict=True):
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
