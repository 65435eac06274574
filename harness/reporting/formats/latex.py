"""Floats to `\\input` into a document that loads booktabs."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator

from dgbench.harness.reporting import escaping
from dgbench.harness.reporting.sections import Document
from dgbench.harness.reporting.slugs import slug
from dgbench.harness.reporting.tables.table import Field, Table
from dgbench.harness.reporting.text.opening import Opening

LINE = 397  # points: 5.5 inches, a usual conference page
# Type sizes, by the points that a digit takes and that lie between two columns.
SIZES = {
    (4.63, 12): r"\small",
    (4.25, 6): r"\footnotesize\setlength{\tabcolsep}{3pt}",
    (4.0, 4): r"\scriptsize\setlength{\tabcolsep}{2pt}",
}
WIDTH = LINE // 4  # digits of the smallest, in which a gap takes one
ROWS = 30
NEEDS = r"% Needs \usepackage{booktabs}."


def render(document: Document) -> str:
    parts = [NEEDS, *map(_opening, document.openings)]
    parts += [r"\suppressfloats[t]"] * bool(document.openings)  # no table floats above them
    floats = (text for table in document.tables for text in _floats(table))
    for number, text in enumerate(floats, 1):
        parts.append(text + "\n\\clearpage" * (number % 16 == 0))  # LaTeX queues few floats
    if document.notes:
        items = (rf"\item {escaping.latex(note)}" for note in document.notes)
        parts.append("\n".join([r"\begin{itemize}", *items, r"\end{itemize}"]))
    return "\n\n".join(parts) + "\n"


def one_table(table: Table) -> str:
    """With all of its rows in each float, a line for each."""
    return "\n\n".join([NEEDS, *_floats(table, is_split=False)]) + "\n"


def _floats(table: Table, is_split: bool = True) -> Iterator[str]:
    """One float, or as many as it takes to fit the page."""
    columns = table.columns
    numeric = [column.is_numeric for column in columns]
    lengths = [max(map(_width, [c.heading, *map(str, c.fields)])) for c in columns]
    widths = _widths(table, lengths)
    longest = [max(_width(str(one)) for one in column.fields) for column in columns]
    wrapped = max(-(-length // width) for length, width in zip(longest, widths, strict=True))
    height = max(1, ROWS // wrapped if is_split else len(table.rows))
    caption = escaping.latex(" ".join([f"{table.title}.", table.legend(), *table.notes]))
    label = rf"\label{{tab:{slug(table.label or table.title)}}}"
    for block in table.blocks([width + 1 for width in widths], WIDTH):
        layout = "".join(
            f"p{{{widths[i] / 2}em}}" if widths[i] < longest[i] else "lr"[numeric[i]] for i in block
        )
        fitting = [(d, gap) for d, gap in SIZES if sum(d * widths[i] + gap for i in block) <= LINE]
        size = SIZES[max(fitting, default=min(SIZES))]
        for start in range(0, len(table.rows), height):
            rows = table.rows[start : start + height]
            yield "\n".join(
                [
                    r"\begin{table}[htbp]",
                    rf"\centering{size}",
                    rf"\caption{{{caption}}}{label}\smallskip",
                    rf"\begin{{tabular}}{{{layout}}}",
                    r"\toprule",
                    " & ".join(_heading(columns[i].heading, widths[i]) for i in block) + r" \\",
                    r"\midrule",
                    *(_line(row[i] for i in block) for row in rows),
                    r"\bottomrule",
                    r"\end{tabular}",
                    r"\end{table}",
                ]
            )
            caption, label = escaping.latex(f"{table.title}, continued. {table.caption}"), ""


def _widths(table: Table, lengths: list[int]) -> list[int]:
    """Figures never wrap. Where the table is too wide, headings and long names do."""
    room = WIDTH - len(lengths)
    if sum(lengths) <= room:
        return lengths
    widths = []
    for column, length in zip(table.columns, lengths, strict=True):
        word = 1 + max(map(_width, column.heading.split()), default=0)
        own = max(_width(str(one)) for one in column.fields)
        widths.append(min(length, max(word, own if column.is_numeric else min(own, 16))))
    # What is left goes to the names, or to the settings.
    i = -1 if table.kind == "chosen" else 0
    widths[i] = min(lengths[i], widths[i] + max(0, room - sum(widths)))
    return widths


def _width(text: str) -> int:
    """In digits."""
    narrow, wide = (len(re.findall(kind, text)) for kind in (r"[][ .,()'fijlrt]", "[A-Zmw±+<%&-]"))
    return max(1, math.ceil(len(text) - 0.35 * narrow + 0.55 * wide))


def _heading(text: str, width: int) -> str:
    if _width(text) <= width:
        return escaping.latex(text)
    lines = textwrap.wrap(text, max(1, width * len(text) // _width(text)), break_long_words=False)
    return r"\shortstack[l]{" + r"\\".join(map(escaping.latex, lines)) + "}"


def _line(fields: Iterable[Field]) -> str:
    def field(one: Field) -> str:
        text, aside = one.text, one.aside
        if one.value is not None:
            text, aside = (part.replace("-", "\N{MINUS SIGN}") for part in (text, aside))
        text = rf"\textbf{{{escaping.latex(text)}}}" if one.bold else escaping.latex(text)
        text = rf"\underline{{{text}}}" if one.tied else text
        return f"{text} {escaping.latex(aside)}".rstrip()

    return " & ".join(map(field, fields)) + r" \\"


def _opening(opening: Opening) -> str:
    title, lines = rf"\textbf{{{escaping.latex(opening.title)}:}} " * bool(opening.title), []
    for text, kind in opening.lines:
        if kind == "command":
            lines.append(rf"{{\raggedright\ttfamily\small {escaping.latex_command(text)}\par}}")
        else:
            lines.append(title + r"\emph{Warning:} " * (kind == "warning") + escaping.latex(text))
        title = ""
    return "\n\n".join(rf"\noindent {line}" for line in lines) + r"\par\medskip"
