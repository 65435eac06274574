"""Pictures of the matches that methods learnt."""

from dataclasses import dataclass

from dgbench.harness.core.names import natural_order
from dgbench.harness.core.records import GalleryRow
from dgbench.harness.reporting.figures.plots import model_title
from dgbench.harness.reporting.report import Report
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.scores.layout import MOST_DOMAINS

GALLERIES = 4


@dataclass(frozen=True)
class Gallery:
    title: str
    domains: list[str]
    rows: list[GalleryRow]
    methods: list[str]  # that train on these matches

    def rights(self) -> list[bool]:
        """For each learnt match whose true one is known."""
        return [row.is_true[d] for row in self.rows for d in self.domains if d in row.is_true]


def galleries(report: Report, board: Leaderboard) -> list[Gallery]:
    """One for each distinct preparation of the rows' first chosen trials."""
    found: dict[str, Gallery] = {}
    for first in (row.models[0] for row in board.rows if row.models):
        for name in first.candidate.preparations[:1]:
            if name in found:
                found[name].methods.append(first.label)
            elif len(found) == GALLERIES:
                continue
            elif (record := first.stored.record(name, "preparation")) and record.gallery:
                shown = (d for one in record.gallery for d in (one.anchor_domain, *one.learnt))
                title, domains = model_title(board, first), natural_order(shown)[:MOST_DOMAINS]
                found[name] = Gallery(title, domains, record.gallery, [first.label])
    return list(found.values())
