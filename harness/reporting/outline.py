"""All that can be shown of a board, in the page's order. `--table` and `--figure` pick from it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dgbench.harness.core.index import Rule
from dgbench.harness.reporting import board_figures, error_analysis, wording
from dgbench.harness.reporting.answers import MOST_TARGETS, Answers
from dgbench.harness.reporting.figures import Description
from dgbench.harness.reporting.figures.style import Styles
from dgbench.harness.reporting.gallery import Gallery, galleries
from dgbench.harness.reporting.picking import by_name
from dgbench.harness.reporting.report_table import ReportTable
from dgbench.harness.reporting.trial_log import TrialLog
from dgbench.harness.reporting.trials_table import trials_table
from dgbench.harness.results.board import Board, Row
from dgbench.harness.results.leaderboard import Leaderboard

MOST_DOTS = 3000  # of one kind, on a whole page
FEWEST_DOTS = 300


@dataclass(frozen=True)
class Panels:
    """Figures under one heading."""

    kind: str
    name: str
    figures: list[Description]
    caption: str
    metric: str = ""  # if another metric has other figures

    def title_of(self, figure: Description, board: Board) -> str:
        """What a figure's name is made from."""
        kind = "" if figure["title"].lower().startswith(self.kind) else self.kind
        return f"{kind} {figure['title']} {board.title}"


Card = ReportTable | Panels | Gallery


@dataclass
class Outline:
    """Of one board under one rule."""

    board: Board
    rule: Rule
    tables: list[ReportTable]  # the leaderboard's
    log: TrialLog
    boards: int = 1  # that share the page's room
    most_rows: int | None = None
    peers: Sequence[Board] = ()  # in which a method has the same colour

    @cached_property
    def styles(self) -> Styles:
        return board_figures.styles_of(self.peers or [self.board])

    def results(self) -> Iterator[Card]:
        for metric in self.board.metrics:
            yield from self._tables("held_out", metric)
            yield from self._differences(metric)
            yield from self._tables("baseline", metric)
        for kind in ("by_target", "stable", "source"):
            yield from self._tables(kind)

    def training(self) -> Iterator[Card]:
        board = self.board
        ring = "A ring marks the median chosen step."
        level = " A fit that takes no steps is a level line." * any(
            not row.takes_steps for row in board.rows
        )
        yield from self._panels(
            "curves",
            "Learning curves",
            board_figures.learning_curves(board, self.styles),
            f"The chosen trials, averaged over seeds and domains. {ring} Each method's loss "
            f"includes its own penalty.{level}",
        )
        yield from self._panels(
            "terms",
            "Loss terms",
            board_figures.term_curves(board, self.styles),
            f"The parts of each method's loss, averaged over the chosen trials. {ring}",
        )
        yield from self._panels(
            "diagnostics",
            "Towards zero training error",
            board_figures.diagnostic_curves(board, self.styles),
            f"On the sources' training examples, averaged over the chosen trials. {ring}",
        )

    def models(self) -> Iterator[Card]:
        """What was kept of the chosen models, which is of the checkpoint that source-val chose."""
        board, whose = self.board, f"Selection: {self.rule}."
        if self.rule != "source-val":
            whose += f" {wording.KEPT_CHECKPOINT}"
        yield from self._panels(
            "regions",
            "Decision regions",
            board_figures.decision_regions(board),
            f"Each method's first seed. The shading is the class that it predicts. {whose}",
        )
        yield from galleries(board)
        if (leader := Answers(board, leading_row(board))).frame.empty:
            return
        if board.results[0].cell.task == "regression":
            yield from self._panels(
                "predictions",
                f"Predictions of {leader.row.label}",
                board_figures.predictions(leader, self.styles),
                f"A sample of each target, on the first seed. The line is a perfect fit. {whose}",
            )
        else:
            yield from self._by_class(leader, whose)
            yield from self._panels(
                "confusion",
                f"Confusion matrices of {leader.row.label}",
                board_figures.confusions(leader),
                f"Each row is a true class, in percent of its examples, over the seeds. {whose}",
            )
        for table in error_analysis.worst_examples(leader):
            table.caption += f" {whose}"
            yield table

    def search(self) -> Iterator[Card]:
        board, trials = self.board, list(self.log.of(self.board))
        dots = max(FEWEST_DOTS, MOST_DOTS // self.boards)
        yield from self._panels(
            "settings",
            "Score against each setting",
            board_figures.score_by_setting(board, trials, self.styles, dots),
            "A dot is one draw of the settings, averaged over the targets and seeds that tried "
            "it. Choose settings by the validation panels: the held-out ones look at the target.",
        )
        yield from self._panels(
            "validation",
            f"Does validation predict held-out {board_figures.plotted(board)[1].title}?",
            board_figures.validation_against_held_out(board, trials, self.styles, dots),
            "A dot is one trial at its best source-validation checkpoint.",
        )

    def budget(self) -> Iterator[Card]:
        return self._panels(
            "budget",
            "Search budget",
            board_figures.search_budget(self.board, self.styles),
            f"The expected result of choosing by {self.rule} among that many trials. It is drawn "
            "for random searches that ran to the end without early stopping.",
        )

    def trials(self) -> list[ReportTable]:
        board, trials = self.board, list(self.log.of(self.board))
        tables = trials_table(board, trials, *board_figures.plotted(board), self.most_rows)
        for table in tables:
            table.caption += f" The trials marked as chosen are those that {self.rule} chose."
        return tables

    def chosen(self) -> Iterator[Card]:
        return self._tables("chosen")

    def cost(self) -> Iterator[Card]:
        return self._tables("cost")

    def __iter__(self) -> Iterator[Card]:
        for part in self.results, self.training, self.models, self.search, self.budget, self.trials:
            yield from part()
        yield from (*self.chosen(), *self.cost())

    def _tables(self, kind: str, metric: str | None = None) -> Iterator[ReportTable]:
        own = (table for table in self.tables if table.board is self.board and table.kind == kind)
        return (table for table in own if metric in (None, table.metric))

    def _differences(self, metric: str) -> Iterator[Panels]:
        board, facts = self.board, self.board.facts[metric]
        caption, figures = (
            wording.gap_unit(facts),
            board_figures.differences(board, metric, self.styles),
        )
        if len(board.seeds) > 1:
            caption += ", with 95% intervals. A filled marker is a verdict of better or worse"
        caption += f".{wording.direction(facts)}"
        name = f"Difference from {board.baseline}"
        return self._panels("difference", name, figures, caption, metric)

    def _by_class(self, leader: Answers, whose: str) -> Iterator[ReportTable]:
        board, first = self.board, leader.row.label
        ranked = [row.label for row, _ in board.ranked(board.headline)]
        ranked += [row.label for row in board.rows if row.label not in ranked]  # the unfinished
        targets = min(max(1, len(board.targets)), MOST_TARGETS)
        room = self.most_rows and max(2, self.most_rows // (4 * targets))
        labels = list(dict.fromkeys([first, board.baseline or first, *ranked]))[:room]
        rows = (row for row in board.rows if row.label in labels)
        answers = (leader if row is leader.row else Answers(board, row) for row in rows)
        for table in error_analysis.by_class(board, answers):
            table.caption += f" {whose}"
            if len(labels) < len(ranked):
                table.notes.append("The leading methods. `dgbench report --table recall` has all.")
            yield table

    def _panels(
        self, kind: str, name: str, figures: Iterable[Description], caption: str, metric: str = ""
    ) -> Iterator[Panels]:
        mark = " [oracle]" * (self.rule == "oracle")  # a saved figure must say so too
        if shown := [figure | {"title": figure["title"] + mark} for figure in figures]:
            notes = dict.fromkeys(n for figure in shown for n in figure["description"].splitlines())
            yield Panels(kind, name + mark, shown, " ".join([caption, *notes]), metric)


def leading_row(board: Board) -> Row:
    """The one whose mistakes are shown."""
    ranked = board.ranked(board.headline)
    return ranked[0][0] if ranked else board.rows[0]


def named_figures(leaderboard: Leaderboard, log: TrialLog) -> dict[str, Description]:
    boards = leaderboard.boards
    return by_name(
        (card.title_of(figure, board), figure)
        for board in boards
        for card in Outline(board, leaderboard.rule, [], log, most_rows=1, peers=boards)
        if isinstance(card, Panels)
        for figure in card.figures
    )
