"""What every format is made from, and the options that decide it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Rule
from dgbench.harness.plugins.loader import load_named, own_plugins
from dgbench.harness.reporting.figures.style import Styles, styles_of
from dgbench.harness.reporting.predictions import RowPredictions
from dgbench.harness.results.leaderboard import Leaderboard, check_comparison, leaderboard
from dgbench.harness.results.leaderboard.in_domain import Reference, reference_of
from dgbench.harness.results.leaderboard.summary import Summary, summaries
from dgbench.harness.results.metrics import is_registered
from dgbench.harness.results.scores.evaluation import evaluate
from dgbench.harness.results.selection.models import is_planned
from dgbench.harness.results.sources.folders import Results, open_results
from dgbench.harness.results.stats.estimates import Spread

MOST_ROWS = 1000  # of one kind of table, on a whole page
FEWEST_ROWS = 60


@dataclass(frozen=True)
class Report:
    """Some results under one selection rule."""

    results: Results
    rule: Rule
    boards: Sequence[Leaderboard]
    spread: Spread
    arguments: Sequence[str]  # with which `dgbench report` gives it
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
    def leaders(self) -> dict[Leaderboard, RowPredictions]:
        """The rows whose mistakes are shown."""
        firsts = {b: next(iter(b.ranking(b.headline) or b.by_label)) for b in self.boards}
        return {board: RowPredictions(board, board.by_label[k]) for board, k in firsts.items()}


def read_reports(
    folders: Sequence[str | Path],
    select: Rule | None = None,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | None = None,
    margin: float | None = None,
    spread: Spread = "std",
    for_page: bool = False,
) -> list[Report]:
    """Under `select`, by default the fairest rule planned, and for the page under the others."""
    check_choice("selection rule", select or "source-val", Rule)
    check_choice("spread", spread, Spread)
    metrics = [metrics] if isinstance(metrics, str) else metrics
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    results = open_results(folders, by)
    check_comparison(results.cells, baseline, margin)
    _load_metrics(metrics, plugins, results)

    planned = (rule for study in results.studies for rule in study.selection)
    rules: list[Rule] = [select or min(planned, key=get_args(Rule).index, default="source-val")]
    for rule in get_args(Rule) if for_page else ():
        if rule != rules[0] and any(is_planned(one, rule) for one in results.cells):
            rules.append(rule)
    evaluations = evaluate(results.cells, rules, metrics)
    for warning in results.damage():
        logging.getLogger("dgbench").warning("%s", warning)

    options = [("--baseline", baseline), ("--by", results.by)]
    options += [("--metric", name) for name in metrics]
    options += [("--plugin", as_argument(file)) for file in plugins]
    words = [*map(as_argument, folders)]
    words += (word for flag, value in options if value is not None for word in (flag, value))
    boards = {r: [leaderboard(one, r, baseline, margin) for one in evaluations] for r in rules}
    styles = styles_of(boards[rules[0]])
    most_rows = max(FEWEST_ROWS, MOST_ROWS // len(evaluations)) if for_page else None
    chosen = {rule: words + ["--select", rule] * (rule != "source-val") for rule in rules}
    return [Report(results, r, boards[r], spread, chosen[r], styles, most_rows) for r in rules]


def check_choice(noun: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"Unknown {noun} '{value}'. {suggest(str(value), get_args(choices))}")


def as_argument(location: str | Path) -> str:
    """A path or an address, from the working folder if it lies in that."""
    if "://" in str(location):
        return str(location)
    path = Path(location).expanduser().absolute()
    name = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
    return "./" * name.startswith("-") + name


def _load_metrics(names: Sequence[str], files: Sequence[str | Path], results: Results) -> None:
    """Load the files. For a metric that is still unknown, turn to the studies' own plugins."""
    load_named(files)
    if not all(map(is_registered, names)):
        for plugin in own_plugins(results.studies):
            has_metrics = any(b"register_metric" in source for source in plugin.files.values())
            if has_metrics and not all(map(is_registered, names)):
                plugin.load()
