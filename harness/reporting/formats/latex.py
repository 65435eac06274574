"""Floats to `\\input` into a document that loads booktabs."""

from collections.abc import Iterable, Iterator

from dgbench.harness.reporting import escaping
from dgbench.harness.reporting.sections import Document
from dgbench.harness.reporting.slugs import slug
from dgbench.harness.reporting.tables.table import Field, Table
from dgbench.harness.reporting.text.opening import Opening

# How many characters fit on a line of 5.5 inches, a usual conference page.
SMALL, WIDTH = 80, 96
ROWS = 30
NEEDS = r"% Needs \usepackage{booktabs}."


def render(document: Document) -> str:
    parts = [NEEDS, *map(_opening, document.openings)]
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
    longest = [max(len(str(one)) for one in column.fields) for column in columns]
    lengths = [max(len(column.heading), own) for column, own in zip(columns, longest, strict=True)]
    # Figures never wrap. Long names do, and the last column of words takes what is left.
    widths = [
        max(min(length, 25), longest[i])
        if numeric[i]
        else min(length, 30 if table.labels == 1 else 16)
        for i, length in enumerate(lengths)
    ]
    if table.kind == "chosen":
        widths[-1] = min(lengths[-1], WIDTH - sum(widths[:-1]) - 2 * len(widths))
    wrapped = max(-(-length // width) for length, width in zip(lengths, widths, strict=True))
    height = max(1, ROWS // wrapped if is_split else len(table.rows))
    caption = escaping.latex(" ".join([f"{table.title}.", table.legend(), *table.notes]))
    label = rf"\label{{tab:{slug(table.title)}}}"
    for block in table.blocks([width + 2 for width in widths], WIDTH):
        layout = "".join(
            f"p{{{widths[i] / 2}em}}" if widths[i] < lengths[i] else "lr"[numeric[i]] for i in block
        )
        is_roomy = sum(widths[i] + 2 for i in block) <= SMALL
        size = r"\small" if is_roomy else r"\footnotesize\setlength{\tabcolsep}{3pt}"
        for start in range(0, len(table.rows), height):
            rows = table.rows[start : start + height]
            yield "\n".join(
                [
                    r"\begin{table}[htbp]",
                    rf"\centering{size}",
                    rf"\caption{{{caption}}}{label}\smallskip",
                    rf"\begin{{tabular}}{{{layout}}}",
                    r"\toprule",
                    _line(Field(columns[i].heading) for i in block),
                    r"\midrule",
                    *(_line(row[i] for i in block) for row in rows),
                    r"\bottomrule",
                    r"\end{tabular}",
                    r"\end{table}",
                ]
            )
            caption, label = escaping.latex(f"{table.title}, continued. {table.caption}"), ""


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
    lines = [rf"\textbf{{{escaping.latex(opening.title)}:}} {escaping.latex(opening.lead)}"]
    lines += [rf"\emph{{Warning:}} {escaping.latex(warning)}" for warning in opening.warnings]
    if opening.advice:
        lines.append(escaping.latex(opening.advice))
    if opening.command:
        command = escaping.latex(opening.command)
        lines.append(rf"{{\raggedright\ttfamily\small {command}\par}}")
    return "\n\n".join(rf"\noindent {line}" for line in lines)
