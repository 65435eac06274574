"""Results as plain rows: those of `report`, CSV and JSON, the trials, and the predictions."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dgbench.harness.core.errors import InputError
from dgbench.harness.core.records import TrialSpec
from dgbench.harness.metrics.predictions import FEW_CLASSES, Predictions, join_predictions
from dgbench.harness.reporting.predictions import example_table
from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.text import opening
from dgbench.harness.reporting.text.captions import pool_of
from dgbench.harness.reporting.text.notes import findings, outdated
from dgbench.harness.reporting.text.recommendation import advise
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE
from dgbench.harness.results.leaderboard.in_domain import Reference
from dgbench.harness.results.leaderboard.published import published
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.metrics import STABLE_METRICS
from dgbench.harness.results.missing import ADVICE
from dgbench.harness.results.selection.models import Model, select, selected_models
from dgbench.harness.results.selection.trial_summaries import trials_of
from dgbench.harness.results.sources.cells import StoredCell
from dgbench.harness.results.sources.folders import open_results
from dgbench.harness.results.sources.lookup import find_row


def data_rows(report: Report) -> list[dict[str, Any]]:
    rows = []
    for board in report.boards:
        rows += (own := [*_rows(report, board)])
        if reference := report.references.get(board):
            rows += _reference_rows(report, reference, own)
    return rows


def _reference_rows(
    report: Report, reference: Reference, rows: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Beside the baseline's, and with nothing of a ranking or a test."""
    shared = "dataset", "backbone", "method", "domain", "metric", "selection", "spread_kind", "unit"
    costs = reference.costs()
    spent = {
        "trials": len(costs),
        "examples_seen": sum(cost.examples_seen for cost in costs),
        "device_seconds": sum(cost.seconds * (cost.gpus or cost.cpus) for cost in costs),
    }
    for row in (row for row in rows if row["label"] == reference.baseline):
        if one := reference.columns.get((row["metric"], row["domain"])):
            yield dict.fromkeys(row) | {
                **{key: row[key] for key in (*shared, "higher_is_better")},
                "label": reference.label,
                "mean": one.mean,
                "std": one.spread("std"),
                "n": len(one.values),
                "spread": one.spread(report.spread),
                "missing": len(one.gaps),
                "reason": one.missing or None,
                **dict.fromkeys(("unfinished", "best", "leads", "recommended"), False),
                "by_seed": json.dumps(one.values),
                "disclosures": "in_domain",
                **spent,
            }


def _rows(report: Report, board: Leaderboard) -> Iterator[dict[str, Any]]:
    papers, headline = published(board.cells), board.main(board.headline)
    mains = {board.main(metric): metric for metric in board.metrics}
    advice = {key: advise(report, board.dataset, metric) for key, metric in mains.items()}
    advice = {key: one for key, one in advice.items() if one.board is board}
    openings = {
        key: [
            *(advice[key].lines if key in advice else ()),
            *opening.of_board(report, board, metric).lines,
        ]
        for key, metric in mains.items()
    }
    outlooks = {key: board.outlooks(metric) for key, metric in mains.items()}
    seeds_wanted = board.seeds_wanted()
    reference = report.references.get(board)
    closed = {(metric, AVERAGE): reference.closed(metric) for metric in board.metrics if reference}
    for row in board.rows:
        pool, chosen = pool_of([row]), _chosen(board, row)
        found = " ".join(findings([one.cell for one in row.cells]))
        for key, column in board.columns.items():
            (metric, domain), one = key, column[row.label]
            facts, gap, said = board.facts(metric), one.difference, openings.get(key, [])
            cited = (p for p in papers if p.metric == metric and row.label in p.figures)
            paper = next(cited, None) if domain == AVERAGE else None
            scored = pool if metric in STABLE_METRICS else {}
            outlook = outlooks.get(key, {}).get(row.label)
            use = advice[key] if key in advice and advice[key].found.label == row.label else None
            place = board.domains(metric).get(domain) if board.layout.folds > 1 else ""
            yield {
                "dataset": board.dataset,
                "backbone": board.backbone,
                "method": row.all_cells[0].cell.method,
                "label": row.label,
                "domain": domain,
                "metric": metric,
                "selection": report.rule,
                "mean": one.mean,
                "std": one.spread("std"),
                "n": len(one.values),
                "spread": one.spread(report.spread, board.from_domainbed),
                "spread_kind": report.spread,
                "missing": len(one.gaps),
                "reason": one.missing or None,
                "unfinished": one.unfinished,
                "best": one.best,
                "baseline": board.baseline,
                "difference": gap and gap.mean,
                "difference_low": gap and gap.low,
                "difference_high": gap and gap.high,
                "p": gap and gap.p,
                "p_holm": gap and gap.p_holm,
                "published": paper.figures[row.label] if paper else None,
                "published_source": paper.source if paper else None,
                "layer": scored.get("layer"),
                "split": scored.get("split"),
                "candidates": scored.get("candidates"),
                "chance": scored.get(f"chance_{metric}"),
                "trials": len(row.runs),
                "examples_seen": row.examples_seen,
                "device_seconds": row.device_seconds,
                "by_seed": json.dumps(one.values),
                "chosen": chosen.get(place) if metric in board.metrics else None,
                "unit": facts.unit or None,
                "higher_is_better": facts.higher_is_better,
                "worst_domain": one.worst_domain,
                "leads": one.leads,
                "verdict": gap and gap.verdict,
                "margin": board.margin_of(metric),
                "tested_on": one.tested_on if one.values else None,
                "seeds_needed": seeds_wanted.get(row.label) if key == headline else None,
                "test_set_too_small": outlook and outlook == "test set",
                "disclosures": ", ".join(row.disclosures) or None,
                "finding": " ".join(line.text for line in said if line.kind != "warning") or None,
                "warnings": " ".join(line.text for line in said if line.kind == "warning") or None,
                "by": ", ".join(report.results.by) or None,
                "by_value": ", ".join(row.cells[0].by_value.values()) or None,
                "data_findings": found if found and key == headline else None,
                "outdated": outdated(row.outdated),
                "gap_closed": closed.get(key, {}).get(row.label),
                "verdict_new_domains": one.new_domains and one.new_domains.verdict,
                "p_new_domains": one.new_domains and one.new_domains.p_holm,
                "domains_won": one.wins and one.wins.won,
                "domains_lost": one.wins and one.wins.lost,
                "worst_loss": one.wins and one.wins.worst_loss,
                "worst_loss_domain": one.wins and one.wins.worst_target,
                "recommended": use is not None,
                "expected": use and use.found.expected,
                "expected_low": use and use.found.low,
                "expected_high": use and use.found.high,
                "export_command": use and use.export,
            }


def _chosen(board: Leaderboard, row: Row) -> dict[str | None, str]:
    """Each seed's settings, by target, or under "" where one model has all the targets."""
    by_place: dict[str, dict[int, Any]] = defaultdict(dict)
    for model in (model for model in row.models if model.candidate.values):
        for place in model.cell.targets if board.layout.folds > 1 else [""]:
            by_place[place][model.cell.seed] = model.candidate.values
    return {place: json.dumps(by_seed) for place, by_seed in by_place.items()}


def trials(*folders: str | Path) -> pd.DataFrame:
    """A row for each trial: its cell, its state, each setting and each score.

    Scores are averages over the domains, at the checkpoint that source validation chose:
    `accuracy` on the targets and `source_accuracy` on validation, and so for each metric.
    """
    by_cell: dict[StoredCell, list[dict[str, Any]]]
    by_cell = {stored: [] for stored in open_results(folders).cells}
    for stored, records, selections in select(by_cell, ["source-val"]):
        cell, model = stored.cell, selections["source-val"]
        found = " ".join(findings([cell])) or None
        for trial in trials_of(stored, records):
            record = records.get(trial.id)
            row = {
                "id": trial.id,
                "dataset": stored.row.dataset,
                "backbone": stored.row.backbone,
                "method": cell.method,
                "label": stored.row.label,
                "targets": cell.targets,
                "left_out": trial.left_out,
                "seed": cell.seed,
                "state": trial.state,
                "chosen": isinstance(model, Model) and model.candidate.trial == trial.id,
                "data_findings": found,
                "outdated": outdated(trial.outdated),
                "seconds": trial.cost.seconds if record else None,
                "step": trial.step,
                **trial.scores,
                **trial.values,
                **(_settings(record.spec) if record else {}),
            }
            by_cell[stored].append(row)
    rows: dict[tuple[str, int | None], dict[str, Any]] = {}
    for stored, own in by_cell.items():
        for row in own:  # cells may share a trial
            rows.setdefault((row["id"], stored.side), row)
    return pd.DataFrame(list(rows.values()))


def predictions(
    *folders: str | Path,
    method: str,
    seed: int | None = None,
    dataset: str | None = None,
    backbone: str | None = None,
    target: str | None = None,
) -> pd.DataFrame:
    """A row for each held-out example of the trials that source validation chose for a row.

    `method` is the row's label, and `seed` by default its first. The others narrow the choice.
    """
    cells = open_results(folders).cells
    row = find_row(cells, "{}=", method=method, dataset=dataset, backbone=backbone, target=target)
    models = selected_models(row, target, seed)
    held_out = join_predictions(list(map(_held_out, models)))
    frame = example_table(held_out[order := np.argsort(held_out.example, kind="stable")])
    if (names := models[0].stored.example_names(models[0].record)) is not None:
        frame["example"] = names.take(frame["example"].to_numpy()).to_numpy()
    if len(held_out.classes) <= FEW_CLASSES and held_out.outputs.kept_probabilities is not None:
        frame[[f"p({name})" for name in held_out.classes]] = held_out.outputs.probabilities[order]
    return frame if target is None else frame[frame["domain"] == str(target)].reset_index(drop=True)


def _held_out(model: Model) -> Predictions:
    if isinstance(found := model.predictions(), str):
        raise InputError(f"'{model.label}' gives no predictions. {ADVICE[found]}")
    return found.of(model.cell.scored_on)


def _settings(spec: TrialSpec) -> dict[str, Any]:
    """Under the keys that a search gives them, such as `train.lr`."""

    def flattened(prefix: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for key, value in settings.items():
            if isinstance(value, dict):
                yield from flattened(f"{prefix}{key}.", value)
            else:
                yield prefix + key, value

    groups = {"train": spec.train, "method": spec.method.settings, "backbone": spec.backbone}
    return dict(flattened("", {**groups, "dataset": spec.dataset.settings}))
