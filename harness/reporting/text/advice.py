"""What would settle a "can't tell", and the command that does it."""

import math
import shlex
from collections import defaultdict
from collections.abc import Sequence

from dgbench.harness.reporting.report import as_argument
from dgbench.harness.reporting.text.notation import Notation
from dgbench.harness.reporting.text.words import some
from dgbench.harness.results.grouping import group_by
from dgbench.harness.results.leaderboard import Leaderboard
from dgbench.harness.results.stats.significance import SEED_COUNTS
from dgbench.harness.results.stats.verdicts import Outlook, outlook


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
