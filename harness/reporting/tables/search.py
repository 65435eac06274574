"""The tables of what was run: its cost, the chosen settings, and every trial."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables.table import Column, Field, Table
from dgbench.harness.reporting.text import words
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.metrics import SOURCE
from dgbench.harness.results.selection.models import Model
from dgbench.harness.results.selection.trial_summaries import Trial, varied_settings
from dgbench.harness.results.sources.ablation import is_number, value_text

SETTING_COLUMNS = 5


def cost(report: Report, board: Leaderboard) -> Iterator[Table]:
    if not (rows := [row for row in board.rows if not row.is_outside]):
        return
    columns = [
        Column("Method", [Field(row.label) for row in rows]),
        Column("Trials", [_count(len(row.runs)) for row in rows]),
        Column("Preparations", [_count(len(row.preparations)) for row in rows]),
        Column("Examples seen", [_count(row.examples_seen) for row in rows]),
        Column("Device time", [_time(row.device_seconds) for row in rows]),
    ]
    devices = {t.cost.device for row in rows for t in row.runs if t.state != "failed"} - {""}
    caption = (
        f"Totals over {words.count(len(board.layout.seeds), 'seed')}, whatever the selection rule, "
        "with searches and with preparations such as phase 1. Device time is time multiplied by a "
        "trial's GPUs, or else its CPUs."
    ) + f" Devices: {words.some(sorted(devices))}." * bool(devices)
    yield Table("cost", "Cost", board, columns, caption)


def chosen_settings(report: Report, board: Leaderboard) -> Iterator[Table]:
    def line(model: Model) -> tuple[str, str, str]:
        values = words.settings(model.candidate.values)
        if members := len(model.record.spec.members):
            values = f"a merge of {words.count(members, 'trial')}"
        return model.label, words.some(model.cell.targets, 3) or "test", values

    lines = [
        (label, targets, ", ".join(str(model.cell.seed) for model in models), values)
        for row in board.rows
        for (label, targets, values), models in group_by(row.models, line).items()
        if values
    ]
    headings = enumerate(("Method", "Target", "Seed", "Values"))
    columns = [Column(heading, [Field(one[i]) for one in lines]) for i, heading in headings]
    if lines:
        name = words.marked("Chosen settings", board.rule)
        yield Table("chosen", name, board, columns, words.RULES[board.rule], labels=3)


def trials(report: Report, board: Leaderboard) -> Iterator[Table]:
    if not (every := board.candidates):
        return
    metric, facts = board.plotted, board.facts(board.plotted)
    chosen = {(m.stored, m.candidate.trial) for row in board.rows for m in row.all_models}

    def is_chosen(trial: Trial) -> bool:
        return (trial.stored, trial.id) in chosen

    def shortfall(trial: Trial) -> tuple[bool, float]:
        worse = trial.score(SOURCE + metric) * (-1 if facts.higher_is_better else 1)
        return not is_chosen(trial), math.inf if math.isnan(worse) else worse

    shown = _best_of_each_cell(every, shortfall, report.most_rows and report.most_rows // 2)
    notation = Notation.fitting(trial.score(metric) for trial in shown)
    notation = Notation() if facts.unit == "%" else notation
    # A setting that only a few rows have would be an empty column.
    settings, counts = varied_settings(every), Counter(k for trial in every for k in trial.values)
    common = [s for s in settings if not settings[SETTING_COLUMNS:] or 2 * counts[s] > len(every)]
    common, has_targets = common[:SETTING_COLUMNS], board.layout.folds > 1

    def column(heading: str, field: Callable[[Trial], Field]) -> Column:
        return Column(heading, [*map(field, shown)])

    def figure(value: float) -> Field:
        return Field(notation(value), value) if math.isfinite(value) else Field("")

    def others(trial: Trial) -> Field:
        return Field(words.settings({k: v for k, v in trial.values.items() if k not in common}))

    columns = [
        column("Method", lambda t: Field(t.stored.row.label)),
        *[column("Target", lambda t: Field(words.target_title(t.cell.targets)))] * has_targets,
        column("Seed", lambda t: Field(str(t.cell.seed), t.cell.seed)),
        column("Validation", lambda t: figure(t.score(SOURCE + metric))),
        column("Held out", lambda t: figure(t.score(metric))),
        column("State", lambda t: Field("chosen") if is_chosen(t) else Field(t.state, muted=True)),
        column("Step", lambda t: Field("") if t.step is None else _count(t.step)),
        *(Column(key, [_setting(t.values.get(key, "")) for t in shown]) for key in common),
        *[column("Other settings", others)] * (len(settings) > len(common)),
        column("Time", lambda t: _time(t.cost.seconds)),
        column("Id", lambda t: Field(t.id[:8], muted=True)),
    ]
    caption = (
        f"{words.titled('Average', facts)} at each trial's best source-validation checkpoint."
        f"{words.direction(facts)} The trials marked as chosen are those that {board.rule} chose."
    )
    cut = (
        f"{len(shown):,} of {len(every):,} trials: the best of each search by validation. "
        "`dgbench report --table trials` gives them all."
    )
    notes = [cut] * (len(shown) < len(every))
    name = words.marked("Trials", board.rule)
    yield Table("trials", name, board, columns, caption, notes, labels=2 + has_targets)


def _best_of_each_cell(
    trials: Sequence[Trial], shortfall: Callable[[Trial], tuple[bool, float]], most: int | None
) -> list[Trial]:
    """Each cell's best, then each one's second best, while there is room. In their own order."""
    taken: Counter[object] = Counter()
    ranks = {}
    for i in sorted(range(len(trials)), key=lambda i: shortfall(trials[i])):
        taken[trials[i].stored] += 1
        ranks[i] = taken[trials[i].stored]
    return [trials[i] for i in sorted(sorted(ranks, key=ranks.__getitem__)[:most])]


def _count(n: int) -> Field:
    return Field(f"{n:,}", n)


def _time(seconds: float) -> Field:
    return Field(words.duration(seconds), seconds)


def _setting(value: Any) -> Field:
    return Field(value_text(value), value if is_number(value) else None)
