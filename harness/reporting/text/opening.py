"""A report's first lines: who leads, in sentences that claim no more than the tests do."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dgbench.harness.reporting.report import Report, as_argument
from dgbench.harness.reporting.tables.in_domain import finding
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.warnings import warnings
from dgbench.harness.reporting.text.words import (
    capitalised,
    count,
    floor_name,
    main_title,
    marked,
    some,
)
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.stats.estimates import Difference
from dgbench.harness.results.stats.significance import SEED_COUNTS
from dgbench.harness.results.stats.verdicts import Outlook, outlook

VERDICTS = {"better": "better than", "same": "the same as", "worse": "worse than"}


class Opening(NamedTuple):
    title: str
    lead: str
    warnings: Sequence[str] = ()
    advice: str = ""  # what would settle a "can't tell"
    command: str = ""  # which does that


def of_report(report: Report) -> list[Opening]:
    return [*overall(report), *(of_board(report, board, board.headline) for board in report.boards)]


def of_board(report: Report, board: Leaderboard, metric: str) -> Opening:
    leader, column = board.leader(metric), board.main_column(metric)
    lead = [*_leading(board, metric, leader)] if leader else [_no_leader(board, metric)]
    if 0 < len(absent := [label for label, one in column.items() if not one.values]) < len(column):
        lead.append(f"Not counted, for want of a figure: {some(absent, 5)}.")
    if failed := [
        f"{k} ({one.failure})" for k, one in column.items() if one.failure and one.values
    ]:
        lead.append(f"Not ranked, as only some of their models gave a figure: {some(failed, 5)}.")
    if (reference := report.references.get(board)) and (found := finding(reference, metric)):
        lead.append(found)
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


def outlooks(board: Leaderboard, metric: str) -> dict[str, Outlook]:
    """For each row whose difference from the baseline is unsettled, the best row first."""
    column, ranking = board.main_column(metric), board.ranking(metric)
    gaps = {label: gap for label in ranking if (gap := column[label].difference)}
    return {
        label: outlook(column[label], column[board.baseline], len(gaps), board.margin_of(metric))
        for label, gap in gaps.items()
        if board.baseline in ranking and not gap.is_settled
    }


def needs(one: Outlook) -> str:
    if one.is_beyond_test_set:
        return "a larger test set"
    return f"about {one.seeds} seeds" if one.seeds else f"over {SEED_COUNTS[-1]} seeds"


def what_to_run(
    board: Leaderboard, metric: str, leader: str, arguments: Sequence[str]
) -> tuple[str, str]:
    """Sentences, and a command. `arguments` are those with which `dgbench report` gives this."""
    other, unsettled = board.baseline, outlooks(board, metric)
    column, ranking = board.main_column(metric), board.ranking(metric)
    is_one_seed = len(board.layout.seeds) == 1
    if other not in ranking or not any(column[label].difference for label in ranking):
        other, pairs = leader, math.comb(len(ranking), 2)  # the question is then who leads
        unsettled = {
            label: outlook(column[label], column[leader], pairs, None)
            for label in ranking
            if label != leader and (column[label].best or is_one_seed)
        }
    if is_one_seed and unsettled:
        seeds = SEED_COUNTS[0]
        sentence = f"A test takes two seeds, and seldom finds much with fewer than {seeds}:"
        return _with_more_seeds(board, sentence, seeds)
    sentences, command = [], ""
    if hidden := [label for label, one in unsettled.items() if one.is_beyond_test_set]:
        sentences.append(
            f"The test set is too small to tell {some(hidden, 4)} from {other} with any number of "
            "seeds, unless the gap grows."
        )
    if slow := [k for k, one in unsettled.items() if not (one.seeds or one.is_beyond_test_set)]:
        sentences.append(f"{some(slow, 4)} against {other} would take {needs(unsettled[slow[0]])}.")
    counts = {label: one.seeds for label, one in unsettled.items() if one.seeds}
    margins = [one.margin for one in unsettled.values() if one.margin]
    if counts:
        seeds = counts.get(leader, min(counts.values()))
        labels = some((label for label, n in counts.items() if n <= seeds), 4)
        sentence = f"About {seeds} seeds should settle {labels} against {other}, if the gap holds:"
        sentence, command = _with_more_seeds(board, sentence, seeds)
        sentences.append(sentence)
    elif margins and other == board.baseline and metric == board.headline and not board.margin:
        margin = _rounded_up(max(margins))
        size = Notation.fitting([margin], digits=2).gap(margin, board.facts(metric))
        sentences.append(f"If a gap under {size} does not matter to you, they are the same:")
        command = shlex.join(["dgbench", "report", *arguments, "--margin", f"{margin:g}"])
    return " ".join(sentences), command


def _with_more_seeds(board: Leaderboard, sentence: str, total: int) -> tuple[str, str]:
    if any(one.is_searched_once for one in board.cells):
        return (
            "A search in mode once is shown on its one seed, whatever the study's seeds are. To "
            "test its values, run the study with the search's mode set to per_seed.",
            "",
        )
    if board.from_domainbed:
        return f"{sentence} launch the sweep again with --n_trials {total}.", ""
    return sentence, _run_seeds(board, total)


def _run_seeds(board: Leaderboard, total: int) -> str:
    """The command that gives every row that many."""
    known = board.layout.seeds
    wanted = [*known, *range(known[-1] + 1, known[-1] + 1 + total - len(known))]
    rows, seeds = defaultdict(set), defaultdict(set)
    for one in board.cells:
        for store in (store for store in one.stores if store in one.folders):
            rows[store.location].add((one.row.label, *one.cell.targets))
            seeds[store.location].add(one.cell.seed)
    commands = []
    for folders in group_by(sorted(rows), lambda folder: frozenset(rows[folder])).values():
        # Folders that share out the seeds of the same rows add up, so one runs the new seeds.
        elsewhere = {seed for folder in folders for seed in seeds[folder]} - seeds[folders[0]]
        own = [seed for seed in wanted if seed not in elsewhere]
        listed = len(own) if own == list(range(len(own))) else f"[{','.join(map(str, own))}]"
        for folder in folders[:1] if elsewhere else folders:
            commands.append(["dgbench", "run", as_argument(folder), "--set", f"seeds={listed}"])
    return " && ".join(map(shlex.join, commands))


def _rounded_up(value: float) -> float:
    """To two digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / step) + 1) * step:.2g}")
