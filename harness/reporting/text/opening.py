"""A report's first lines: the recommendation, then the claims that the tests support."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.tables.in_domain import finding
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.recommendation import Line, advise
from dgbench.harness.reporting.text.warnings import warnings
from dgbench.harness.reporting.text.words import (
    capitalised,
    count,
    listed,
    main_title,
    marked,
    some,
    these_targets,
)
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.stats.estimates import Difference, Wins

VERDICTS = {"better": "better than", "same": "the same as", "worse": "worse than"}
FEW_TARGETS = 4


class Opening(NamedTuple):
    title: str
    lines: Sequence[Line]


def of_report(report: Report) -> list[Opening]:
    claims = [of_board(report, board, board.headline) for board in report.boards]
    claims = [one if claims[1:] else one._replace(title="") for one in claims if one.lines]
    return [*recommendations(report), *overall(report), *claims]


def recommendations(report: Report) -> list[Opening]:
    return [of_dataset(report, name, own[0].headline) for name, own in report.datasets.items()]


def of_dataset(report: Report, dataset: str, metric: str) -> Opening:
    advice = advise(report, dataset, metric)
    return Opening(marked(advice.board.title, report.rule), advice.lines)


def of_board(report: Report, board: Leaderboard, metric: str) -> Opening:
    column, claims = board.main_column(metric), []
    if (leader := board.leader(metric)) and len(column) > 1:
        here = " ".join(_leading(board, metric, leader))
        claims += [*_on_new_domains(board, metric), f"On {these_targets(board)}: {here}"]
    if 0 < len(absent := [label for label, one in column.items() if not one.values]) < len(column):
        claims.append(f"Not counted, for want of a figure: {some(absent, 5)}.")
    if failed := [
        f"{k} ({one.failure})" for k, one in column.items() if one.failure and one.values
    ]:
        claims.append(f"Not ranked, as only some of their models gave a figure: {some(failed, 5)}.")
    if (reference := report.references.get(board)) and (found := finding(reference, metric)):
        claims.append(found)
    lines = [*map(Line, claims), *(Line(text, "warning") for text in warnings(board, metric))]
    return Opening(marked(board.title, board.rule), lines)


def overall(report: Report) -> Iterator[Opening]:
    """Of each summary over several tables."""
    for summary in report.summaries:
        means, first, metric = summary.overall, summary.boards[0], summary.metric
        best = [label for label, one in means.items() if one.leads]
        if not best or not any(board.leader(metric) for board in summary.boards):
            continue
        facts = first.facts(metric)
        figure = Notation.of(first, metric).figure(means[best[0]].mean or 0, facts)
        lead = (
            f"{some(best, 5)} {'share' if best[1:] else 'has'} the "
            f"{'highest' if facts.higher_is_better else 'lowest'} mean {facts.title}, {figure}."
        )
        if tied := [label for label, one in means.items() if one.tied]:
            lead += f" These results can't tell it from {some(tied, 5)}."
        elif len(means[best[0]].values) == 1:
            lead += " That is on one seed, and so untested."
        if absent := [label for label, one in means.items() if not one.values]:
            lead += f" There is no mean for {some(absent, 5)}."
        title = marked(f"Over all {count(len(summary.boards), 'table')}", report.rule)
        yield Opening(title, [Line(lead)])


def _leading(board: Leaderboard, metric: str, leader: str) -> Iterator[str]:
    column, ranking, facts = board.main_column(metric), board.ranking(metric), board.facts(metric)
    title = main_title(board, metric)
    figure = Notation.of(board, metric).figure(ranking[leader], facts)
    if not (others := [label for label in ranking if label != leader]):
        yield f"The {title} of {leader} is {figure}."
        return
    best = "highest" if facts.higher_is_better else "lowest"
    level = [label for label in others if column[label].leads]
    tied = [label for label in others if column[label].tied]
    has_verdicts = any(one.difference for one in column.values())
    if level:
        yield f"{some([leader, *level], 5)} share the {best} {title}, {figure}."
    else:
        yield f"{leader} has the {best} {title}, {figure}."
    if gap := column[leader].difference:
        yield _against_baseline(board, metric, leader, gap)
    if wins := column[leader].wins:
        yield _record(board, metric, wins)
    if len(board.layout.seeds) == 1:
        yield "One seed can't tell a better method from a lucky one."
    elif len(tied) > 1 and len(tied) + len(level) == len(others):
        yield f"These results can't tell it from any of the other {len(others)}."
    elif tied and (tied != [board.baseline] or not gap):
        yield f"These results can't tell it from {some(tied, 5)}."
    elif not tied and not level and (len(others) > 1 or not has_verdicts):
        yield "It is ahead of every other row by more than luck explains."

    verdicts = {label: own.verdict for label in others if (own := column[label].difference)}
    for verdict, labels in group_by(verdicts, verdicts.__getitem__).items():
        if phrase := VERDICTS.get(verdict):
            also = "also " if gap and gap.verdict == verdict else ""
            within = f" {_within(board, metric)}" if verdict == "same" else ""
            yield f"{capitalised(also + phrase)} {board.baseline}{within}: {some(labels, 5)}."


def _against_baseline(board: Leaderboard, metric: str, leader: str, gap: Difference) -> str:
    column, baseline = board.main_column(metric), board.baseline
    facts, notation = board.facts(metric), Notation.of(board, metric)
    sign = 1 if facts.higher_is_better else -1
    size = notation.gap(sign * gap.mean, facts)
    if any(len(one.values) > gap.n for k, one in column.items() if k in (leader, baseline)):
        size += f" on the {count(gap.n, 'seed')} that both have"
    if gap.low is None or gap.high is None:
        untested = ", which is untested" * (len(board.layout.seeds) > 1)
        return f"Its lead over {baseline} is {size}{untested}."
    low, high = sorted((sign * gap.low, sign * gap.high))
    size += f" (95% interval {notation(low)} to {notation(high)})"
    if gap.verdict == "better":
        return f"It is better than {baseline}, by {size}."
    if gap.verdict == "same":
        return f"It is the same as {baseline} {_within(board, metric)}: its lead is {size}."
    if gap.verdict == "worse":  # its mean is flattered by the seeds that only one of them has
        return f"Yet it is worse than {baseline}: its lead is {size}."
    among = f" among {len(board.ranking(metric))} rows" * (low * high > 0)
    return f"Its lead over {baseline}, {size}, may be luck{among}."


def _within(board: Leaderboard, metric: str) -> str:
    unit = board.facts(metric).unit
    unit = f"point{'s' * (board.margin != 1)}" if unit == "%" else unit
    return f"within {board.margin:g} {unit}".rstrip()


def _on_new_domains(board: Leaderboard, metric: str) -> Iterator[str]:
    column = board.main_column(metric)
    gaps = {k: gap for k in board.ranking(metric) if (gap := column[k].new_domains)}
    groups = group_by(gaps, lambda label: str(gaps[label].verdict))
    if not groups.keys() - {"untested"}:
        return
    claims = [
        f"{listed(labels)} {'are' if labels[1:] else 'is'} {phrase} {board.baseline}"
        + (f" {_within(board, metric)}" if verdict == "same" else "")
        for verdict, phrase in VERDICTS.items()
        if (labels := groups.get(verdict))
    ]
    if "better" not in groups:
        claims.insert(0, f"no row is shown to beat {board.baseline}")
    is_few = (targets := len(board.layout.targets)) < FEW_TARGETS and "better" not in groups
    why = f" Only a large gap can show on {targets} targets." * is_few
    yield f"On a new domain like these: {'; '.join(claims)}.{why}"


def _record(board: Leaderboard, metric: str, wins: Wins) -> str:
    won = f"It won on {wins.won:,} of {wins.targets:,}"
    loss = Notation.of(board, metric).gap(wins.worst_loss, board.facts(metric))
    return (
        f"{won}, and its worst loss is {loss}, on {wins.worst_target}." if wins.lost else f"{won}."
    )
