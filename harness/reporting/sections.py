"""What a report holds, in order. Every format follows this list."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from dgbench.harness.reporting import shift
from dgbench.harness.reporting.figures import Description, gallery, plots
from dgbench.harness.reporting.figures.gallery import Gallery
from dgbench.harness.reporting.figures.plots import Panels
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.slugs import by_slug, fitting_slugs, pick
from dgbench.harness.reporting.tables import differences, in_domain, mistakes, scores, search
from dgbench.harness.reporting.tables.table import Table
from dgbench.harness.reporting.text import notes, opening
from dgbench.harness.reporting.text.opening import Opening
from dgbench.harness.results.leaderboard import Leaderboard

Card = Table | Panels | Gallery
SHORT_NAME = 12


class Section(NamedTuple):
    cards: Callable[[Report, Leaderboard], Iterable[Card]]
    # Printed tables are in every format. The rest are on the page, or given by --table or --figure.
    kind: Literal["printed", "tables", "figures"]
    by_rule: bool = True  # or else the page has it once, under the fairest rule

    def of(self, report: Report, board: Leaderboard) -> Iterator[Card]:
        """A label has a backbone's long name only where that tells two tables apart."""
        is_named = len(board.backbone) <= SHORT_NAME or report.datasets[board.dataset][1:]
        whose = board.title if is_named else board.dataset
        for card in self.cards(report, board):
            yield replace(card, label=f"{card.name} {whose}") if isinstance(card, Table) else card


CHAPTERS = {
    "Results": [
        Section(scores.two_factors, "printed"),
        Section(scores.held_out, "printed"),
        Section(plots.score_over_time, "figures"),
        Section(plots.differences, "figures"),
        Section(differences.verdicts, "printed"),
        Section(differences.by_target, "tables"),
        Section(in_domain.drop_table, "printed"),
        Section(scores.stable_features, "printed"),
        Section(scores.validation, "printed"),
    ],
    "Domains": [
        Section(shift.differences, "printed", by_rule=False),
        Section(shift.domain_map, "figures", by_rule=False),
        Section(shift.least_typical, "tables", by_rule=False),
    ],
    "Training": [
        Section(plots.learning_curves, "figures"),
        Section(plots.term_curves, "figures"),
        Section(plots.diagnostic_curves, "figures"),
    ],
    "Models": [
        Section(plots.decision_regions, "figures", by_rule=False),
        Section(gallery.galleries, "figures", by_rule=False),
        Section(mistakes.recall, "tables", by_rule=False),
        Section(plots.confusions, "figures", by_rule=False),
        Section(plots.regression_fits, "figures", by_rule=False),
        Section(mistakes.worst_examples, "tables", by_rule=False),
    ],
    "Search": [
        Section(plots.score_by_setting, "figures", by_rule=False),
        Section(plots.validation_against_held_out, "figures", by_rule=False),
        Section(plots.search_budget, "figures"),
        Section(search.trials, "tables"),
        Section(search.chosen_settings, "printed"),
        Section(search.cost, "printed", by_rule=False),
    ],
}


class Document(NamedTuple):
    """A report for a terminal, Markdown or LaTeX."""

    tables: Sequence[Table]
    openings: Sequence[Opening] = ()
    notes: Sequence[str] = ()


def document(report: Report) -> Document:
    return Document(_printed(report), opening.of_report(report), notes.on_report(report))


def one_table(report: Report, wanted: str) -> Table:
    named = by_slug((table.title, table) for table in _printed(report))
    if not fitting_slugs(wanted, list(named)):  # the others read every prediction
        named |= by_slug((t.title, t) for t in _cards(report, "tables") if isinstance(t, Table))
    table = named[pick("table", wanted, named)]
    said = list(table.notes)
    for board in [table.board] if table.board else report.boards:  # it will stand alone
        said += [*notes.leaks(board.layout.cells), *notes.outdated_rows(board)]
    return replace(table, notes=list(dict.fromkeys(said)))


def named_figures(report: Report) -> dict[str, Description]:
    cards = (card for card in _cards(report, "figures") if isinstance(card, Panels))
    return by_slug((card.title_of(figure), figure) for card in cards for figure in card.figures)


def _printed(report: Report) -> list[Table]:
    own = (card for card in _cards(report, "printed") if isinstance(card, Table))
    return [*scores.summary_tables(report), *own]


def _cards(report: Report, kind: str) -> Iterator[Card]:
    sections = [one for own in CHAPTERS.values() for one in own if one.kind == kind]
    return (card for board in report.boards for one in sections for card in one.of(report, board))
