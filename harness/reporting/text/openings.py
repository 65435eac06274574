"""A report's first lines: who leads, in sentences that claim no more than the tests do."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dgbench.harness.reporting.report import Report
from dgbench.harness.reporting.text.advice import what_to_run
from dgbench.harness.reporting.text.captions import floor_name, main_title
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.warnings import warnings
from dgbench.harness.reporting.text.words import capitalised, count, marked, some
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.stats.estimates import Difference

VERDICTS = {"better": "better than", "same": "the same as", "worse": "worse than"}


class Opening(NamedTuple):
    title: str
    lead: str
    warnings: Sequence[str] = ()
    advice: str = ""  # what would settle a "can't tell"
    command: str = ""  # which does that


def openings(report: Report) -> list[Opening]:
    return [*overall(report), *(opening(report, board, board.headline) for board in report.boards)]


def opening(report: Report, board: Leaderboard, metric: str) -> Opening:
    leader, column = board.leader(metric), board.main_column(metric)
    lead = [*_leading(board, metric, leader)] if leader else [_no_leader(board, metric)]
    if 0 < len(absent := [label for label, one in column.items() if not one.values]) < len(column):
        lead.append(f"Not counted, for want of a figure: {some(absent, 5)}.")
    if failed := [
        f"{k} ({one.failure})" for k, one in column.items() if one.failure and one.values
    ]:
        lead.append(f"Not ranked, as only some of their models gave a figure: {some(failed, 5)}.")
    advice = what_to_run(board, metric, leader, report.arguments) if leader else ("", "")
    title = marked(board.title, board.rule)
    return Opening(title, " ".join(lead), [*warnings(board, metric)], *advice)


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
        yield Opening(marked(f"Over all {count(len(summary.boards), 'table')}", report.rule), lead)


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


def _no_leader(board: Leaderboard, metric: str) -> str:
    title, chance = main_title(board, metric), board.chance(metric)
    means = [mean for k, mean in board.ranking(metric).items() if not board.by_label[k].is_constant]
    if not means or chance is None:
        return f"No method has a complete {title} yet."
    facts, notation = board.facts(metric), Notation.of(board, metric)
    return (
        f"No method leads, since none does better than {floor_name(board, metric)} by "
        f"more than the test set's luck. That has {notation.figure(chance, facts)} in {title}, and "
        f"the best of the methods {notation.figure(means[0], facts)}."
    )
