"""What a run ends with: the recommendation and the headline table, on one screen."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from rich.cells import cell_len

from dgbench.harness.reporting import shift
from dgbench.harness.reporting.formats import terminal
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.sections import Document
from dgbench.harness.reporting.tables import fields, scores
from dgbench.harness.reporting.tables.in_domain import finding
from dgbench.harness.reporting.tables.table import Table
from dgbench.harness.reporting.text import notes, opening, words
from dgbench.harness.reporting.text.opening import Opening
from dgbench.harness.reporting.text.recommendation import Line, advise
from dgbench.harness.reporting.text.warnings import warnings
from dgbench.harness.results.leaderboard import Leaderboard

HEIGHT = 24 - 3  # the page's path follows, and then the prompt
# Each of these is cut in turn, down to that many, until the whole fits.
CUTS = (
    *(("warnings", 1), ("rows", 5), ("shifts", 1), ("datasets", 1)),
    *(("shifts", 0), ("warnings", 0), ("rows", 3)),
)


def render(report: Report, width: int | None, colour: bool) -> str:
    width, openings = terminal.usable(width), opening.recommendations(report)
    table, order = _headline(report)
    table, hidden = _narrowed(table, width)
    said = [text for board in report.boards for text in _warnings(report, board)]
    said += notes.on_report(report)
    reference = table.board and report.references.get(table.board)
    won_back = [Line(text)] if reference and (text := finding(reference, table.metric)) else []
    shifts = shift.largest(report, table.board.dataset) if table.board else []
    sizes = {"warnings": min(len(said), 6), "rows": min(len(order), 12), "datasets": 3, "shifts": 2}

    def shown(colour: bool) -> str:
        own = table.only(sorted(order[: sizes["rows"]]))
        own = replace(own, notes=list(fields.footnotes(own.columns)))
        document = Document([own], openings[: sizes["datasets"]])
        differ = " ".join(shifts[: sizes["shifts"]])
        lines = won_back + [Line(f"The domains differ: {differ}")] * bool(differ)
        lines += [Line(text, "warning") for text in said[: sizes["warnings"]]]
        counts = {"dataset": len(openings), "row": len(order), "warning": len(said)}
        left = {"column": hidden} | {noun: n - sizes[f"{noun}s"] for noun, n in counts.items()}
        if more := [words.count(n, f"more {noun}") for noun, n in left.items() if n > 0]:
            lines.append(Line(f"The report has {words.listed(more)}."))
        parts = [document, *[Document([], [Opening("", lines)])] * bool(lines)]
        return "".join(terminal.render(part, width, colour) for part in parts)

    for part, least in CUTS:
        while sizes[part] > least and _height(shown(False), width) > HEIGHT:
            sizes[part] -= 1
    return shown(colour)


def _headline(report: Report) -> tuple[Table, list[int]]:
    """And its rows, with those that matter most first."""
    first = report.boards[0]
    board, found, *_ = advise(report, first.dataset, first.headline)
    table = next(chain(scores.summary_tables(report), scores.held_out(report, board)))
    reference = [report.references[board].label] if board in report.references else []
    wanted = [found.label, board.baseline, *reference]
    wanted += [*board.ranking(board.headline), *board.by_label]
    ranks = {label: rank for rank, label in enumerate(dict.fromkeys(wanted))}
    labels = [row[0].text for row in table.rows]
    order = sorted(range(len(labels)), key=lambda i: ranks.get(labels[i], len(ranks)))
    return table, order


def _narrowed(table: Table, width: int) -> tuple[Table, int]:
    """To one block, and how many columns that loses. All spreads but the main one go first."""
    if terminal.layout(table, width)[1][1:]:
        columns = [
            column._replace(fields=[one._replace(aside="") for one in column.fields])
            if column.is_numeric and not column.is_main
            else column
            for column in table.columns
        ]
        table = replace(table, columns=columns)
    kept = [table.columns[i] for i in terminal.layout(table, width)[1][0]]
    return replace(table, columns=kept), len(table.columns) - len(kept)


def _warnings(report: Report, board: Leaderboard) -> Iterator[str]:
    whose = f"{board.title}: " * (len(report.boards) > 1)
    return (whose + text for text in warnings(board, board.headline))


def _height(text: str, width: int) -> int:
    return sum(max(1, math.ceil(cell_len(line) / width)) for line in text.splitlines())
