"""The rows that lead a study which is half done: a glance from the curves, with no tests."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from dgbench.harness.core.index import Cell
from dgbench.harness.core.records import TrialRecord
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.metrics import current_metrics, facts_of
from dgbench.harness.results.selection.trial_summaries import mean_over_domains

COLUMNS = ["dataset", "backbone", "label", "metric", "held_out", "validation", "seeds", "targets"]


class Entry(NamedTuple):
    """A finished trial, where source validation peaked."""

    score: float  # higher is better
    metric: str
    sign: int  # -1 where a lower figure of that metric is better
    held_out: float
    validation: float


def entry_of(cell: Cell, record: TrialRecord) -> Entry | None:
    history, metric = record.history, cell.metrics[0]
    if record.state != "done" or metric not in current_metrics(cell, record):
        return None
    best = history.best()
    facts = record.metric_facts.get(metric) or facts_of(metric, {})
    figures = (mean_over_domains(record, metric, p, best) for p in (cell.scored_on, "validation"))
    return Entry(history.score[best], metric, 1 if facts.higher_is_better else -1, *figures)


def leaders(cells: Sequence[Cell], entries: Mapping[str, Entry]) -> pd.DataFrame:
    """For each dataset and backbone, the best held-out mean first. Validation picks each trial.

    Rows are compared on the `targets` that they all have. Until a row's winners are trained
    again, its searches stand in for them.
    """
    tables = group_by((c for c in cells if c.fold is None), lambda c: (c.dataset, c.backbone))
    rows = [(*key, *row) for key, own in tables.items() for row in _ranked(own, entries)]
    return pd.DataFrame(rows, columns=COLUMNS)


def _ranked(cells: list[Cell], entries: Mapping[str, Entry]) -> Iterator[tuple[Any, ...]]:
    metric, by_label = cells[0].metrics[0], group_by(cells, lambda cell: cell.label)
    rows = {label: dict(_chosen(own, entries, metric)) for label, own in by_label.items()}
    fullest_first = sorted(rows.values(), key=len, reverse=True)
    shared = set(fullest_first[0])
    for by_target in fullest_first:
        shared = (shared & by_target.keys()) or shared
    ranked = []
    for label, by_target in rows.items():
        if shared and shared <= by_target.keys():
            found = [by_target[target] for target in shared]
            held_out = fmean(fmean(one.held_out for one in seeds) for seeds in found)
            validation = fmean(fmean(one.validation for one in seeds) for seeds in found)
            row = label, metric, held_out, validation, min(map(len, found)), sorted(shared)
            ranked.append((-found[0][0].sign * held_out, row))
    return (row for _, row in sorted(ranked, key=lambda pair: pair[0]))


def _chosen(
    row: list[Cell], entries: Mapping[str, Entry], metric: str
) -> Iterator[tuple[str, list[Entry]]]:
    """For each target, the best trial of each seed that has one."""

    def best(cells: list[Cell]) -> Iterator[Entry]:
        for cell in cells:
            eligible = (one.trial for one in cell.candidates if one.rule in (None, "source-val"))
            found = max(
                filter(None, map(entries.get, eligible)), key=lambda e: e.score, default=None
            )
            if found and found.metric == metric and math.isfinite(found.held_out):
                yield found

    merges = any(cell.merges for cell in row)  # then its searches train another method
    for target, cells in group_by(row, lambda cell: cell.target_title).items():
        reported = [*best([cell for cell in cells if cell.role != "search"])]
        if seeds := reported or [*best([] if merges else cells)]:
            yield target, seeds
