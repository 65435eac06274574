"""The leaderboard as data: the rows of the JSON and CSV formats."""

import json
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import pandas as pd

from dgbench.harness.reporting import data_notes
from dgbench.harness.reporting.advice import outlooks
from dgbench.harness.reporting.findings import opening
from dgbench.harness.results.board import AVERAGE, STABLE_METRICS, Board, Row
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.statistics import Spread, spread_of


def frame(leaderboard: Leaderboard, spread: Spread) -> pd.DataFrame:
    return pd.DataFrame(rows(leaderboard, spread))


def to_json(leaderboard: Leaderboard, spread: Spread) -> str:
    lines = (json.dumps(row, allow_nan=False) for row in rows(leaderboard, spread))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def rows(leaderboard: Leaderboard, spread: Spread) -> Iterator[dict[str, Any]]:
    for board in leaderboard.boards:
        published = board.published()
        leads = {board.main(metric): opening(board, metric) for metric in board.metrics}
        unsettled = {board.main(metric): outlooks(board, metric) for metric in board.metrics}
        for row in board.rows:
            pool = pool_of(row)
            found = " ".join(data_notes.findings(result.cell for result in row.reported))
            for (metric, domain), score in row.scores.items():
                values, difference = score.values.values(), score.difference
                papers = (p for p in published if p.metric == metric and row.label in p.figures)
                paper = next(papers, None) if domain == AVERAGE else None
                scored = pool if metric in STABLE_METRICS else {}
                is_headline = (metric, domain) == board.main(board.headline)
                lead = leads.get((metric, domain))
                outlook = unsettled.get((metric, domain), {}).get(row.label)
                yield {
                    "dataset": board.dataset,
                    "backbone": board.backbone,
                    "method": row.method,
                    "label": row.label,
                    "domain": domain,
                    "metric": metric,
                    "selection": leaderboard.rule,
                    "mean": score.mean,
                    "std": spread_of(values, "std"),
                    "n": len(values),
                    "spread": spread_of(values, spread, board.from_domainbed),
                    "spread_kind": spread,
                    "missing": len(score.gaps),
                    "reason": score.reason or None,
                    "unfinished": score.unfinished,
                    "best": score.best,
                    "baseline": board.baseline,
                    "difference": difference and difference.mean,
                    "difference_low": difference and difference.low,
                    "difference_high": difference and difference.high,
                    "p": difference and difference.p,
                    "p_holm": difference and difference.p_holm,
                    "published": paper.figures[row.label] if paper else None,
                    "published_source": paper.source if paper else None,
                    "layer": scored.get("layer"),
                    "split": scored.get("split"),
                    "candidates": scored.get("candidates"),
                    "chance": scored.get(f"chance_{metric}"),
                    "trials": len(row.trials),
                    "examples_seen": row.examples_seen,
                    "device_seconds": row.device_seconds,
                    "by_seed": json.dumps(score.values),
                    "chosen": _chosen(board, row, domain) if metric in board.metrics else None,
                    "unit": board.facts[metric].unit or None,
                    "higher_is_better": board.facts[metric].higher_is_better,
                    "worst_domain": score.domain,
                    "leads": score.leads,
                    "verdict": difference and difference.verdict,
                    "margin": board.margin_of(metric),
                    "tested_on": score.covers if values else None,
                    "seeds_needed": outlook and outlook.seeds,
                    "test_set_too_small": outlook and outlook.is_beyond_test_set,
                    "disclosures": ", ".join(row.disclosures) or None,
                    "finding": lead.lead if lead else None,
                    "warnings": " ".join(lead.warnings) or None if lead else None,
                    "by": leaderboard.results.by,
                    "by_value": row.reported[0].titled.by_value,
                    "data_findings": found or None if is_headline else None,
                    "outdated": data_notes.outdated(row.outdated) or None,
                }


def pool_of(*rows: Row) -> dict[str, Any]:
    """Where the rows' stable features were scored, with the mean pool size and chance levels."""
    scored = [one.stable_features for row in rows for one in row.reported if one.stable_features]
    if not scored:
        return {}
    numbers = ("candidates", *(f"chance_{metric}" for metric in STABLE_METRICS))
    return {
        **{key: ", ".join(sorted({getattr(s, key) for s in scored})) for key in ("layer", "split")},
        **{key: fmean(getattr(one, key) for one in scored) for key in numbers},
    }


def _chosen(board: Board, row: Row, heading: str) -> str | None:
    if board.groups > 1 and heading not in board.names:
        return None  # a combination of several choices
    cells = board.cells(row, board.names.get(heading, heading))
    chosen = {seed: one.chosen.values for seed, one in cells.items() if one.chosen}
    chosen = {seed: values for seed, values in chosen.items() if values}
    return json.dumps(chosen) if chosen else None
