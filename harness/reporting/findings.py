"""A report's first lines: who leads, in sentences that claim no more than the tests do."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from dgbench.harness.reporting import caveats
from dgbench.harness.reporting.advice import what_to_run
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.wording import capitalised, count, main_title, marked, some
from dgbench.harness.results.board import Board, Row
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.summary import Summary, summaries


@dataclass(frozen=True)
class Opening:
    title: str
    lead: str
    warnings: list[str] = field(default_factory=list)
    advice: str = ""  # what would settle a "can't tell"
    command: str = ""  # which does that


def openings(leaderboard: Leaderboard) -> list[Opening]:
    each = *overall(leaderboard), *map(opening, leaderboard.boards)
    return [replace(one, title=marked(one.title, leaderboard.rule)) for one in each]


def overall(leaderboard: Leaderboard) -> list[Opening]:
    return [one for summary in summaries(leaderboard.boards) for one in _overall(summary)]


def opening(board: Board, metric: str | None = None) -> Opening:
    """On the headline, unless another metric is given."""
    metric = metric or board.headline
    leader, warnings = board.leader_on(metric), list(caveats.of_board(board, metric))
    lead = [*_leading(board, metric, leader)] if leader else [_no_leader(board, metric)]
    main = board.main(metric)
    absent = [row.label for row in board.rows if not row.scores[main].values]
    if 0 < len(absent) < len(board.rows):
        lead.append(f"Not counted, for want of a figure: {some(absent, 5)}.")
    scores = ((row.label, row.scores[main]) for row in board.rows)
    if failed := [f"{label} ({s.failure})" for label, s in scores if s.failure and s.values]:
        lead.append(f"Not ranked, as only some of their models gave a figure: {some(failed, 5)}.")
    advice = what_to_run(board, metric, leader) if leader else ("", "")
    return Opening(board.title, " ".join(lead), warnings, *advice)


def _leading(board: Board, metric: str, leader: Row) -> Iterator[str]:
    main, notation = board.main(metric), Notation.of(board, metric)
    (_, mean), *others = board.ranked(metric)
    title, figure = main_title(board, metric), notation.figure(mean, board.facts[metric])
    if not others:
        yield f"The {title} of {leader.label} is {figure}."
        return
    best = "highest" if board.facts[metric].higher_is_better else "lowest"
    level = [row.label for row, _ in others if row.scores[main].leads]
    tied = [row.label for row, _ in others if row.scores[main].tied]
    has_verdicts = any(row.scores[main].difference for row in board.rows)
    if level:
        yield f"{some([leader.label, *level], 5)} share the {best} {title}, {figure}."
    else:
        yield f"{leader.label} has the {best} {title}, {figure}."
    yield from _gap_from_baseline(board, metric, leader)
    if len(board.seeds) == 1:
        yield "One seed can't tell a better method from a lucky one."
    elif len(tied) > 1 and len(tied) + len(level) == len(others):
        yield f"These results can't tell it from any of the other {len(others)}."
    elif tied and (tied != [board.baseline] or not leader.scores[main].difference):
        yield f"These results can't tell it from {some(tied, 5)}."
    elif not tied and not level and (len(others) > 1 or not has_verdicts):
        yield "It is ahead of every other row by more than luck explains."
    yield from _other_verdicts(board, metric, leader)


def _gap_from_baseline(board: Board, metric: str, leader: Row) -> Iterator[str]:
    if (gap := leader.scores[board.main(metric)].difference) is None:
        return
    pair = (row for row in board.rows if row.label in (leader.label, board.baseline))
    is_partial = any(len(row.scores[board.main(metric)].values) > gap.n for row in pair)
    facts, notation = board.facts[metric], Notation.of(board, metric)
    sign = 1 if facts.higher_is_better else -1
    size = notation.gap(sign * gap.mean, facts)
    size += f" on the {count(gap.n, 'seed')} that both have" * is_partial
    if gap.low is not None and gap.high is not None:
        low, high = sorted((sign * gap.low, sign * gap.high))
        size += f" (95% interval {notation(low)} to {notation(high)})"
    if gap.verdict == "better":
        yield f"It is better than {board.baseline}, by {size}."
    elif gap.verdict == "same":
        yield f"It is the same as {board.baseline} {_within(board, metric)}: its lead is {size}."
    elif gap.verdict == "can't tell":
        seems_sure = gap.low is not None and gap.high is not None and gap.low * gap.high > 0
        among = f" among {len(board.ranked(metric))} rows" if seems_sure else ""
        yield f"Its lead over {board.baseline}, {size}, may be luck{among}."
    elif gap.verdict == "worse":  # its mean is flattered by the seeds that only one of them has
        yield f"Yet it is worse than {board.baseline}: its lead is {size}."
    else:
        untested = ", which is untested" * (len(board.seeds) > 1)
        yield f"Its lead over {board.baseline} is {size}{untested}."


def _other_verdicts(board: Board, metric: str, leader: Row) -> Iterator[str]:
    found = defaultdict(list)
    for row, _ in board.ranked(metric):
        if row is not leader and (gap := row.scores[board.main(metric)].difference):
            found[gap.verdict].append(row.label)
    own = leader.scores[board.main(metric)].difference
    phrases = {"better": "better than", "same": "the same as", "worse": "worse than"}
    for verdict, labels in found.items():
        if phrase := phrases.get(verdict):
            also = "also " if own and own.verdict == verdict else ""
            within = f" {_within(board, metric)}" if verdict == "same" else ""
            yield f"{capitalised(also + phrase)} {board.baseline}{within}: {some(labels, 5)}."


def _within(board: Board, metric: str) -> str:
    unit = board.facts[metric].unit
    unit = f"point{'s' * (board.margin != 1)}" if unit == "%" else unit
    return f"within {board.margin:g} {unit}".rstrip()


def _no_leader(board: Board, metric: str) -> str:
    title, floor = main_title(board, metric), board.floor(metric)
    rows = [(row, mean) for row, mean in board.ranked(metric) if not row.is_constant]
    if not rows or floor is None or (chance := floor[1].mean) is None:
        return f"No method has a complete {title} yet."
    facts, notation = board.facts[metric], Notation.of(board, metric)
    return (
        f"No method leads, since none does better than {caveats.floor_name(board, metric)} by "
        f"more than the test set's luck. That has {notation.figure(chance, facts)} in {title}, and "
        f"the best of the methods {notation.figure(rows[0][1], facts)}."
    )


def _overall(summary: Summary) -> Iterator[Opening]:
    best = [label for label, score in summary.overall.items() if score.leads]
    if not best or not any(board.leader_on(summary.metric) for board in summary.boards):
        return
    facts, scores = summary.facts, summary.overall
    figure = Notation.of(summary.boards[0], summary.metric).figure(scores[best[0]].mean or 0, facts)
    lead = (
        f"{some(best, 5)} {'share' if best[1:] else 'has'} the "
        f"{'highest' if facts.higher_is_better else 'lowest'} mean {facts.title}, {figure}."
    )
    if tied := [label for label, score in scores.items() if score.tied]:
        lead += f" These results can't tell it from {some(tied, 5)}."
    elif len(scores[best[0]].values) == 1:
        lead += " That is on one seed, and so untested."
    if absent := [label for label, score in scores.items() if not score.values]:
        lead += f" There is no mean for {some(absent, 5)}."
    yield Opening(f"Over all {count(len(summary.boards), 'table')}", lead)
