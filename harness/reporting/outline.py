"""All that the page shows of a leaderboard, by chapter. `--table` and `--figure` pick from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from dgbench.harness.reporting.answers import MOST_TARGETS, Answers, leading_row
from dgbench.harness.reporting.figures import Description, plots
from dgbench.harness.reporting.figures.gallery import Gallery, galleries
from dgbench.harness.reporting.figures.style import Styles
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables import differences, errors, scores, search
from dgbench.harness.reporting.tables.table import Table
from dgbench.harness.reporting.text import captions, words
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

    def title_of(self, figure: Description, board: Leaderboard) -> str:
        """What a figure's name is made from."""
        kind = "" if figure["title"].lower().startswith(self.kind) else self.kind
        return f"{kind} {figure['title']} {board.title}"


Card = Table | Panels | Gallery


@dataclass(frozen=True)
class Outline:
    report: Report
    board: Leaderboard
    styles: Styles  # a method has the same under every rule, and on every leaderboard
    most_rows: int | None = None  # of a long table

    def results(self) -> Iterator[Card]:
        board, spread = self.board, self.report.spread
        for metric in board.metrics:
            yield scores.held_out(board, metric, spread)
            facts = board.facts(metric)
            marks = ", with 95% intervals. A filled marker is a verdict of better or worse"
            marks *= len(board.layout.seeds) > 1
            yield from self._panels(
                "difference",
                f"Difference from {board.baseline}",
                plots.differences(board, metric, self.styles),
                f"{words.gap_unit(facts)}{marks}.{words.direction(facts)}",
                metric,
            )
            yield from differences.verdicts(board, metric)
        yield from differences.by_target(board)
        yield from scores.stable_features(board, spread)
        yield scores.validation(board, spread)

    def details(self) -> Iterator[Card]:
        """What no other format has."""
        for chapter in self.training, self.models, self.search, self.budget, self.trials:
            yield from chapter()

    def training(self) -> Iterator[Card]:
        board = self.board
        ring = "A ring marks the median chosen step."
        level = " A fit that takes no steps is a level line." * any(
            not row.takes_steps for row in board.rows
        )
        yield from self._panels(
            "curves",
            "Learning curves",
            plots.learning_curves(board, self.styles),
            f"The chosen trials, averaged over seeds and domains. {ring} Each method's loss "
            f"includes its own penalty.{level}",
        )
        yield from self._panels(
            "terms",
            "Loss terms",
            plots.term_curves(board, self.styles),
            f"The parts of each method's loss, averaged over the chosen trials. {ring}",
        )
        yield from self._panels(
            "diagnostics",
            "Towards zero training error",
            plots.diagnostic_curves(board, self.styles),
            f"On the sources' training examples, averaged over the chosen trials. {ring}",
        )

    def models(self) -> Iterator[Card]:
        """What was kept of the chosen models, which is of the checkpoint that source-val chose."""
        board, whose = self.board, f"Selection: {self.board.rule}."
        if self.board.rule != "source-val":
            whose += f" {captions.KEPT_CHECKPOINT}"
        yield from self._panels(
            "regions",
            "Decision regions",
            plots.decision_regions(board),
            f"Each method's first seed. The shading is the class that it predicts. {whose}",
        )
        yield from galleries(board)
        if (leader := Answers(board, leading_row(board))).frame.empty:
            return
        if board.cells[0].cell.task == "regression":
            yield from self._panels(
                "predictions",
                f"Predictions of {leader.row.label}",
                plots.predictions(leader, self.styles),
                f"A sample of each target, on the first seed. The line is a perfect fit. {whose}",
            )
        else:
            yield from self._recall(leader, whose)
            yield from self._panels(
                "confusion",
                f"Confusion matrices of {leader.row.label}",
                plots.confusions(leader),
                f"Each row is a true class, in percent of its examples, over the seeds. {whose}",
            )
        yield from errors.worst_examples(leader, whose)

    def search(self) -> Iterator[Card]:
        board, dots = self.board, max(FEWEST_DOTS, MOST_DOTS // len(self.report.boards))
        yield from self._panels(
            "settings",
            "Score against each setting",
            plots.score_by_setting(board, self.styles, dots),
            "A dot is one draw of the settings, averaged over the targets and seeds that tried "
            "it. Choose settings by the validation panels: the held-out ones look at the target.",
        )
        yield from self._panels(
            "validation",
            f"Does validation predict held-out {board.facts(board.plotted).title}?",
            plots.validation_against_held_out(board, self.styles, dots),
            "A dot is one trial at its best source-validation checkpoint.",
        )

    def budget(self) -> Iterator[Card]:
        return self._panels(
            "budget",
            "Search budget",
            plots.search_budget(self.board, self.styles),
            f"The expected result of choosing by {self.board.rule} among that many trials. It is "
            "drawn for random searches that ran to the end without early stopping.",
        )

    def trials(self) -> Iterator[Card]:
        return search.trials_table(self.board, self.most_rows)

    def _recall(self, leader: Answers, whose: str) -> Iterator[Table]:
        board, first = self.board, leader.row.label
        targets = min(max(1, len(board.layout.targets)), MOST_TARGETS)
        room = self.most_rows and max(2, self.most_rows // (4 * targets))
        order = first, board.baseline or first, *board.ranking(board.headline), *board.by_label
        labels = list(dict.fromkeys(order))[:room]
        rows = (row for row in board.rows if row.label in labels)
        answers = (leader if row is leader.row else Answers(board, row) for row in rows)
        cut = "The leading methods. `dgbench report --table recall` has all."
        for table in errors.recall(board, answers, whose):
            yield replace(table, notes=[cut] * (len(labels) < len(board.rows)))

    def _panels(
        self, kind: str, name: str, figures: Iterable[Description], caption: str, metric: str = ""
    ) -> Iterator[Panels]:
        mark = words.marked("", self.board.rule)  # a saved figure must say so too
        if shown := [figure | {"title": figure["title"] + mark} for figure in figures]:
            notes = dict.fromkeys(n for figure in shown for n in figure["description"].splitlines())
            yield Panels(kind, name + mark, shown, " ".join([caption, *notes]), metric)
