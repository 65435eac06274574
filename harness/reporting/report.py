"""What every format is made from, and the options that decide it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

from dgbench.harness.core.errors import InputError, suggest
from dgbench.harness.core.index import Rule
from dgbench.harness.reporting.metric_plugins import load_metrics
from dgbench.harness.results.leaderboard import Leaderboard, check_comparison, leaderboard
from dgbench.harness.results.leaderboard.summary import Summary, summaries
from dgbench.harness.results.scores.evaluation import evaluate
from dgbench.harness.results.selection.models import is_planned
from dgbench.harness.results.sources.folders import Results, open_results
from dgbench.harness.results.stats.estimates import Spread


@dataclass(frozen=True)
class Report:
    """Some results under one selection rule."""

    results: Results
    rule: Rule
    boards: Sequence[Leaderboard]
    spread: Spread
    arguments: Sequence[str]  # with which `dgbench report` gives it

    @cached_property
    def summaries(self) -> list[Summary]:
        return list(summaries(self.boards))


def read_reports(
    folders: Sequence[str | Path],
    select: Rule | None = None,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
    plugins: Sequence[str | Path] = (),
    by: str | None = None,
    margin: float | None = None,
    spread: Spread = "std",
    every_rule: bool = False,
) -> list[Report]:
    """Under `select`, by default the fairest rule that was planned, and then under the others."""
    check_choice("selection rule", select or "source-val", Rule)
    check_choice("spread", spread, Spread)
    metrics = [metrics] if isinstance(metrics, str) else metrics
    plugins = [plugins] if isinstance(plugins, str | Path) else plugins
    results = open_results(folders, by)
    check_comparison(results.cells, baseline, margin)
    load_metrics(metrics, plugins, results)

    planned = (rule for study in results.studies for rule in study.selection)
    rules: list[Rule] = [select or min(planned, key=get_args(Rule).index, default="source-val")]
    for rule in get_args(Rule) if every_rule else ():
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
    return [
        Report(
            results,
            rule,
            [leaderboard(one, rule, baseline, margin) for one in evaluations],
            spread,
            words + ["--select", rule] * (rule != "source-val"),
        )
        for rule in rules
    ]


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
