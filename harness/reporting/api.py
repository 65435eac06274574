"""The functions behind `dgbench report`, and the files that a run ends with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.index import Rule
from dgbench.harness.reporting import sections
from dgbench.harness.reporting.dataframes import data_rows
from dgbench.harness.reporting.figures import vega
from dgbench.harness.reporting.formats import (
    FigureFormat,
    Format,
    data,
    html,
    latex,
    markdown,
    run_summary,
    terminal,
)
from dgbench.harness.reporting.formats.tensorboard import write_events
from dgbench.harness.reporting.formats.winners import winner_configs
from dgbench.harness.reporting.predictions import Mistake
from dgbench.harness.reporting.report import Report, check_choice, read_reports
from dgbench.harness.reporting.slugs import pick
from dgbench.harness.results.stats.estimates import Spread
from dgbench.harness.results.store import Store

REPORT = "report.html"


@dataclass(frozen=True)
class Outputs:
    """What a run ends with."""

    html: str  # the report's path or address
    table: pd.DataFrame  # the rows of `report`
    _report: Report

    def text(self, width: int | None = None, colour: bool = False) -> str:
        """The recommendation and the headline table, on one screen."""
        return run_summary.render(self._report, width, colour)


def report(
    *folders: str | Path,
    select: Rule = "source-val",
    baseline: str | None = None,
    spread: Spread = "std",
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | Sequence[str] | None = None,
    margin: float | None = None,
    rows: Sequence[str] = (),
    datasets: Sequence[str] = (),
) -> pd.DataFrame:
    """One row per dataset, backbone, method, metric and domain.

    `folders` hold dgbench's results or DomainBed's. `baseline` is a row's label; by default it is
    the row of the method `erm`. `metrics` replace the study's own, and are computed from the stored
    predictions; `plugins` are files that define some of them. `by` names searched settings, and
    gives each set of their values a row. A row that is surely within `margin` of the baseline, in
    the headline metric's unit, is the same as it. `rows` and `datasets` are the labels of those to
    show, in order.
    """
    (found,) = read_reports(
        folders, select, baseline, metrics, plugins, by, margin, rows, datasets, spread
    )
    return pd.DataFrame(data_rows(found))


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
    by: str | Sequence[str] | None = None,
    margin: float | None = None,
    rows: Sequence[str] = (),
    datasets: Sequence[str] = (),
    table: str | None = None,
) -> str:
    """The report as text. `width` and `colour` are for the terminal format.

    `table` gives only the table that has these words in its title.
    """
    check_choice("format", format, Format)
    options = folders, select, baseline, metrics, plugins, by, margin, rows, datasets, spread
    if format == "html":
        if table is not None:
            raise InputError("--table: the page holds every table. Choose another --format.")
        return html.render(read_reports(*options, for_page=True))
    (found,) = read_reports(*options)
    one = None if table is None else sections.one_table(found, table)
    if format in ("csv", "json"):
        return data.table_as(format, one) if one else data.rows_as(format, data_rows(found))
    document = sections.Document([one]) if one else sections.document(found)
    if format == "terminal":
        return terminal.render(document, width, colour)
    return {"markdown": markdown.render, "latex": latex.render}[format](document)


def figures(
    *folders: str | Path,
    format: FigureFormat = "pdf",
    figure: str | None = None,
    select: Rule = "source-val",
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | Sequence[str] | None = None,
    margin: float | None = None,
    rows: Sequence[str] = (),
    datasets: Sequence[str] = (),
) -> dict[str, bytes]:
    """The page's figures as files, by name: all, or the one whose name has `figure`'s words."""
    check_choice("format", format, FigureFormat)
    (found,) = read_reports(folders, select, baseline, metrics, plugins, by, margin, rows, datasets)
    if not (named := sections.named_figures(found)):
        raise InputError("These results give no figure yet. `dgbench status` says why.")
    names = named if figure is None else [pick("figure", figure, named)]
    return {name: vega.draw(named[name], format) for name in names}


def write_outputs(
    folder: Store | str | Path, keep_picture: Callable[[Mistake], None] | None = None
) -> Outputs:
    """Write the HTML report, the winners' configs and TensorBoard's files into a results folder.

    `keep_picture` is shown the leaders' worst mistakes first, since a report reads no data.
    """
    store = folder if isinstance(folder, Store) else Store(folder)
    reports = read_reports([store.location], for_page=True)
    for board in reports[0].boards:
        write_events(store, (trial for row in board.rows for trial in row.runs))
        if keep_picture:
            for miss in reports[0].leaders[board].worst():
                keep_picture(miss)
    store.write(REPORT, html.render(reports).encode())
    first = reports[0].with_own_metrics()
    for name, content in winner_configs(first):
        store.write(name, content)
    rows = pd.DataFrame(data_rows(first))
    return Outputs(store.describe(REPORT), rows, first)
