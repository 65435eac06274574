"""The report's section on how the domains differ, from what a run stored."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from dgbench.harness.core.names import natural_order
from dgbench.harness.reporting.figures import charts
from dgbench.harness.reporting.figures.plots import Panels
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.shift.records import Difference, Shift, shift_file

MOST_DOMAINS, MOST_COLUMNS = 8, 2
NO_FINDING = "No difference between the domains is beyond chance."


def differences(report: Report, board: Leaderboard) -> Iterator[Table]:
    for shift in _stored(report, board):
        yield replace(domains_table(shift), board=board)


def least_typical(report: Report, board: Leaderboard) -> Iterator[Table]:
    for shift in _stored(report, board):
        yield from (replace(table, board=board) for table in examples_table(shift))


def domain_map(report: Report, board: Leaderboard) -> Iterator[Panels]:
    for shift in (shift for shift in _stored(report, board) if shift.map):
        points = pd.DataFrame(point.model_dump() for point in shift.map)
        domains = natural_order(points["domain"])
        chart = charts.domain_map(
            f"Domains by {shift.features}", points, domains, [*board.by_label]
        )
        caption = (
            "On the two axes that part the domains most. A ringed dot is the centre of a domain's "
            "examples."
        )
        if len(domains) > charts.COLOURS:
            caption += " Colours run from blue to orange in the order of the domains' names."
        if len(domains) < len(shift.domains):
            caption += f" These are {len(domains):,} of {len(shift.domains):,} domains."
        yield Panels("map", "Map of the domains", board, [chart], caption)


def domains_table(shift: Shift, most: int = MOST_DOMAINS) -> Table:
    domains, found = shift.domains[:most], group_by(shift.differences, lambda one: one.domain)
    own = [found.get(domain.name, []) for domain in domains]
    told = [
        Field("")
        if domain.told_apart is None
        else Field(f"{100 * domain.told_apart:.0f}", 100 * domain.told_apart, muted=not is_found)
        for domain, is_found in zip(domains, (_of(ones, "inputs") for ones in own), strict=True)
    ]
    labels = [
        Field(f"{label[0].size:.2f}", label[0].size) if label else Field("-")
        for label in (_of(ones, "label") for ones in own)
    ]
    columns = [
        Column("Domain", [Field(domain.name) for domain in domains]),
        Column("Examples", [Field(f"{one.examples:,}", one.examples) for one in domains]),
        Column("Told apart (%)", told),
        Column("Labels", labels),
    ]
    if any(one.column is not None for one in shift.differences):
        columns.append(Column("Columns that differ most", [*map(_columns, own)]))
    caption = (
        f"Each domain against the others. Told apart: by {shift.features}; 50 is chance. Other "
        "figures are gaps between shares, from 0 to 1."
    )
    if len(domains) < len(shift.domains):
        caption += f" These are the {len(domains)} most shifted of {len(shift.domains):,}."
    notes = shift.findings or [NO_FINDING]
    return Table("shift", "How the domains differ", None, columns, caption, notes)


def largest(report: Report, dataset: str) -> list[str]:
    """A sentence on each of a few differences, for the end of a run."""
    return [
        text for shift in _stored(report, report.datasets[dataset][0]) for text in shift.largest
    ]


def examples_table(shift: Shift) -> Iterator[Table]:
    if not (examples := shift.least_typical):
        return
    columns = [
        Column("Example", [Field(one.name, picture=one.picture) for one in examples]),
        Column("Domain", [Field(one.domain) for one in examples]),
    ]
    if any(one.text for one in examples):
        columns.append(Column("Text", [Field(one.text) for one in examples]))
    caption = f"Those of a sample that lie furthest from all other domains, by {shift.features}."
    yield Table("typical", "Least typical examples", None, columns, caption)


def _stored(report: Report, board: Leaderboard) -> Iterator[Shift]:
    """Only on a dataset's first leaderboard. Folders of earlier releases have none."""
    if board is report.datasets[board.dataset][0]:
        files = {(store, shift_file(one.cell)): None for one in board.cells for store in one.stores}
        if shift := next(filter(None, (store.parse(name, Shift) for store, name in files)), None):
            yield shift


def _of(differences: list[Difference], *kinds: str) -> list[Difference]:
    return [one for one in differences if one.kind in kinds]


def _columns(differences: list[Difference]) -> Field:
    largest = _of(differences, "column", "missing")[:MOST_COLUMNS]
    names = (
        f"{one.column}{' missing' * (one.kind == 'missing')} {one.size:.2f}" for one in largest
    )
    return Field(", ".join(names) or "-")
