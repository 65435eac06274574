"""What a report holds as a document, and its tables and figures by name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from dgbench.harness.reporting.figures import Description
from dgbench.harness.reporting.figures.plots import styles_of
from dgbench.harness.reporting.outline import Outline, Panels
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.slugs import by_slug, fitting_slugs, pick
from dgbench.harness.reporting.tables import differences, scores, search
from dgbench.harness.reporting.tables.table import Table
from dgbench.harness.reporting.text import findings, notes
from dgbench.harness.reporting.text.openings import Opening, openings


class Document(NamedTuple):
    tables: Sequence[Table]
    openings: Sequence[Opening] = ()
    notes: Sequence[str] = ()


def document(report: Report) -> Document:
    return Document([*_tables(report)], openings(report), notes.on_report(report))


def headlines(report: Report) -> Document:
    """What a run ends with."""
    verdicts = (t for board in report.boards for t in differences.verdicts(board, board.headline))
    return Document([*_first_tables(report), *verdicts], openings(report), notes.on_report(report))


def one_table(report: Report, wanted: str) -> Table:
    """Among the document's, or else those that otherwise only the page has."""
    named = by_slug((table.title, table) for table in _tables(report))
    if not fitting_slugs(wanted, list(named)):
        cards = (card for outline in _outlines(report) for card in outline.details())
        named |= by_slug((card.title, card) for card in cards if isinstance(card, Table))
    table = named[pick("table", wanted, named)]
    said = list(table.notes)
    for board in [table.board] if table.board else report.boards:  # it will stand alone
        said += [*findings.leaks(board.layout.cells), *findings.outdated_rows(board)]
    return replace(table, notes=list(dict.fromkeys(said)))


def named_figures(report: Report) -> dict[str, Description]:
    return by_slug(
        (card.title_of(figure, outline.board), figure)
        for outline in _outlines(report, most_rows=1)
        for card in (*outline.results(), *outline.details())
        if isinstance(card, Panels)
        for figure in card.figures
    )


def _outlines(report: Report, most_rows: int | None = None) -> list[Outline]:
    styles = styles_of(report.boards)
    return [Outline(report, board, styles, most_rows) for board in report.boards]


def _first_tables(report: Report) -> Iterator[Table]:
    for board in report.boards:
        yield from (scores.held_out(board, metric, report.spread) for metric in board.metrics)
        yield from scores.stable_features(board, report.spread)
    yield from scores.summary_tables(report)


def _tables(report: Report) -> Iterator[Table]:
    yield from _first_tables(report)
    for board in report.boards:
        for metric in board.metrics:
            yield from differences.verdicts(board, metric)
            yield from differences.by_target(board) if metric == board.headline else ()
        yield scores.validation(board, report.spread)
        yield search.cost(board)
        yield from search.chosen_settings(board)
