"""One metric over several leaderboards: each method's figure on each, and the mean of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.leaderboard.rows import Row
from dgbench.harness.results.missing import NOT_RUN
from dgbench.harness.results.stats.estimates import Estimate, average
from dgbench.harness.results.stats.verdicts import Column, judge


@dataclass(frozen=True)
class Summary:
    boards: Sequence[Leaderboard]
    metric: str
    rows: dict[str, dict[Leaderboard, Row]]  # by label
    columns: list[Column]  # one for each board
    overall: Column  # empty unless the boards are on one scale


def summaries(boards: Sequence[Leaderboard]) -> Iterator[Summary]:
    """One for each headline that several boards have."""
    for metric in dict.fromkeys(board.headline for board in boards):
        if len(own := [board for board in boards if metric in board.metrics]) > 1:
            yield _summary(own, metric)


def _summary(boards: Sequence[Leaderboard], metric: str) -> Summary:
    rows, facts = _matched(boards), boards[0].facts(metric)
    columns: list[Column] = [
        {
            label: board.main_column(metric)[own[board].label]
            if board in own
            else Estimate(gaps=dict.fromkeys(board.layout.seeds, NOT_RUN))
            for label, own in rows.items()
        }
        for board in boards
    ]
    is_one_scale = facts.unit or len({board.dataset for board in boards}) == 1
    means = {label: average([one[label] for one in columns]) for label in rows if is_one_scale}
    looks = sum(board.layout.looks - 1 for board in boards) + 1
    (overall,) = judge([means], None, facts.higher_is_better, looks=looks)
    return Summary(boards, metric, rows, columns, overall)


def _matched(boards: Sequence[Leaderboard]) -> dict[str, dict[Leaderboard, Row]]:
    """`ERM` and `erm` are one method, under its first spelling, unless some board has both."""
    alike = (group_by(board.by_label, str.casefold) for board in boards)
    distinct = {folded for own in alike for folded, labels in own.items() if len(labels) > 1}
    rows = group_by(
        ((board, row) for board in boards for row in (*board.rows, *board.by_label.values())),
        lambda pair: label if (label := pair[1].label).casefold() in distinct else label.casefold(),
    )
    return {own[0][1].label: dict(own) for own in rows.values()}
