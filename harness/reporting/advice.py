"""What would settle a "can't tell", and the command that does it."""

import math

from dgbench.harness.reporting.next_commands import more_seeds, with_margin
from dgbench.harness.reporting.notation import Notation
from dgbench.harness.reporting.wording import some
from dgbench.harness.results.board import Board, Row
from dgbench.harness.results.significance import SEED_COUNTS
from dgbench.harness.results.verdicts import Outlook, outlook


def outlooks(board: Board, metric: str) -> dict[str, Outlook]:
    """For each row whose difference from the baseline is unsettled, the best row first."""
    scores = {row.label: row.scores[board.main(metric)] for row, _ in board.ranked(metric)}
    gaps = {label: score.difference for label, score in scores.items() if score.difference}
    return {
        label: outlook(scores[label], scores[board.baseline], len(gaps), board.margin_of(metric))
        for label, gap in gaps.items()
        if board.baseline in scores and not gap.is_settled
    }


def needs(one: Outlook) -> str:
    if one.is_beyond_test_set:
        return "a larger test set"
    return f"about {one.seeds} seeds" if one.seeds else f"over {SEED_COUNTS[-1]} seeds"


def what_to_run(board: Board, metric: str, leader: Row) -> tuple[str, str]:
    """Sentences, and a command."""
    other, unsettled = board.baseline, outlooks(board, metric)
    main, ranked = board.main(metric), [row for row, _ in board.ranked(metric)]
    is_tested = any(row.scores[main].difference for row in ranked)
    if not is_tested or all(row.label != other for row in ranked):  # so the question is who leads
        other, pairs = leader.label, math.comb(len(ranked), 2)
        unsettled = {
            row.label: outlook(row.scores[main], leader.scores[main], pairs, None)
            for row in ranked[1:]
            if row.scores[main].best or len(board.seeds) == 1
        }
    if len(board.seeds) == 1 and unsettled:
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
        seeds = counts.get(leader.label, min(counts.values()))
        labels = [label for label, n in counts.items() if n <= seeds]
        sentence, command = _with_more_seeds(
            board,
            f"About {seeds} seeds should settle {some(labels, 4)} against {other}, if the gap "
            "holds:",
            seeds,
        )
        sentences.append(sentence)
    elif margins and other == board.baseline and metric == board.headline and not board.margin:
        margin = _rounded_up(max(margins))
        size = Notation.fitting([margin], digits=2).gap(margin, board.facts[metric])
        sentences.append(f"If a gap under {size} does not matter to you, they are the same:")
        command = with_margin(board, margin)
    return " ".join(sentences), command


def _with_more_seeds(board: Board, sentence: str, total: int) -> tuple[str, str]:
    if any(result.titled.is_searched_once for result in board.results):
        return (
            "A search in mode once is shown on its one seed, whatever the study's seeds are. To "
            "test its values, run the study with the search's mode set to per_seed.",
            "",
        )
    if board.from_domainbed:
        return f"{sentence} launch the sweep again with --n_trials {total}.", ""
    return sentence, more_seeds(board, total)


def _rounded_up(value: float) -> float:
    """To two digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{(math.floor(value / step) + 1) * step:.2g}")
