"""GitHub's Markdown."""

import textwrap
from collections.abc import Iterator

from dgbench.harness.reporting import escaping
from dgbench.harness.reporting.sections import Document
from dgbench.harness.reporting.tables.table import Field


def render(document: Document) -> str:
    return "\n\n".join(_paragraphs(document)) + "\n"


def _paragraphs(document: Document) -> Iterator[str]:
    for opening in document.openings:
        title = f"**{escaping.markdown(opening.title)}:** " * bool(opening.title)
        for text, kind in opening.lines:
            if kind == "command":
                yield textwrap.indent(escaping.printable(text), "    ")
            else:
                yield "> **Warning:** " * (kind == "warning") + title + escaping.markdown(text)
            title = ""
    for table in document.tables:
        lines = [
            [escaping.markdown(column.heading) for column in table.columns],
            ["--:" if column.is_numeric else ":--" for column in table.columns],
            *([_field(one) for one in row] for row in table.rows),
        ]
        yield f"## {escaping.markdown(table.title)}"
        yield "\n".join(f"| {' | '.join(line)} |" for line in lines)
        yield from map(escaping.markdown, (table.legend(tie="Italic"), *table.notes))
    if document.notes:
        yield "## Notes"
        yield "\n".join(f"- {escaping.markdown(note)}" for note in document.notes)


def _field(one: Field) -> str:
    # A figure is our own text, and its interval's brackets make no link.
    text = escaping.markdown(str(one)) if one.value is None else str(one)
    return f"**{text}**" if one.bold else f"*{text}*" if one.tied else text
