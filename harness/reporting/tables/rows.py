"""The report as data: the rows of `report`, and of the JSON and CSV formats."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.text.advice import outlooks
from dgbench.harness.reporting.text.captions import pool_of
from dgbench.harness.reporting.text.findings import findings, outdated
from dgbench.harness.reporting.text.openings import opening
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE
from dgbench.harness.results.leaderboard.published import published
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.metrics import STABLE_METRICS


def data_rows(report: Report) -> list[dict[str, Any]]:
    return [row for board in report.boards for row in _rows(report, board)]


def _rows(report: Report, board: Leaderboard) -> Iterator[dict[str, Any]]:
    papers, headline = published(board.cells), board.main(board.headline)
    openings = {board.main(metric): opening(report, board, metric) for metric in board.metrics}
    unsettled = {board.main(metric): outlooks(board, metric) for metric in board.metrics}
    for row in board.rows:
        pool, chosen = pool_of([row]), _chosen(board, row)
        found = " ".join(findings([one.cell for one in row.cells]))
        for key, column in board.columns.items():
            (metric, domain), one = key, column[row.label]
            facts, gap, said = board.facts(metric), one.difference, openings.get(key)
            cited = (p for p in papers if p.metric == metric and row.label in p.figures)
            paper = next(cited, None) if domain == AVERAGE else None
            scored = pool if metric in STABLE_METRICS else {}
            outlook = unsettled.get(key, {}).get(row.label)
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
                "seeds_needed": outlook and outlook.seeds,
                "test_set_too_small": outlook and outlook.is_beyond_test_set,
                "disclosures": ", ".join(row.disclosures) or None,
                "finding": said and said.lead,
                "warnings": (said and " ".join(said.warnings)) or None,
                "by": report.results.by,
                "by_value": row.cells[0].by_value,
                "data_findings": found if found and key == headline else None,
                "outdated": outdated(row.outdated),
            }


def _chosen(board: Leaderboard, row: Row) -> dict[str | None, str]:
    """Each seed's settings, by target, or under "" where one model has all the targets."""
    by_place: dict[str, dict[int, Any]] = defaultdict(dict)
    for model in (model for model in row.models if model.candidate.values):
        for place in model.cell.targets if board.layout.folds > 1 else [""]:
            by_place[place][model.cell.seed] = model.candidate.values
    return {place: json.dumps(by_seed) for place, by_seed in by_place.items()}
