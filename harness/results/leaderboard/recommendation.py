"""Which of a leaderboard's rows to use, and what to expect of it on a new domain."""

import math
from collections.abc import Sequence

from dgbench.harness.results.leaderboard import DEFAULT_BASELINE, Leaderboard
from dgbench.harness.results.leaderboard.columns import AVERAGE
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.stats.recommendation import Contest, Recommendation

ERRORS = ("rmse", "mae", "log_loss")


def recommend(board: Leaderboard, metric: str) -> Recommendation:
    if board.rule == "oracle":
        return Recommendation(None, "oracle")
    ranking, low = board.ranking(metric), board.at_chance(metric)
    sound = [row for k, row in board.by_label.items() if k in ranking and not row.outdated]
    methods = [row for row in sound if not row.is_constant]
    if not (rows := [row for row in methods if row.label not in low]):
        return Recommendation(None, "nothing learnt" if methods else "no row")
    column, facts = board.main_column(metric), board.facts(metric)
    found = Contest(
        {row.label: column[row.label] for row in sorted(rows, key=_complexity)},
        board.targets(metric),
        1 if facts.higher_is_better else -1,
        board.margin_of(metric),
        board.layout.looks,
        is_of_averages=board.main(metric)[1] == AVERAGE,
        is_error=metric in ERRORS,
    ).recommendation()
    if found.low is None or found.high is None:
        return found
    # A share lies within 0 and 100, an error above 0, and R2 or a correlation below 1.
    least = 0 if facts.unit == "%" or metric in ERRORS else -math.inf
    most = 100 if facts.unit == "%" else 1 if metric in ("r2", "pearson") else math.inf
    return found._replace(low=max(found.low, least), high=min(found.high, most))


def recommend_among(
    boards: Sequence[Leaderboard], metric: str
) -> tuple[Leaderboard, Recommendation]:
    """Of one dataset's backbones: the one whose recommended row scores best.

    Averages over other targets don't compare, so those with the most targets go first.
    """
    boards = [board for board in boards if metric in board.metrics]
    sign = 1 if boards[0].facts(metric).higher_is_better else -1

    def score(pair: tuple[Leaderboard, Recommendation]) -> tuple[float, ...]:
        board, found = pair
        ranking = board.ranking(metric)
        if found.label is None:
            return 0, max((sign * mean for mean in ranking.values()), default=-math.inf)
        return 1, len(board.layout.targets), sign * ranking[found.label]

    return max(((board, recommend(board, metric)) for board in boards), key=score)


def _complexity(row: Row) -> tuple[float, ...]:
    """By what is the same in every run, which seconds are not. Ties keep the study's order."""
    trains = row.takes_steps or bool(row.preparations)
    is_plain = row.cells[0].cell.method == DEFAULT_BASELINE
    cost = row.examples_seen / len(row.cells) if trains else 0
    return row.is_outside, len(row.disclosures), trains, trains and not is_plain, cost
