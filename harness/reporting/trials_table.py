"""The table of a board's trials."""

import math
from collections import Counter
from typing import Any

from dgbench.harness.core.records import MetricFacts
from dgbench.harness.reporting import wording
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.report_table import Field, ReportTable
from dgbench.harness.reporting.trial_log import LoggedTrial
from dgbench.harness.results.ablation import is_number, value_text
from dgbench.harness.results.board import Board

SETTING_COLUMNS = 5
NO_SCORES = (math.nan, math.nan)


def trials_table(
    board: Board, trials: list[LoggedTrial], metric: str, facts: MetricFacts, most: int | None
) -> list[ReportTable]:
    if not trials:
        return []
    settings = varied_settings(trials)
    shown = _best_of_each_cell(trials, metric, facts.higher_is_better, most)
    figures = [trial.record.scores.get(metric, NO_SCORES) for trial in shown]
    notation = Notation.fitting(held_out for _, held_out in figures if math.isfinite(held_out))
    notation = Notation() if facts.unit == "%" else notation
    # A setting that only a few rows have would be an empty column.
    counts = Counter(setting for trial in trials for setting in trial.values)
    common = [s for s in settings if not settings[SETTING_COLUMNS:] or 2 * counts[s] > len(trials)]
    common, rows = common[:SETTING_COLUMNS], []
    has_others, has_targets = len(settings) > len(common), board.groups > 1
    for trial, scores in zip(shown, figures, strict=True):
        cell, record = trial.result.cell, trial.record
        others = {key: value for key, value in trial.values.items() if key not in common}
        rows.append(
            [
                Field(trial.label),
                *[Field(target_title(cell.targets))] * has_targets,
                Field(str(cell.seed), cell.seed),
                *(Field(notation(s), s) if math.isfinite(s) else Field("") for s in scores),
                Field("chosen") if trial.is_chosen else Field(record.state, muted=True),
                Field("" if record.step is None else f"{record.step:,}", record.step),
                *(_setting_field(trial.values.get(setting, "")) for setting in common),
                *[Field(wording.settings(others))] * has_others,
                Field(wording.duration(record.seconds), record.seconds),
                Field(trial.id[:8], muted=True),
            ]
        )
    header = ["Method", *["Target"] * has_targets, "Seed", "Validation", "Held out", "State"]
    header += ["Step", *common, *["Other settings"] * has_others, "Time", "Id"]
    caption = (
        f"{wording.titled('Average', facts)} at each trial's best source-validation checkpoint."
        f"{wording.direction(facts)}"
    )
    table = ReportTable("trials", "Trials", board, header, rows, caption, labels=2 + has_targets)
    if len(shown) < len(trials):
        table.notes.append(
            f"{len(shown):,} of {len(trials):,} trials: the best of each search by validation. "
            "`dgbench report --table trials` gives them all."
        )
    return [table]


def target_title(targets: list[str]) -> str:
    return wording.some(targets, 3) or "test split"


def varied_settings(trials: list[LoggedTrial]) -> list[str]:
    """The settings that took several values in one row, the most widely searched first."""
    counts = Counter(setting for trial in trials for setting in trial.values)
    drawn = {(t.label, key, repr(value)) for t in trials for key, value in t.values.items()}
    distinct = Counter((label, key) for label, key, _ in drawn)
    varied = {key for (_, key), count in distinct.items() if count > 1}
    return [setting for setting, _ in counts.most_common() if setting in varied]


def _setting_field(value: Any) -> Field:
    return Field(value_text(value), value if is_number(value) else None)


def _best_of_each_cell(
    trials: list[LoggedTrial], metric: str, higher_is_better: bool, most: int | None
) -> list[LoggedTrial]:
    """Each cell's best, then each one's second best, while there is room. In their own order."""

    def shortfall(i: int) -> tuple[bool, float]:
        score = trials[i].record.scores.get(metric, NO_SCORES)[0]
        worse = -score if higher_is_better else score
        return not trials[i].is_chosen, math.inf if math.isnan(score) else worse

    taken: Counter[int] = Counter()
    ranks = {}
    for i in sorted(range(len(trials)), key=shortfall):
        taken[id(trials[i].result)] += 1
        ranks[i] = taken[id(trials[i].result)]
    return [trials[i] for i in sorted(sorted(ranks, key=ranks.__getitem__)[:most])]
