"""What every format is made from, and the options that decide it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Rule
from dgbench.harness.plugins.loader import load_named, own_plugins
from dgbench.harness.reporting.figures.style import Styles, styles_of
from dgbench.harness.reporting.predictions import RowPredictions
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard, check_comparison, leaderboard
from dgbench.harness.results.leaderboard.in_domain import Reference, reference_of
from dgbench.harness.results.leaderboard.recommendation import recommend
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.leaderboard.summary import Summary, summaries
from dgbench.harness.results.metrics import SOURCE, is_registered, shown_metrics
from dgbench.harness.results.scores.evaluation import Evaluation, evaluate
from dgbench.harness.results.selection.models import is_planned
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.folders import Results, open_results
from dgbench.harness.results.sources.lookup import narrowed
from dgbench.harness.results.stats.estimates import Spread

MOST_ROWS = 1000  # of one kind of table, on a whole page
FEWEST_ROWS = 60
# The page's menu has these beside the study's own, unless computing them would take long.
MORE_METRICS = {
    "classification": ["accuracy", "balanced_accuracy", "macro_f1", "auroc", "log_loss"],
    "regression": ["rmse", "mae", "r2"],
}
MOST_FIGURES = 800  # of one metric: one for each row, domain and seed
MOST_PREDICTIONS = 5_000_000  # of one leaderboard's chosen models


@dataclass(frozen=True)
class Report:
    """Some results under one selection rule."""

    results: Results
    rule: Rule
    boards: Sequence[Leaderboard]
    spread: Spread
    styles: Styles  # a method has the same under every rule, and on every leaderboard
    most_rows: int | None  # of a long table

    @cached_property
    def summaries(self) -> list[Summary]:
        return list(summaries(self.boards))

    @cached_property
    def references(self) -> dict[Leaderboard, Reference]:
        """Of the boards that have an in-domain one."""
        found = ((board, reference_of(board, self.results.references)) for board in self.boards)
        return {board: reference for board, reference in found if reference}

    @cached_property
    def datasets(self) -> dict[str, list[Leaderboard]]:
        """With a leaderboard for each backbone."""
        return group_by(self.boards, lambda board: board.dataset)

    def with_own_metrics(self) -> Self:
        """Without those that only the page's menu has."""
        return replace(self, boards=[*map(_with_own_metrics, self.boards)])

    @cached_property
    def leaders(self) -> dict[Leaderboard, RowPredictions]:
        """The rows whose mistakes are shown."""
        return {board: RowPredictions(board, _first(board)) for board in self.boards}


def read_reports(
    folders: Sequence[str | Path],
    select: Rule | None = None,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | Sequence[str] | None = None,
    margin: float | None = None,
    rows: Sequence[str] = (),
    datasets: Sequence[str] = (),
    spread: Spread = "std",
    for_page: bool = False,
) -> list[Report]:
    """Under `select`, by default the fairest rule planned, and for the page under the others."""
    check_choice("selection rule", select or "source-val", Rule)
    check_choice("spread", spread, Spread)
    metrics, plugins, rows, datasets = map(_listed, (metrics, plugins, rows, datasets))
    results = open_results(folders, _listed(by))
    chosen = (one for name in datasets for one in narrowed(results.cells, dataset=name))
    cells = list(dict.fromkeys(chosen)) or results.cells
    check_comparison(cells, baseline, margin)
    named = dict.fromkeys(one.row for name in rows for one in _rows_named(cells, name))
    shown = group_by(named, lambda row: row[:2])
    cells = [one for one in cells if not shown or one.row[:2] in shown]
    _load_metrics(metrics, plugins, results)

    planned = (rule for study in results.studies for rule in study.selection)
    rules: list[Rule] = [select or min(planned, key=get_args(Rule).index, default="source-val")]
    for rule in get_args(Rule) if for_page else ():
        if rule != rules[0] and any(is_planned(one, rule) for one in cells):
            rules.append(rule)
    if for_page and not metrics and _are_few(cells):
        tables = group_by(cells, lambda one: one.row[:2]).values()
        evaluations = [evaluate(own, rules, _menu_of_metrics(own))[0] for own in tables]
    else:
        evaluations = evaluate(cells, rules, metrics)
    for warning in results.damage():
        logging.getLogger("dgbench").warning("%s", warning)

    def board(evaluation: Evaluation, rule: Rule) -> Leaderboard:
        labels = [row.label for row in shown.get(evaluation.cells[0].row[:2], [])]
        return replace(leaderboard(evaluation, rule, baseline, margin), shown=labels)

    boards = {rule: [board(one, rule) for one in evaluations] for rule in rules}
    styles = styles_of(boards[rules[0]])
    most_rows = max(FEWEST_ROWS, MOST_ROWS // len(evaluations)) if for_page else None
    return [Report(results, rule, boards[rule], spread, styles, most_rows) for rule in rules]


def check_choice(noun: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"Unknown {noun} '{value}'. {suggest(str(value), get_args(choices))}")


def _load_metrics(names: Sequence[str], files: Sequence[str | Path], results: Results) -> None:
    """Load the files. For a metric that is still unknown, turn to the studies' own plugins."""
    load_named(files)
    if not all(map(is_registered, names)):
        for plugin in own_plugins(results.studies):
            has_metrics = any(b"register_metric" in source for source in plugin.files.values())
            if has_metrics and not all(map(is_registered, names)):
                plugin.load()


def _listed(given: Any) -> list[Any]:
    """One name may stand for a list of one."""
    return [given] if isinstance(given, str | Path) else list(given or ())


def _rows_named(cells: Sequence[StoredCell], name: str) -> Sequence[StoredCell]:
    """By label, or in each leaderboard that lacks the label by method."""
    found: list[StoredCell] = []
    for own in group_by(cells, lambda one: one.row[:2]).values():
        with suppress(InputError):
            found += narrowed(own, method=name)
    if not found:
        known = suggest(name, {one.row.label for one in cells})
        raise InputError(f"--row: no row is labelled '{name}'. {known}")
    return found


def _first(board: Leaderboard) -> Row:
    shown = {row.label: row for row in board.rows}
    order = recommend(board, board.headline).label, *board.ranking(board.headline), *shown
    return next(shown[label] for label in order if label in shown)


def _are_few(cells: Sequence[StoredCell]) -> bool:
    return sum(len(one.cell.targets or one.cell.sources) for one in cells) <= MOST_FIGURES


def _menu_of_metrics(cells: Sequence[StoredCell]) -> list[str]:
    """The first finished trial stands for the others."""
    records = ((one, one.record(c.trial)) for one in cells for c in one.cell.candidates)
    done = (one.predictions(record) for one, record in records if record and record.state == "done")
    first = next(done, None)
    is_quick = first is not None and len(first.example) * len(cells) <= MOST_PREDICTIONS
    more = MORE_METRICS[cells[0].cell.task] * is_quick
    return shown_metrics((), [one.cell for one in cells]) + more


def _with_own_metrics(board: Leaderboard) -> Leaderboard:
    own = shown_metrics((), [one.cell for row in board.by_label.values() for one in row.all_cells])
    if not (more := set(board.metrics) - set(own)):
        return board
    scores = [one for one in board.scores if one.metric.removeprefix(SOURCE) not in more]
    return replace(board, layout=replace(board.layout, metrics=own), scores=scores)
