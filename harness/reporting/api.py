"""Reports of result folders."""

import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import pandas as pd

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Rule
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.reporting import (
    FigureFormat,
    Format,
    caveats,
    data_notes,
    documents,
    page,
    rows,
    terminal,
    wording,
)
from dgbench.harness.reporting.answers import Answers, Miss
from dgbench.harness.reporting.escaping import to_csv
from dgbench.harness.reporting.events import EventWriter
from dgbench.harness.reporting.figures import vega
from dgbench.harness.reporting.findings import Opening, openings
from dgbench.harness.reporting.metric_plugins import load_metrics
from dgbench.harness.reporting.next_commands import as_argument
from dgbench.harness.reporting.outline import Outline, named_figures
from dgbench.harness.reporting.picking import by_name, fitting_names, pick
from dgbench.harness.reporting.report_table import ReportTable
from dgbench.harness.reporting.tables import ReportTables
from dgbench.harness.reporting.trial_log import TrialLog
from dgbench.harness.reporting.winners import winner_configs
from dgbench.harness.results.combining import Results
from dgbench.harness.results.leaderboard import Leaderboard, aggregate_each
from dgbench.harness.results.statistics import Spread
from dgbench.harness.results.store import Store
from dgbench.harness.results.titled_cell import TitledCell


@dataclass(frozen=True)
class Outputs:
    """What a run ends with."""

    html: str  # the report's path or address
    table: pd.DataFrame  # the rows of `report`
    _headlines: list[ReportTable]
    _notes: list[str]
    _openings: list[Opening]

    def text(self, width: int | None = None, colour: bool = False) -> str:
        """The headline tables, for a terminal."""
        return terminal.render(self._headlines, self._notes, _width(width), colour, self._openings)


@dataclass(frozen=True)
class ReportRequest:
    """What every format is made from."""

    folders: tuple[str | Path, ...]
    select: Rule
    baseline: str | None
    metrics: Sequence[str]
    plugins: Sequence[str | Path]
    by: str | None
    margin: float | None

    def read(self, log: TrialLog | None = None, every_rule: bool = False) -> list[Leaderboard]:
        """Under `select` first."""
        _check("selection rule", self.select, Rule)
        results = Results(self.folders, self.by)
        names = [self.metrics] if isinstance(self.metrics, str) else self.metrics
        files = [self.plugins] if isinstance(self.plugins, str | Path) else self.plugins
        load_metrics(names, files, results)
        rules = page.offered_rules(results, self.select) if every_rule else [self.select]
        leaderboards = aggregate_each(results, rules, self.baseline, log, names, self.margin)
        _warn(results)
        options = [("--baseline", self.baseline), ("--by", results.by)]
        options += [("--metric", name) for name in names]
        options += [("--plugin", as_argument(file)) for file in files]
        words = [word for flag, value in options if value is not None for word in (flag, value)]
        _note_arguments(leaderboards, [*map(as_argument, self.folders), *words])
        return leaderboards


def report(
    *folders: str | Path,
    select: Rule = "source-val",
    baseline: str | None = None,
    spread: Spread = "std",
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | None = None,
    margin: float | None = None,
) -> pd.DataFrame:
    """One row per dataset, backbone, method, metric and domain.

    `folders` hold dgbench's results or DomainBed's. `baseline` is a row's label; by default it is
    the row of the method `erm`. `metrics` replace the study's own, and are computed from the stored
    predictions; `plugins` are files that define some of them. `by` names a searched setting, and
    gives each of its values a row. A row that is surely within `margin` of the baseline, in the
    headline metric's unit, is the same as it.
    """
    _check("spread", spread, Spread)
    request = ReportRequest(folders, select, baseline, metrics, plugins, by, margin)
    return rows.frame(request.read()[0], spread)


def render(
    *folders: str | Path,
    format: Format = "terminal",
    select: Rule = "source-val",
    baseline: str | None = None,
    spread: Spread = "std",
    width: int | None = None,
    colour: bool = False,
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | None = None,
    margin: float | None = None,
    table: str | None = None,
) -> str:
    """The report as text. `width` and `colour` are for the terminal format.

    `table` gives only the table that has these words in its title.
    """
    _check("format", format, Format)
    _check("spread", spread, Spread)
    request = ReportRequest(folders, select, baseline, metrics, plugins, by, margin)
    if format == "html":
        if table is not None:
            raise InputError("--table: the page holds every table. Choose another --format.")
        leaderboards = request.read(log := TrialLog(), every_rule=True)
        return page.render([page.View.of(one, spread) for one in leaderboards], log)
    notes: list[str] = []
    first_lines: list[Opening] = []
    if table is not None:
        tables = [_one_table(request, spread, table)]
        if format in ("csv", "json"):
            return (documents.csv if format == "csv" else documents.json)(tables[0])
    else:
        (leaderboard,) = request.read()
        if format == "json":
            return rows.to_json(leaderboard, spread)
        if format == "csv":
            return to_csv(rows.frame(leaderboard, spread))
        tables, notes = list(ReportTables(leaderboard, spread)), wording.notes(leaderboard)
        first_lines = openings(leaderboard)
    if format == "terminal":
        return terminal.render(tables, notes, _width(width), colour, first_lines)
    write = documents.markdown if format == "markdown" else documents.latex
    return write(tables, notes, first_lines)


def figures(
    *folders: str | Path,
    format: FigureFormat = "pdf",
    figure: str | None = None,
    select: Rule = "source-val",
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | None = None,
    margin: float | None = None,
) -> dict[str, bytes]:
    """The page's figures as files, by name: all, or the one whose name has `figure`'s words."""
    _check("format", format, FigureFormat)
    request = ReportRequest(folders, select, baseline, metrics, plugins, by, margin)
    (leaderboard,) = request.read(log := TrialLog())
    if not (named := named_figures(leaderboard, log)):
        raise InputError("These results give no figure yet. `dgbench status` says why.")
    names = named if figure is None else [pick("figure", figure, named)]
    return {name: vega.draw(named[name], format) for name in names}


def write_outputs(
    folder: Store | str | Path, keep_picture: Callable[[Miss], None] | None = None
) -> Outputs:
    """Write the HTML report, the winners' configs and TensorBoard's files into a results folder.

    `keep_picture` is shown the leaders' worst mistakes first, since a report reads no data.
    """
    store = folder if isinstance(folder, Store) else Store(folder)
    results, log, events = Results([store.location]), TrialLog(), EventWriter(store)
    planned = [rule for study in results.studies for rule in study.selection]
    rule: Rule = min(planned, key=get_args(Rule).index, default="source-val")

    def visit(titled: TitledCell, record: TrialRecord) -> None:
        log(titled, record)
        events(titled, record)

    leaderboards = aggregate_each(results, page.offered_rules(results, rule), visit=visit)
    _warn(results)
    _note_arguments(leaderboards, [as_argument(store.location)])
    views, leaderboard = [page.View.of(one, "std") for one in leaderboards], leaderboards[0]
    if keep_picture:
        for miss in (m for board in leaderboard.boards for m in Answers.of_leader(board).worst()):
            keep_picture(miss)
    store.write("report.html", page.render(views, log).encode())
    for name, content in winner_configs(leaderboard):
        store.write(name, content)
    return Outputs(
        store.describe("report.html"),
        rows.frame(leaderboard, "std"),
        list(filter(_is_headline, views[0].tables)),
        wording.notes(leaderboard),
        openings(leaderboard),
    )


def _one_table(request: ReportRequest, spread: Spread, wanted: str) -> ReportTable:
    """Among the report's own, or else those that otherwise only the page has."""
    (leaderboard,) = request.read(log := TrialLog())
    named = by_name((table.title, table) for table in ReportTables(leaderboard, spread))
    if not fitting_names(wanted, list(named)):
        outlines = (Outline(board, request.select, [], log) for board in leaderboard.boards)
        cards = (card for outline in outlines for card in outline)
        named |= by_name((card.title, card) for card in cards if isinstance(card, ReportTable))
    table = named[pick("table", wanted, named)]
    for board in [table.board] if table.board else leaderboard.boards:  # it stands alone
        leaks = data_notes.leaks(result.cell for result in board.results)
        table.notes = list(dict.fromkeys([*table.notes, *leaks, *caveats.outdated(board)]))
    return table


def _note_arguments(leaderboards: list[Leaderboard], arguments: list[str]) -> None:
    for one in leaderboards:
        for board in one.boards:
            board.arguments = arguments + ["--select", one.rule] * (one.rule != "source-val")


def _is_headline(table: ReportTable) -> bool:
    if table.kind == "baseline" and table.board:
        return table.metric == table.board.headline
    return table.kind in ("held_out", "stable", "summary")


def _warn(results: Results) -> None:
    for warning in results.warnings():
        logging.getLogger("dgbench").warning("%s", warning)


def _check(noun: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"Unknown {noun} '{value}'. {suggest(str(value), get_args(choices))}")


def _width(width: int | None) -> int:
    return width or shutil.get_terminal_size().columns
