"""Figures from papers, for the rows that they are about."""

from collections.abc import Iterable

from dgbench.harness.core.index import Published
from dgbench.harness.results.sources.cells import StoredCell


def published(cells: Iterable[StoredCell]) -> list[Published]:
    """Those that the cells' studies cite, also under the labels that the rows are shown with."""
    found: dict[tuple[str, str], Published] = {}
    for stored in cells:
        cell = stored.cell
        for paper in (paper for study in stored.studies for paper in study.published):
            place = paper.dataset or cell.dataset, paper.backbone or cell.backbone
            if place != (cell.dataset, cell.backbone):
                continue
            if (key := (paper.source, paper.metric)) not in found:
                found[key] = paper.model_copy(deep=True)
            if cell.label in paper.figures:
                found[key].figures[stored.row.label] = paper.figures[cell.label]
    return list(found.values())
